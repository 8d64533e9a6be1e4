// Plans give one limit other numbers for some keys. A plan that is `unlimited` lifts the limit.

import { toMicroseconds } from '../core/clock.ts';
import { type Decision, decide, type Outcome } from '../core/decision.ts';
import { type Allowance, type Limit, UNLIMITED } from '../core/limit.ts';

/** A limit with its plans, which all keep a key's usage in one place. */
export interface PlannedLimit {
  readonly limit: Limit;
  /** By the plan's name in lower case. */
  readonly plans: ReadonlyMap<string, Allowance>;
}

const NONE: readonly Limit[] = [];

/** Gives a plan's name in lower case. */
export function readPlan(plan: unknown): string | undefined {
  if (plan === undefined || plan === null) return undefined;
  if (typeof plan === 'string') return plan.toLowerCase();
  throw new TypeError(`a plan must be a string, but is ${typeof plan}`);
}

export function allowanceUnder(
  { limit, plans }: PlannedLimit,
  plan: string | undefined,
): Allowance {
  return plan === undefined ? limit : (plans.get(plan) ?? limit);
}

/** Every set of numbers that it can charge under, its own first. */
export function variantsOf({ limit, plans }: PlannedLimit): Limit[] {
  return [...new Set([limit, ...plans.values()])].filter((allowance) => allowance !== UNLIMITED);
}

export function liftedUnder(
  limits: readonly PlannedLimit[],
  plan: string | undefined,
): readonly Limit[] {
  if (plan === undefined) return NONE;
  return limits.filter(({ plans }) => plans.get(plan) === UNLIMITED).map(({ limit }) => limit);
}

/** Like a shadow, a lifted limit shows only in a decision's `limits`. */
export function liftedOutcome(limit: Limit): Outcome {
  const endless = Number.POSITIVE_INFINITY;
  return {
    limit: { ...limit, shadow: true, capacity: endless },
    cost: 0,
    allowed: true,
    remaining: endless,
    retryAfterMs: 0,
    resetMs: 0,
    delayMs: 0,
  };
}

export function withLifted(decision: Decision, lifted: readonly Limit[]): Decision {
  if (lifted.length === 0) return decision;
  const { outcomes, at, degraded } = decision;
  return decide([...outcomes, ...lifted.map(liftedOutcome)], toMicroseconds(at), degraded);
}
