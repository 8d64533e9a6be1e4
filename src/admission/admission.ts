// An admission is what became of one request, and what it still holds: slots, seats and a place in a
// queue. The tokens that it has paid, and may yet correct, are in its bill.

import type { Claim } from '../core/budget.ts';
import { toMicroseconds } from '../core/clock.ts';
import { type Decision, decide } from '../core/decision.ts';
import { hasSlots } from '../core/limit.ts';
import type { FaultCode } from '../core/observer.ts';
import { Bill, type FieldReader, type Payment, type Receipt, taken } from './bill.ts';
import { type FrontState, reportFailure, type Tally } from './front.ts';
import { balanceOf, hasOverage } from './overage.ts';
import type { Payer } from './overage-payments.ts';
import { accountOf, joinDecisions, refundable, withoutCharge } from './revision.ts';
import type { Seat } from './seat.ts';
import type { SettledCharge } from './settlement.ts';

type Slot = [charge: SettledCharge, free: () => void | Promise<void>];

const NO_CHARGES: readonly SettledCharge[] = [];

const isFinal = ({ limit, settlement }: SettledCharge): boolean => !settlement && !hasSlots(limit);

export class Admission {
  /** Set if it was turned away, though its limits had room. */
  fault: FaultCode | undefined = undefined;
  /** Whether it needs `settle` or `release`. */
  isOpen = false;
  /** Whether the observer has been told of it. */
  isReported = false;
  /** Set once its work has begun. A refusal by the rest of its body then refunds nothing. */
  isUnderway = false;
  /** Its place in a queue, which its front must give up after `delayMs`. */
  queuePlace: Claim | undefined = undefined;
  /** Its seats in fair queues. All but one are under shadow limits, except for a long form. */
  seats: readonly Seat[] | undefined = undefined;
  /** Called if it loses that place to another client's request. */
  onDisplaced: (() => void) | undefined = undefined;
  /** When a cost was last corrected, by `performance.now()`. */
  correctedAt: number | undefined = undefined;
  /** When it was decided, by `performance.now()`. Only one that may be revised has this. */
  decidedAt = 0;
  private ownBill: Bill | undefined = undefined;
  private slots: Slot[] | undefined = undefined;
  private tally: Tally | undefined = undefined;

  constructor(
    public charges: readonly SettledCharge[],
    /** Undefined if no limit applied. It has one outcome for each charge. */
    public decision: Decision | undefined,
    readonly front: FrontState,
    /** What the limits that are lifted for this caller would have charged. */
    public unlimited: readonly SettledCharge[] = NO_CHARGES,
    private readonly payer: Payer = {},
  ) {
    this.open(charges, decision);
  }

  /** Takes over a bill, perhaps from another node, so that its costs can be corrected. */
  static resume(receipts: readonly Receipt[], front: FrontState, payer: Payer): Admission {
    const admission = new Admission(NO_CHARGES, undefined, front, NO_CHARGES, payer);
    admission.charges = receipts.map(({ charge }) => charge);
    admission.bill.takeOver(receipts);
    admission.tally = payer.tally;
    admission.isOpen = admission.isReported = admission.isUnderway = true;
    return admission;
  }

  get bill(): Bill {
    this.ownBill ??= new Bill(this, this.payer);
    return this.ownBill;
  }

  get allowed(): boolean {
    return this.fault === undefined && (this.decision?.allowed ?? true);
  }

  /** How long it must wait before it proceeds. */
  get delayMs(): number {
    return this.decision?.delayMs ?? 0;
  }

  get holdsSlots(): boolean {
    return this.seats !== undefined || Boolean(this.slots?.length);
  }

  /** Whether `settle` must be told of the response. */
  get awaitsAnswer(): boolean {
    return this.isOpen || this.seats !== undefined;
  }

  /** The charges whose cost a response may still correct, those of lifted limits among them. */
  get unsettled(): readonly SettledCharge[] {
    if (!this.isOpen) return NO_CHARGES;
    return this.bill.payments
      .filter(({ charge, isClosed }) => charge.settlement?.settle && !isClosed)
      .map(({ charge }) => charge);
  }

  settledCost(charge: SettledCharge): number | undefined {
    return this.ownBill?.settledCost(charge);
  }

  /** Counts it as served, with its costs and any later correction of them. */
  countIn(tally: Tally): void {
    this.tally = tally;
    tally.count(1, 0);
    for (const charge of this.charges) this.addToUsage(charge, charge.cost);
    for (const charge of this.unlimited) this.addToUsage(charge, charge.cost);
  }

  /** Corrects its costs from a response's head, and again from its trailers, which have no status. */
  settle(fields: FieldReader, status = 0): void {
    if (status > 0) this.tellSeats(fields, status);
    this.settleCosts(fields, status);
  }

  /** `settle` without telling the fair queues, for a status that says nothing new of the upstream's load. */
  settleCosts(fields: FieldReader, status: number): void {
    if (this.isOpen) this.bill.settle(fields, status);
  }

  /** What a charge's key has left. It is negative in debt, and infinite under a lifted limit. */
  async balanceOf(charge: SettledCharge): Promise<number> {
    return this.charges.includes(charge)
      ? balanceOf(this.front.store, charge, this.payer.grants)
      : Number.POSITIVE_INFINITY;
  }

  /** Adds something other than a limit's tokens to its caller's usage history, such as a model's cost. */
  record(name: string, amount: number): void {
    this.tally?.spend(name, amount);
  }

  /** Refunds the whole charge, in place of `settle`. Returns the decision after the refund. */
  cancel(): Decision | undefined {
    if (this.decision?.allowed === false) return this.decision;
    this.bill.refundAll();
    this.uncount();
    if (this.decision === undefined) return undefined;
    const { outcomes, at, degraded } = this.decision;
    return decide(outcomes.map(withoutCharge), toMicroseconds(at), degraded);
  }

  /**
   * Makes `charges` the request's own, now that more of it is known. `answer` is the store's
   * decision on `added`, the part that had not been charged. If that refuses, all is refunded,
   * unless the work is underway.
   */
  revise(
    charges: readonly SettledCharge[],
    unlimited: readonly SettledCharge[] = NO_CHARGES,
    added: readonly SettledCharge[],
    answer: Decision | undefined,
  ): void {
    const { tally, isUnderway } = this;
    const elapsedMs = performance.now() - this.decidedAt;
    const isRefused = answer?.allowed === false;
    const kept = new Map(isRefused ? [] : charges.map((charge) => [accountOf(charge), charge]));
    const earlier = new Map<string, Payment>();
    for (const payment of this.bill.payments) {
      const { charge, at, cost } = payment;
      this.addToUsage(charge, -cost);
      if (at === undefined) continue;
      if (kept.has(accountOf(charge))) earlier.set(accountOf(charge), payment);
      else if (!isUnderway) this.bill.adjust(payment, -refundable(charge.limit, cost, elapsedMs));
    }
    this.uncount();
    if (!isUnderway) this.freeSlots((slot) => !kept.has(accountOf(slot)));

    const parts = { earlier: this, added, answer, elapsedMs };
    this.decision = charges.length > 0 ? joinDecisions(charges, parts) : undefined;
    this.decidedAt += elapsedMs;
    this.charges = charges;
    this.unlimited = unlimited;
    this.bill.relist();
    this.open(added, answer);
    if (isRefused) return;
    if (tally) this.countIn(tally);
    if (earlier.size === 0) return;
    // A response that came before the end of the body may have settled some charges already.
    for (const payment of this.bill.payments) {
      const before = earlier.get(accountOf(payment.charge));
      if (before === undefined) continue;
      this.addToUsage(payment.charge, before.cost - before.charge.cost);
      payment.cost += before.cost - before.charge.cost;
      payment.isClosed = before.isClosed;
    }
  }

  /** It is turned away while it is underway. It stays charged, and is not counted as served. */
  cutShort(): void {
    this.leaveQueue();
    for (const { charge, cost } of this.bill.payments) this.addToUsage(charge, -cost);
    this.uncount();
  }

  /** Closes its bill, once no further correction can come. */
  end(): void {
    const closing = this.ownBill?.close(this.isUnderway);
    // The observer may read the count next, which must no longer include what is being refunded.
    if (closing instanceof Promise) Promise.allSettled([closing]).then(() => this.reportEnd());
    else this.reportEnd();
  }

  private reportEnd(): void {
    this.front.observer.ended?.(this.charges);
  }

  leaveQueue(): void {
    this.queuePlace?.release();
    this.queuePlace = undefined;
  }

  /** Its work is over. Gives what the store answers for each slot. */
  release(): (void | Promise<void>)[] {
    this.leaveQueue();
    this.releaseSeats();
    return this.freeSlots();
  }

  tellSeats(fields: FieldReader, status: number): void {
    if (this.seats) for (const seat of this.seats) seat.onAnswer(status, fields);
  }

  releaseSeats(): void {
    if (this.seats) for (const seat of this.seats) seat.release();
  }

  /** Adds the answer of its fair queues to its decision. If that is a refusal, all the rest is refunded. */
  concludeSeats(seats: readonly Seat[]): void {
    const isShed = seats.some(({ isShed }) => isShed);
    const rest = isShed ? this.cancel() : this.decision;
    if (isShed) this.release();
    const [charges, outcomes] = [this.charges.slice(), rest?.outcomes.slice() ?? []];
    for (const seat of seats) {
      charges.push(seat.request);
      outcomes.push(seat.outcome);
    }
    this.charges = charges;
    this.decision = decide(
      outcomes,
      toMicroseconds(rest?.at ?? Date.now()),
      rest?.degraded ?? false,
    );
  }

  /** Adds tokens to its caller's usage history. A request with several keys of one limit counts once. */
  addToUsage(charge: SettledCharge, tokens: number): void {
    const { limit } = charge;
    if (this.tally === undefined || limit.shadow || hasSlots(limit)) return;
    const isFirst = (this.charges.find((each) => each.limit === limit) ?? charge) === charge;
    if (isFirst) this.tally.spend(limit.usageName, tokens);
  }

  /** Holds the slots that a decision gave, and notes what it charged beyond a count. */
  private open(charges: readonly SettledCharge[], decision: Decision | undefined): void {
    if (
      decision?.allowed &&
      charges.some(hasOverage) &&
      decision.outcomes.some(({ beyond }) => beyond)
    )
      this.bill.overage.note(charges, decision);
    this.isOpen =
      (this.decision?.allowed ?? true) &&
      !(this.charges.every(isFinal) && this.unlimited.every(isFinal));
    if (!this.isOpen) return;
    for (const [slot, part] of taken(charges, decision, true)) {
      this.slots ??= [];
      this.slots.push([slot, this.front.store.hold(slot, part)]);
    }
  }

  private freeSlots(isChosen = (_: SettledCharge): boolean => true): (void | Promise<void>)[] {
    const { slots } = this;
    if (slots === undefined) return [];
    this.slots = slots.filter(([slot]) => !isChosen(slot));
    return slots
      .filter(([slot]) => isChosen(slot))
      .map(([, free]) => reportFailure(this.front, free()));
  }

  private uncount(): void {
    this.tally?.count(-1, 0);
    this.tally = undefined;
  }
}
