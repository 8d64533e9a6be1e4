import { describeLimit, isPrepaid } from '../core/limit.ts';
import { mayBeSecret } from '../policy/keys.ts';
import { limitsOf, type Rule } from '../policy/rule.ts';
import type { LimitStatus } from './api/node-answers.ts';

/** What `/api/status` says of a limit, without its counters. */
export type LimitOutline = Omit<
  LimitStatus,
  'allowed' | 'refused' | 'enforced' | 'wouldRefuse' | 'fill' | 'globalFill'
>;

export function outlineOf(rule: Rule): LimitOutline {
  const { name, algorithm, shadow, currency } = rule.limit;
  const plans = [...rule.plans.keys()];
  return {
    name,
    algorithm: algorithm.name,
    summary: describeLimit(rule.limit),
    currency,
    by: partNames(rule),
    fingerprints: rule.keyOptions.fingerprint ? partNames({ by: rule.by.filter(mayBeSecret) }) : [],
    shadow,
    plans,
    takesCredits: limitsOf([rule]).some(isPrepaid),
  };
}

export function partNames({ by }: Pick<Rule, 'by'>): string[] {
  return by.map(({ kind, name }) => (name ? `${kind}:${name}` : kind));
}
