import type { Limit } from '../core/limit.ts';
import type { Identity } from './credentials.ts';
import { type KeyOptions, type KeyPart, type KeyReader, verifiedValue } from './identity.ts';
import type { Match } from './match.ts';
import type { Terms } from './terms.ts';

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
  readonly cost: number;
  readonly terms: Terms | undefined;
  /** By the plan's name in lower case. */
  readonly plans: ReadonlyMap<string, Allowance>;
  /** By the consumer's name. */
  readonly overrides: ReadonlyMap<string, Allowance>;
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
