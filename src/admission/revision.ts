// A request with a body is charged in two steps: by its head, and then by what its body says.
// These functions work out the second step, and join the two into one decision.

import { MILLISECOND, toMicroseconds } from '../core/clock.ts';
import { type Decision, decide, type Outcome } from '../core/decision.ts';
import type { Limit } from '../core/limit.ts';
import type { Account } from '../core/store.ts';
import type { SettledCharge } from './settlement.ts';

// A body that comes this soon after its head counts as part of the same moment.
const SAME_MOMENT_MS = 1000;

interface Parts {
  readonly earlier: {
    readonly charges: readonly SettledCharge[];
    readonly decision: Decision | undefined;
    readonly isUnderway: boolean;
  };
  readonly added: readonly SettledCharge[];
  /** The store's decision on `added`. */
  readonly answer: Decision | undefined;
  /** The time between the two. */
  readonly elapsedMs: number;
}

export const accountOf = ({ limit, key }: Account): string =>
  `${limit.name.length} ${limit.name}${key}`;

/** The part of `charges` that `paid` does not cover. */
export function unpaidAmong(
  charges: readonly SettledCharge[],
  paid: readonly SettledCharge[],
): readonly SettledCharge[] {
  if (paid.length === 0) return charges;
  const costs = new Map(paid.map((charge) => [accountOf(charge), charge.cost]));
  return charges.flatMap((charge) => {
    const paidCost = costs.get(accountOf(charge));
    if (paidCost === undefined) return [charge];
    return charge.cost > paidCost ? [{ ...charge, cost: charge.cost - paidCost }] : [];
  });
}

/**
 * How much of a head's charge to give back when its body is refused. A bucket that has refilled
 * meanwhile gets nothing twice, or a caller could save up tokens in unfinished requests.
 */
export function refundable(limit: Limit, cost: number, elapsedMs: number): number {
  if (!limit.algorithm.refills || elapsedMs <= SAME_MOMENT_MS) return cost;
  const refilled = Math.floor((elapsedMs * MILLISECOND * limit.refillTokens) / limit.refillTime);
  return Math.max(0, cost - refilled);
}

/** An outcome as it would be after a refund. */
export function withoutCharge(outcome: Outcome): Outcome {
  // A queued request was charged into debt, so nothing is known to be left.
  if (outcome.delayMs > 0 || !outcome.allowed) return outcome;
  return { ...outcome, remaining: outcome.remaining + outcome.cost - (outcome.beyond?.cost ?? 0) };
}

/** One decision on `charges`, as of the later of its two parts. */
export function joinDecisions(
  charges: readonly SettledCharge[],
  { earlier, added, answer, elapsedMs }: Parts,
): Decision {
  if (answer && earlier.charges.length === 0) return answer;
  const before = outcomesByAccount(earlier.charges, earlier.decision);
  const after = outcomesByAccount(added, answer);
  const isRefunded = answer?.allowed === false && !earlier.isUnderway;
  const passedMs = Math.floor(elapsedMs);
  const outcomes = charges.map((charge): Outcome => {
    const [first, second] = [before.get(accountOf(charge)), after.get(accountOf(charge))];
    if (second) return { ...second, cost: charge.cost };
    const { resetMs, delayMs } = first as Outcome;
    const outcome = isRefunded ? withoutCharge(first as Outcome) : (first as Outcome);
    return {
      ...outcome,
      resetMs: Math.max(0, resetMs - passedMs),
      delayMs: Math.max(0, delayMs - passedMs),
    };
  });
  const at = answer?.at ?? (earlier.decision as Decision).at + passedMs;
  return decide(
    outcomes,
    toMicroseconds(at),
    Boolean(answer?.degraded || earlier.decision?.degraded),
  );
}

/** Each outcome keeps the decision that it came from, whose time a refund needs. */
function outcomesByAccount(
  charges: readonly SettledCharge[],
  decision: Decision | undefined,
): Map<string, Outcome> {
  return new Map(
    decision?.outcomes.map((outcome, i) => [
      accountOf(charges[i] as SettledCharge),
      { ...outcome, part: outcome.part ?? decision },
    ]),
  );
}
