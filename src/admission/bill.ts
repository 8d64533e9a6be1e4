// The tokens that one request has paid under each limit, and the corrections of those payments.
// Most requests are never corrected, so an admission makes its bill only when that is first needed.

import { toMicroseconds } from '../core/clock.ts';
import type { Decision } from '../core/decision.ts';
import { hasSlots, type Limit } from '../core/limit.ts';
import { type FrontState, reportFailure } from './front.ts';
import { hasOverage } from './overage.ts';
import { OveragePayments, type Payer } from './overage-payments.ts';
import { readCost, type SettledCharge } from './settlement.ts';

/** Gives the value of a header or trailer, by its lower-case name, for a limit to settle from. */
export type FieldReader = (name: string, limit: Limit) => unknown;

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

/** What a bill needs of its admission. */
interface BilledRequest {
  readonly front: FrontState;
  readonly charges: readonly SettledCharge[];
  readonly unlimited: readonly SettledCharge[];
  readonly decision: Decision | undefined;
  readonly isReported: boolean;
  correctedAt: number | undefined;
  addToUsage(charge: SettledCharge, tokens: number): void;
}

export class Bill {
  private listed: Payment[] | undefined = undefined;
  private beyond: OveragePayments | undefined = undefined;

  constructor(
    private readonly request: BilledRequest,
    private readonly payer: Payer,
  ) {}

  get payments(): Payment[] {
    const { charges, decision, unlimited } = this.request;
    this.listed ??= [
      ...taken(charges, decision, false).map(([charge, { at }]) =>
        paymentOf(charge, toMicroseconds(at)),
      ),
      ...unlimited.map((charge) => paymentOf(charge)),
    ];
    return this.listed;
  }

  get overage(): OveragePayments {
    this.beyond ??= new OveragePayments(this.request.front, this.payer);
    return this.beyond;
  }

  /** The request's charges have changed, so its payments must be listed again. */
  relist(): void {
    this.listed = undefined;
  }

  /** What a charge came to, if that differs from what it was. */
  settledCost(charge: SettledCharge): number | undefined {
    const cost = this.listed?.find((payment) => payment.charge === charge)?.cost;
    return cost === charge.cost ? undefined : cost;
  }

  isStated(charge: SettledCharge): boolean {
    return this.payments.some((payment) => payment.charge === charge && payment.isStated);
  }

  /** Refunds the limits whose `refundOn` has this status, and corrects those whose cost a field states. */
  settle(fields: FieldReader, status: number): void {
    for (const payment of this.payments) {
      const { limit, settlement } = payment.charge;
      if (payment.isClosed || settlement === undefined) continue;
      payment.isClosed = settlement.refundOn.has(status);
      const stated = payment.isClosed ? 0 : settlement.settle && fields(settlement.settle, limit);
      if (stated === undefined || stated === null) continue;
      const cost = readCost(stated, limit.currency !== undefined);
      payment.isStated ||= cost !== undefined;
      if (cost === undefined) this.request.front.observer.unreadableCost?.(limit);
      else this.correct(payment, cost);
    }
  }

  /** Corrects the costs that no answer has stated, to what `costOf` gives. A shared store answers with a promise. */
  reprice(costOf: (charge: SettledCharge, held: number) => number | undefined): unknown {
    const answers = this.payments.map((payment) => {
      const cost =
        payment.isClosed || payment.isStated ? undefined : costOf(payment.charge, payment.cost);
      return cost === undefined ? undefined : this.correct(payment, cost);
    });
    return answers.some(Boolean) ? Promise.allSettled(answers) : undefined;
  }

  refundAll(): void {
    for (const payment of this.payments) {
      this.correct(payment, 0);
      payment.isClosed = true;
    }
  }

  /** Changes a payment in the store, and leaves the usage history as it is. */
  adjust(payment: Payment, change: number): void | Promise<void> {
    const { front, isReported } = this.request;
    payment.cost += change;
    if (payment.at === undefined || change === 0) return;
    const correction = { ...payment.charge, cost: change };
    if (isReported) front.observer.corrected?.(correction);
    return reportFailure(
      front,
      hasOverage(correction)
        ? this.overage.correct(correction, payment.at)
        : front.store.adjust([correction], payment.at),
    );
  }

  /** Leaves the payments to another bill's `takeOver`. The admission must still be released and ended here. */
  handOver(): Receipt[] {
    const receipts = this.payments.map(({ charge, at }) => ({
      charge,
      at,
      beyond: this.beyond?.paidBeyond(charge) ?? 0,
    }));
    [this.listed, this.beyond] = [[], undefined];
    return receipts;
  }

  takeOver(receipts: readonly Receipt[]): void {
    this.listed = receipts.map(({ charge, at }) => paymentOf(charge, at));
    for (const { charge, at, beyond } of receipts)
      if (beyond > 0) this.overage.adopt(charge, beyond, at as number);
  }

  /** Gives a promise while a shared store is still making its last corrections. */
  close(isServed: boolean): void | Promise<void> {
    return reportFailure(this.request.front, this.beyond?.close(isServed));
  }

  private correct(payment: Payment, cost: number): void | Promise<void> {
    const change = cost - payment.cost;
    if (change === 0) return;
    this.request.correctedAt = performance.now();
    this.request.addToUsage(payment.charge, change);
    return this.adjust(payment, change);
  }
}

/** The charges that took slots, or else tokens, each with the decision that says when. */
export function taken(
  charges: readonly SettledCharge[],
  decision: Decision | undefined,
  slots: boolean,
): [SettledCharge, Decision][] {
  if (decision === undefined) return [];
  // A shadow limit without room was not charged.
  return decision.outcomes.flatMap(({ limit, allowed, part = decision }, i) =>
    allowed && hasSlots(limit) === slots ? [[charges[i] as SettledCharge, part]] : [],
  );
}

const paymentOf = (charge: SettledCharge, at?: number): Payment => ({
  charge,
  at,
  cost: charge.cost,
  isClosed: false,
  isStated: false,
});
