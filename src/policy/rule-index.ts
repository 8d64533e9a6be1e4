import { MatchIndex } from './match-index.ts';
import type { PolicyRequest } from './request.ts';
import type { Rule } from './rule.ts';

const index = new MatchIndex<Rule>(({ match }) => match);

/** In their order, the rules that may match. */
export const candidatesAmong = (rules: readonly Rule[], request: PolicyRequest): readonly Rule[] =>
  index.candidates(rules, request);
