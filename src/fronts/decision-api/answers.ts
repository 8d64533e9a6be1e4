// The library's decision as JSON. `Infinity` becomes null, and money is in units of its currency.

import { type Decision, type Outcome, tightestOf } from '../../core/decision.ts';
import { numberOf } from '../../core/money.ts';
import type { Demand } from './demand.ts';

const NO_END = Number.POSITIVE_INFINITY;
const LIFTED = {
  allowed: true,
  capacity: NO_END,
  remaining: NO_END,
  retryAfterMs: 0,
  resetMs: 0,
  delayMs: 0,
};

const REASONS = {
  BANNED: 'banned',
  UNKNOWN_CALLER: 'unknown-caller',
  CUSTOMERS_UNAVAILABLE: 'store-unavailable',
} as const;

const figuresOf = ({
  limit,
  allowed,
  remaining,
  retryAfterMs,
  resetMs,
  delayMs,
}: Outcome): object => ({
  allowed,
  capacity: numberOf(limit, limit.capacity),
  remaining: numberOf(limit, remaining),
  retryAfterMs,
  resetMs,
  delayMs,
});

/** A limit with several keys is shown by the one with the least left. Their outcomes are next to each other. */
function onePerLimit(outcomes: readonly Outcome[]): Outcome[] {
  const shown: Outcome[] = [];
  for (const outcome of outcomes) {
    const last = shown.at(-1);
    if (last?.limit.name !== outcome.limit.name) shown.push(outcome);
    else if (isWorse(outcome, last)) shown[shown.length - 1] = outcome;
  }
  return shown;
}

const isWorse = (outcome: Outcome, other: Outcome): boolean =>
  outcome.allowed === other.allowed ? outcome.remaining < other.remaining : other.allowed;

/** There is no `decision` if the caller was turned away, or if every limit is lifted for it. */
export function decisionJson(demand: Demand, decision: Decision | undefined, id?: string): string {
  if (demand.fault) return JSON.stringify(turnedAway(demand.fault, demand.banMs));
  const outcomes = decision?.outcomes ?? [];
  let limits = '';
  // An object with names that vary is slow to build and to write.
  const add = (name: string, figures: object): void => {
    limits += `${limits && ','}${JSON.stringify(name)}:${JSON.stringify(figures)}`;
  };
  for (const outcome of onePerLimit(outcomes)) add(outcome.limit.name, figuresOf(outcome));
  for (const { limit } of demand.unlimited) add(limit.name, LIFTED);
  const { allowed, remaining, retryAfterMs, resetMs, delayMs } = decision ?? LIFTED;
  const summary = JSON.stringify({
    allowed,
    remaining: numberOf(tightestOf(outcomes)?.limit ?? {}, remaining),
    retryAfterMs,
    resetMs,
    delayMs,
    limitedBy: decision?.limitedBy,
    reason: decision?.reason,
    degraded: decision?.degraded ?? false,
    at: decision?.at ?? Date.now(),
    id,
  });
  return `${summary.slice(0, -1)},"limits":{${limits}}}`;
}

function turnedAway(fault: keyof typeof REASONS, banMs: number): object {
  const degraded = fault === 'CUSTOMERS_UNAVAILABLE';
  return {
    allowed: false,
    remaining: 0,
    retryAfterMs: degraded ? 1000 : Math.ceil(banMs) || NO_END,
    resetMs: 0,
    delayMs: 0,
    reason: REASONS[fault],
    degraded,
    at: Date.now(),
    limits: {},
  };
}
