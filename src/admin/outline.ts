import { describeLimit } from '../core/limit.ts';
import type { Rule } from '../policy/rule.ts';

/** A limit as an operator reads it. */
export interface LimitOutline {
  readonly name: string;
  readonly algorithm: string;
  readonly summary: string;
  readonly by: string[];
  readonly shadow: boolean;
  readonly plans: string[];
}

export function outlineOf(rule: Rule): LimitOutline {
  const { name, algorithm, shadow } = rule.limit;
  const plans = [...rule.plans.keys()];
  return {
    name,
    algorithm: algorithm.name,
    summary: describeLimit(rule.limit),
    by: partNames(rule),
    shadow,
    plans,
  };
}

export function partNames({ by }: Rule): string[] {
  return by.map(({ kind, name }) => (name ? `${kind}:${name}` : kind));
}
