// Reads from a decision what the store took for each charge.

import { toMicroseconds } from '../core/clock.ts';
import type { Decision, Outcome } from '../core/decision.ts';
import { hasSlots } from '../core/limit.ts';
import type { SettledCharge } from './settlement.ts';

/** One charge that the store has taken. */
export interface Payment {
  readonly charge: SettledCharge;
  /** In epoch microseconds. Undefined under a limit that is lifted, where it is only counted. */
  readonly at: number | undefined;
  /** What it comes to so far. */
  cost: number;
  /** Set once it has been refunded, after which nothing changes it. */
  isClosed: boolean;
  /** Set once an answer has stated it, in the field that its limit settles from. */
  isStated: boolean;
}

export function paymentsOf(
  charges: readonly SettledCharge[],
  decision: Decision | undefined,
  unlimited: readonly SettledCharge[],
): Payment[] {
  return [
    ...taken(charges, decision, false).map(([charge, part]) => paymentOf(charge, part)),
    ...unlimited.map((charge) => paymentOf(charge)),
  ];
}

/** The charges that took slots, or else tokens, each with the decision that says when. */
export function taken(
  charges: readonly SettledCharge[],
  decision: Decision | undefined,
  slots: boolean,
): [SettledCharge, Decision][] {
  if (decision === undefined) return [];
  // A shadow limit without room was not charged.
  return decision.outcomes.flatMap(({ limit, allowed, part = decision }: Outcome, i) =>
    allowed && hasSlots(limit) === slots ? [[charges[i] as SettledCharge, part]] : [],
  );
}

const paymentOf = (charge: SettledCharge, part?: Decision): Payment => ({
  charge,
  at: part && toMicroseconds(part.at),
  cost: charge.cost,
  isClosed: false,
  isStated: false,
});
