import { describeLimit, isPrepaid } from '../core/limit.ts';
import { mayBeSecret } from '../policy/keys.ts';
import { limitsOf, type Rule } from '../policy/rule.ts';

/** A limit as an operator reads it. */
export interface LimitOutline {
  readonly name: string;
  readonly algorithm: string;
  readonly summary: string;
  readonly currency: string | undefined;
  readonly by: string[];
  /** Those of `by` whose values are kept only as fingerprints. */
  readonly fingerprints: string[];
  readonly shadow: boolean;
  readonly plans: string[];
  readonly takesCredits: boolean;
}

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
