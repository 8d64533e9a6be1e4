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

/** A payment in a form that another admission can take over. */
export interface Receipt {
  readonly charge: SettledCharge;
  readonly at: Payment['at'];
  /** The part of its cost that went to overage or credits. */
  readonly beyond: number;
}

export function paymentsOf(
  charges: readonly SettledCharge[],
  decision: Decision | undefined,
  unlimited: readonly SettledCharge[],
): Payment[] {
  return [
    ...taken(charges, decision, false).map(([charge, part]) =>
      paymentOf(charge, toMicroseconds(part.at)),
    ),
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

export const paymentOf = (charge: SettledCharge, at?: number): Payment => ({
  charge,
  at,
  cost: charge.cost,
  isClosed: false,
  isStated: false,
});
