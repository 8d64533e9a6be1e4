import type { Claim } from '../core/budget.ts';
import { toMicroseconds } from '../core/clock.ts';
import { type Decision, decide } from '../core/decision.ts';
import { hasSlots, type Limit } from '../core/limit.ts';
import type { FaultCode } from '../core/observer.ts';
import type { FrontState, Tally } from './front.ts';
import { balanceOf, hasOverage } from './overage.ts';
import { OveragePayments, type Payer } from './overage-payments.ts';
import { type Payment, paymentOf, paymentsOf, type Receipt, taken } from './payments.ts';
import { accountOf, joinDecisions, refundable, withoutCharge } from './revision.ts';
import type { Seat } from './seat.ts';
import { readCost, type SettledCharge } from './settlement.ts';

/** Gives the value of a header or trailer, by its lower-case name, for a limit to settle from. */
export type FieldReader = (name: string, limit: Limit) => unknown;

type Slot = [charge: SettledCharge, free: () => void | Promise<void>];

const NO_CHARGES: readonly SettledCharge[] = [];

const isFinal = ({ limit, settlement }: SettledCharge): boolean => !settlement && !hasSlots(limit);

/** What became of one request, and what it has yet to put right: its slots, and its estimated costs. */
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
  /** Its seats in fair queues. All but one are shadows, unless it is a long form. */
  seats: readonly Seat[] | undefined = undefined;
  /** Called if it loses that place to another client's request. */
  onDisplaced: (() => void) | undefined = undefined;
  /** When a cost was last corrected, by `performance.now()`. */
  correctedAt: number | undefined = undefined;
  /** When it was decided, by `performance.now()`. Only one that may be revised has this. */
  decidedAt = 0;
  // Most requests are never corrected, so these are listed only when they are first needed.
  private payments: Payment[] | undefined = undefined;
  private slots: Slot[] | undefined = undefined;
  private overage: OveragePayments | undefined = undefined;
  private tally: Tally | undefined = undefined;

  constructor(
    public charges: readonly SettledCharge[],
    /** Undefined if no limit applied. It has one outcome for each charge. */
    public decision: Decision | undefined,
    readonly front: FrontState,
    private unlimited: readonly SettledCharge[] = NO_CHARGES,
    private readonly payer: Payer = {},
  ) {
    this.open(charges, decision);
  }

  /** Goes on from `handOver`, perhaps on another node, for the sake of correcting its costs. */
  static resume(receipts: readonly Receipt[], front: FrontState, payer: Payer): Admission {
    const admission = new Admission(NO_CHARGES, undefined, front, NO_CHARGES, payer);
    admission.charges = receipts.map(({ charge }) => charge);
    admission.payments = receipts.map(({ charge, at }) => paymentOf(charge, at));
    admission.tally = payer.tally;
    admission.isOpen = admission.isReported = admission.isUnderway = true;
    for (const { charge, at, beyond } of receipts)
      if (beyond > 0) admission.overagePayments().adopt(charge, beyond, at as number);
    return admission;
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
    return this.paid()
      .filter(({ charge, isClosed }) => charge.settlement?.settle && !isClosed)
      .map(({ charge }) => charge);
  }

  /** What a charge came to, if that differs from what it was. */
  settledCost(charge: SettledCharge): number | undefined {
    const cost = this.payments?.find((payment) => payment.charge === charge)?.cost;
    return cost === charge.cost ? undefined : cost;
  }

  /** Counts it as served, with its costs and any later correction of them. */
  countIn(tally: Tally): void {
    this.tally = tally;
    tally.count(1, 0);
    for (const charge of this.charges) this.spend(charge, charge.cost);
    for (const charge of this.unlimited) this.spend(charge, charge.cost);
  }

  /** Corrects its costs from a response's head, and again from its trailers, which have no status. */
  settle(fields: FieldReader, status = 0): void {
    if (status > 0) this.tellSeats(fields, status);
    this.settleCosts(fields, status);
  }

  /** The same, for a status that says nothing new of the upstream's load. */
  settleCosts(fields: FieldReader, status: number): void {
    if (!this.isOpen) return;
    for (const payment of this.paid()) {
      const { limit, settlement } = payment.charge;
      if (payment.isClosed || settlement === undefined) continue;
      payment.isClosed = settlement.refundOn.has(status);
      const stated = payment.isClosed ? 0 : settlement.settle && fields(settlement.settle, limit);
      if (stated === undefined || stated === null) continue;
      const cost = readCost(stated, limit.currency !== undefined);
      payment.isStated ||= cost !== undefined;
      if (cost === undefined) this.front.observer.unreadableCost?.(limit);
      else this.correct(payment, cost);
    }
  }

  /** Corrects the costs that no answer has stated, to what `costOf` gives. A shared store answers with a promise. */
  reprice(costOf: (charge: SettledCharge, held: number) => number | undefined): unknown {
    const answers = this.paid().map((payment) => {
      const cost =
        payment.isClosed || payment.isStated ? undefined : costOf(payment.charge, payment.cost);
      return cost === undefined ? undefined : this.correct(payment, cost);
    });
    return answers.some(Boolean) ? Promise.allSettled(answers) : undefined;
  }

  isStated(charge: SettledCharge): boolean {
    return this.paid().some((payment) => payment.charge === charge && payment.isStated);
  }

  /** What a charge's key has left, which is negative in debt. One under a lifted limit has no end. */
  async balanceOf(charge: SettledCharge): Promise<number> {
    return this.charges.includes(charge)
      ? balanceOf(this.front.store, charge, this.payer.grants)
      : Number.POSITIVE_INFINITY;
  }

  /** Adds to its caller's usage history, under a name that is no limit's. */
  record(name: string, amount: number): void {
    this.tally?.spend(name, amount);
  }

  /** Refunds the whole charge, in place of `settle`. Returns the decision after the refund. */
  cancel(): Decision | undefined {
    if (this.decision?.allowed === false) return this.decision;
    for (const payment of this.paid()) {
      this.correct(payment, 0);
      payment.isClosed = true;
    }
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
    for (const payment of this.paid()) {
      const { charge, at, cost } = payment;
      this.spend(charge, -cost);
      if (at === undefined) continue;
      if (kept.has(accountOf(charge))) earlier.set(accountOf(charge), payment);
      else if (!isUnderway) this.adjust(payment, -refundable(charge.limit, cost, elapsedMs));
    }
    this.uncount();
    if (!isUnderway) this.freeSlots((slot) => !kept.has(accountOf(slot)));

    const parts = { earlier: this, added, answer, elapsedMs };
    this.decision = charges.length > 0 ? joinDecisions(charges, parts) : undefined;
    this.decidedAt += elapsedMs;
    this.charges = charges;
    this.unlimited = unlimited;
    this.payments = undefined;
    this.open(added, answer);
    if (isRefused) return;
    if (tally) this.countIn(tally);
    // A response that came before the end of the body may have settled some charges already.
    for (const payment of this.paid()) {
      const before = earlier.get(accountOf(payment.charge));
      if (before === undefined) continue;
      this.spend(payment.charge, before.cost - before.charge.cost);
      payment.cost += before.cost - before.charge.cost;
      payment.isClosed = before.isClosed;
    }
  }

  /** Leaves its costs to whoever calls `resume`. It must still be released and ended here. */
  handOver(): Receipt[] {
    const { overage } = this;
    const receipts = this.paid().map(({ charge, at }) => ({
      charge,
      at,
      beyond: overage?.paidBeyond(charge) ?? 0,
    }));
    [this.payments, this.overage] = [[], undefined];
    return receipts;
  }

  /** It is turned away while it is underway. It stays charged, and is not counted as served. */
  cutShort(): void {
    this.leaveQueue();
    for (const { charge, cost } of this.paid()) this.spend(charge, -cost);
    this.uncount();
  }

  /** Nothing more will correct it. */
  end(): void {
    this.reportFailure(this.overage?.close(this.isUnderway));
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

  /** Holds the slots that a decision gave, and notes what it charged beyond a count. */
  private open(charges: readonly SettledCharge[], decision: Decision | undefined): void {
    if (
      decision?.allowed &&
      charges.some(hasOverage) &&
      decision.outcomes.some(({ beyond }) => beyond)
    )
      this.overagePayments().note(charges, decision);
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
    return slots.filter(([slot]) => isChosen(slot)).map(([, free]) => this.reportFailure(free()));
  }

  private paid(): Payment[] {
    this.payments ??= paymentsOf(this.charges, this.decision, this.unlimited);
    return this.payments;
  }

  private overagePayments(): OveragePayments {
    this.overage ??= new OveragePayments(this.front, this.payer);
    return this.overage;
  }

  private correct(payment: Payment, cost: number): void | Promise<void> {
    const change = cost - payment.cost;
    if (change === 0) return;
    this.correctedAt = performance.now();
    this.spend(payment.charge, change);
    return this.adjust(payment, change);
  }

  private adjust(payment: Payment, change: number): void | Promise<void> {
    payment.cost += change;
    if (payment.at === undefined || change === 0) return;
    const correction = { ...payment.charge, cost: change };
    if (this.isReported) this.front.observer.corrected?.(correction);
    return this.reportFailure(
      hasOverage(correction)
        ? this.overagePayments().correct(correction, payment.at)
        : this.front.store.adjust([correction], payment.at),
    );
  }

  private uncount(): void {
    this.tally?.count(-1, 0);
    this.tally = undefined;
  }

  /** A request with several keys of one limit counts once. */
  private spend(charge: SettledCharge, tokens: number): void {
    const { limit } = charge;
    if (this.tally === undefined || limit.shadow || hasSlots(limit)) return;
    const isFirst = (this.charges.find((each) => each.limit === limit) ?? charge) === charge;
    if (isFirst) this.tally.spend(limit.usageName, tokens);
  }

  private reportFailure(answer: void | Promise<void>): void | Promise<void> {
    if (answer instanceof Promise) answer.catch((error) => this.front.observer.failed?.(error));
    return answer;
  }
}
