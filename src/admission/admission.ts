import { toMicroseconds } from '../core/clock.ts';
import { type Decision, decide } from '../core/decision.ts';
import { hasSlots, type Limit } from '../core/limit.ts';
import type { FaultCode, Observer } from '../core/observer.ts';
import { unref } from '../core/sleep.ts';
import type { Store } from '../core/store.ts';
import { readCost, type SettledCharge } from './settlement.ts';

/** Gives the value of a header or trailer, by its lower-case name, for a limit to settle from. */
export type FieldReader = (name: string, limit: Limit) => unknown;

/** What the admissions of one front share. */
export interface FrontState {
  readonly store: Store;
  readonly observer: Observer;
  /** How many requests have a place in a queue. */
  waiting: number;
}

/** Where one caller's requests and tokens are counted. Any amount may be negative. */
export interface Tally {
  count(allowed: number, refused: number): void;
  spend(limitName: string, tokens: number): void;
}

/** How long a handler whose caller has left may keep its slots without ending its response. */
const ABANDONED_SLOT_MS = 30_000;

interface Payment {
  readonly charge: SettledCharge;
  /** In epoch microseconds. Undefined under a limit that is lifted, where it is only counted. */
  readonly at: number | undefined;
  cost: number;
}

const NO_CHARGES: readonly SettledCharge[] = [];

const isFinal = ({ limit, settlement }: SettledCharge): boolean => !settlement && !hasSlots(limit);

/** What became of one request, and what it has yet to put right: its slots, and its estimated costs. */
export class Admission {
  /** Set if it was turned away, though its limits had room. */
  fault: FaultCode | undefined = undefined;
  /** Whether it needs `settle` or `release`. */
  readonly isOpen: boolean;
  /** Whether it has a place in a queue, which its front must give up after `delayMs`. */
  isQueued = false;
  /** When a cost was last corrected, by `performance.now()`. */
  correctedAt: number | undefined = undefined;
  private payments: Payment[] | undefined = undefined;
  private corrections: Map<SettledCharge, number> | undefined = undefined;
  private releases: (() => void | Promise<void>)[] | undefined = undefined;
  private tally: Tally | undefined = undefined;
  private handlerRuns = false;
  /** Set while the slots wait for the handler alone. */
  private deadline: ReturnType<typeof setTimeout> | undefined = undefined;

  constructor(
    readonly charges: readonly SettledCharge[],
    /** Undefined if no limit applied. */
    readonly decision: Decision | undefined,
    private readonly front: FrontState,
    private readonly unlimited: readonly SettledCharge[] = NO_CHARGES,
  ) {
    this.isOpen =
      (decision?.allowed ?? true) && !(charges.every(isFinal) && unlimited.every(isFinal));
    if (!this.isOpen) return;
    this.releases = this.charged(true).map(([slot, part]) => front.store.hold(slot, part));
  }

  get allowed(): boolean {
    return this.fault === undefined && (this.decision?.allowed ?? true);
  }

  /** How long it must wait before it proceeds. */
  get delayMs(): number {
    return this.decision?.delayMs ?? 0;
  }

  get holdsSlots(): boolean {
    return Boolean(this.releases?.length);
  }

  /** Counts it as served, with its costs and any later correction of them. */
  countIn(tally: Tally): void {
    this.tally = tally;
    tally.count(1, 0);
    for (const charge of this.charges) this.spend(charge, charge.cost);
    for (const charge of this.unlimited) this.spend(charge, charge.cost);
  }

  joinQueue(): void {
    this.isQueued = true;
    this.front.waiting++;
  }

  leaveQueue(): void {
    if (this.isQueued) this.front.waiting--;
    this.isQueued = false;
  }

  /** Corrects its costs from a response's head, and again from its trailers, which have no status. */
  settle(fields: FieldReader, status = 0): void {
    if (!this.isOpen) return;
    this.payments = this.paid().filter((payment) => {
      const { limit, settlement } = payment.charge;
      const isRefunded = settlement?.refundOn.has(status);
      const stated = isRefunded ? 0 : settlement?.settle && fields(settlement.settle, limit);
      if (stated === undefined || stated === null) return true;
      const cost = readCost(stated);
      if (cost === undefined) this.front.observer.unreadableCost?.(limit);
      else this.correct(payment, cost);
      return !isRefunded;
    });
  }

  /** The charges whose cost a response may still correct, those of lifted limits among them. */
  get unsettled(): SettledCharge[] {
    return this.isOpen
      ? this.paid()
          .map(({ charge }) => charge)
          .filter(({ settlement }) => settlement?.settle)
      : [];
  }

  /** What a charge came to, if that differs from what it was. */
  settledCost(charge: SettledCharge): number | undefined {
    return this.corrections?.get(charge);
  }

  /** Refunds the whole charge, in place of `settle`. Returns the decision after the refund. */
  cancel(): Decision | undefined {
    if (this.decision?.allowed === false) return this.decision;
    for (const payment of this.paid()) this.correct(payment, 0);
    this.payments = [];
    this.tally?.count(-1, 0);
    if (this.decision === undefined) return undefined;
    const { outcomes, at, degraded } = this.decision;
    const restored = outcomes.map((outcome) =>
      // A queued request was charged into debt, so nothing is known to be left.
      outcome.delayMs > 0 ? outcome : { ...outcome, remaining: outcome.remaining + outcome.cost },
    );
    return decide(restored, toMicroseconds(at), degraded);
  }

  /**
   * A handler keeps running after its caller hangs up. The slots stay held until the returned
   * function is called, or for 30 s after the hang-up.
   */
  awaitHandler(): () => void {
    this.handlerRuns = this.holdsSlots;
    return () => {
      this.handlerRuns = false;
      if (this.deadline !== undefined) this.freeSlots();
    };
  }

  /** The response is over, or its caller has left. Gives what the store answers for each slot. */
  release(): (void | Promise<void>)[] {
    this.leaveQueue();
    if (!this.handlerRuns) return this.freeSlots();
    this.deadline ??= unref(setTimeout(() => this.freeSlots(), ABANDONED_SLOT_MS));
    return [];
  }

  private freeSlots(): (void | Promise<void>)[] {
    clearTimeout(this.deadline);
    return this.releases?.splice(0).map((release) => this.watch(release())) ?? [];
  }

  /** The charges that took slots, or else tokens, each with the decision that says when. */
  private charged(slots: boolean): [SettledCharge, Decision][] {
    const { decision } = this;
    if (decision === undefined) return [];
    // A shadow limit without room was not charged.
    return decision.outcomes.flatMap(({ limit, allowed, part = decision }, i) =>
      allowed && hasSlots(limit) === slots ? [[this.charges[i] as SettledCharge, part]] : [],
    );
  }

  private paid(): Payment[] {
    this.payments ??= [
      ...this.charged(false).map(([charge, { at }]) => ({
        charge,
        at: toMicroseconds(at),
        cost: charge.cost,
      })),
      ...this.unlimited.map((charge) => ({ charge, at: undefined, cost: charge.cost })),
    ];
    return this.payments;
  }

  private correct(payment: Payment, cost: number): void {
    if (cost === payment.cost) return;
    const { limit, key } = payment.charge;
    const correction = { limit, key, cost: cost - payment.cost };
    payment.cost = cost;
    this.correctedAt = performance.now();
    this.corrections = (this.corrections ?? new Map()).set(payment.charge, cost);
    this.spend(payment.charge, correction.cost);
    if (payment.at === undefined) return;
    // A request that is turned away was never reported as charged.
    if (this.fault === undefined) this.front.observer.corrected?.(correction);
    this.watch(this.front.store.adjust([correction], payment.at));
  }

  /** A request with several keys of one limit counts once. */
  private spend(charge: SettledCharge, tokens: number): void {
    const { limit } = charge;
    const isFirst = (this.charges.find((each) => each.limit === limit) ?? charge) === charge;
    if (isFirst && !limit.shadow && !hasSlots(limit)) this.tally?.spend(limit.name, tokens);
  }

  private watch(answer: void | Promise<void>): void | Promise<void> {
    if (answer instanceof Promise) answer.catch((error) => this.front.observer.failed?.(error));
    return answer;
  }
}
