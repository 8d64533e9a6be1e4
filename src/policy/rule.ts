import type { Settlement } from '../admission/settlement.ts';
import type { Limit } from '../core/limit.ts';
import type { Identity } from './directory.ts';
import { type KeyOptions, type KeyPart, type KeyReader, keyReader, verifiedValue } from './keys.ts';
import type { Match } from './match.ts';
import type { SentRequest } from './request.ts';

export const UNLIMITED = 'unlimited';

/** A limit's numbers for some callers, or that it is lifted for them. */
export type Allowance = Limit | typeof UNLIMITED;

/** A limit, with the requests that it applies to and how they are keyed and priced. */
export interface Rule {
  /** For callers with neither a plan nor numbers of their own. */
  readonly limit: Limit;
  readonly match: Match;
  readonly by: readonly KeyPart[];
  readonly keyOptions: KeyOptions;
  readonly keysOf: KeyReader;
  readonly cost: number | ((sent: SentRequest) => number);
  readonly settlement: Settlement | undefined;
  /** By the plan's name in lower case. */
  readonly plans: ReadonlyMap<string, Allowance>;
  /** By the consumer's name. */
  readonly overrides: ReadonlyMap<string, Allowance>;
}

/** A rule that matches every request, is by address and costs 1, unless `parts` says otherwise. */
export function ruleOf(limit: Limit, keyOptions: KeyOptions, parts: Partial<Rule>): Rule {
  const { by = [{ kind: 'ip', name: '' }], match = {}, cost = 1, settlement } = parts;
  const { keysOf = keyReader(by, keyOptions), plans = new Map(), overrides = new Map() } = parts;
  return { limit, match, by, keyOptions, keysOf, cost, settlement, plans, overrides };
}

/** Every set of numbers that these rules can charge under. */
export function limitsOf(rules: readonly Rule[]): Limit[] {
  const all = rules.flatMap(({ limit, plans, overrides }) => [
    limit,
    ...plans.values(),
    ...overrides.values(),
  ]);
  return [...new Set(all)].filter((allowance) => allowance !== UNLIMITED);
}

export function allowanceOf(rule: Rule, identity: Identity | undefined): Allowance {
  if (identity === undefined) return rule.limit;
  const special =
    rule.overrides.get(identity.consumer ?? '') ?? rule.plans.get(identity.plan ?? '');
  if (special === undefined || special === UNLIMITED) return special ?? rule.limit;
  // A bucket that falls back to the address is shared with strangers, who must not gain by it.
  return rule.by.some((part) => verifiedValue(identity, part)) ? special : rule.limit;
}
