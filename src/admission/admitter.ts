// This folder charges requests. The admitter asks the store and the bans, and gives an admission,
// which can later be settled, refunded or released.

import { Budget } from '../core/budget.ts';
import type { Decision } from '../core/decision.ts';
import type { FaultCode, Observer } from '../core/observer.ts';
import { type Charge, type Store, whenAnswered } from '../core/store.ts';
import { Admission } from './admission.ts';
import type { Bans } from './bans.ts';
import type { FrontState } from './front.ts';
import { type Grants, hasOverage } from './overage.ts';
import type { Payer } from './overage-payments.ts';
import { Reservations } from './reservations.ts';
import { unpaidAmong } from './revision.ts';
import { Seat, type SeatRequest } from './seat.ts';
import { SeatPools } from './seat-pool.ts';
import type { SettledCharge } from './settlement.ts';
import { consumeWithOverage, peekWithOverage } from './spill-over.ts';

export interface AdmitOptions extends Payer {
  /** Turns the request away, even if its limits have room. They are charged all the same. */
  readonly fault?: FaultCode | undefined;
  /** The most requests in queues at once. Without it, the caller waits out its own delay. */
  readonly maxWaiting?: number | undefined;
  /** Whose request it is. When the queues are full, the client with the most in them gives way. */
  readonly caller?: { readonly client: string } | undefined;
  /** Set if `revise` will follow. The observer then hears of it only later, unless it is refused. */
  readonly isProvisional?: boolean | undefined;
  /** Set if `seat` will follow, which delays the observer in the same way. */
  readonly needsSeat?: boolean | undefined;
  /** When to stop waiting for a shared store, on `performance.now()`. */
  readonly deadline?: number | undefined;
  /** What limits that are lifted would have charged. It is counted, and no store hears of it. */
  readonly unlimited?: readonly SettledCharge[] | undefined;
  /** Set for a caller who waits for its turn, and so earns no ban by being refused. */
  readonly isPatient?: boolean | undefined;
}

export const DEFAULT_MAX_WAITING = 10_000;

const canBan = ({ limit }: Charge): boolean => limit.ban !== undefined;
// A periodic limit never waits for Redis, so it waits for the fleet's bans only if it has a `ban` itself.
const awaitsBans = (charge: Charge): boolean => charge.limit.sync !== 'periodic' || canBan(charge);

/** The one place where a front's requests are charged. */
export class Admitter implements FrontState {
  /** The places in queues. */
  readonly waiting = new Budget(0);
  readonly reservations = new Reservations();
  readonly pools: SeatPools;

  constructor(
    readonly store: Store,
    readonly observer: Observer = {},
    readonly bans?: Bans,
    /** Another admitter's pools, if the two must share one `max`. */
    pools?: SeatPools,
  ) {
    this.pools = pools ?? new SeatPools(this);
  }

  /** Charges all or nothing, takes slots and a place in the queue, and reports the final outcome. */
  admit(
    charges: readonly SettledCharge[],
    options: AdmitOptions = {},
  ): Admission | Promise<Admission> {
    if (charges.length === 0) return this.open(charges, undefined, options);
    const answer = this.unlessBanned(charges, options, true);
    return answer instanceof Promise
      ? answer.then((decision) => this.open(charges, decision, options))
      : this.open(charges, answer, options);
  }

  /** Makes `charges` those of a provisional admission. If the new ones are refused, none is charged. */
  revise(
    admission: Admission,
    charges: readonly SettledCharge[],
    options: AdmitOptions,
  ): void | Promise<void> {
    // It has lost its place in a queue meanwhile.
    if (!admission.allowed) return undefined;
    const added = unpaidAmong(charges, admission.charges);
    const answer = added.length > 0 ? this.unlessBanned(added, options, true) : undefined;
    return whenAnswered(answer, (decision) => {
      if (admission.fault) return this.takeBack(added, decision);
      admission.revise(charges, options.unlimited, added, decision);
      return this.conclude(admission, options);
    });
  }

  /** Asks the fair queues for seats. Gives a promise if it must wait. */
  seat(
    admission: Admission,
    requests: readonly SeatRequest[],
    maxWaiting: number,
    isOutcomeWanted = true,
  ): Promise<void> | undefined {
    const seats = requests.map(
      (request) =>
        new Seat(request, this.pools.get(request.limit.name, request.upstream), maxWaiting),
    );
    let turn: Promise<unknown> | undefined;
    let isShed = false;
    for (const seat of seats) {
      if (seat.turn) turn = turn ? Promise.all([turn, seat.turn]) : seat.turn;
      isShed ||= seat.isShed;
    }
    admission.seats = seats;
    if (turn) return turn.then(() => admission.concludeSeats(seats));
    // A free seat changes nothing in the answer, so add its outcome only if the library or the metrics will read it.
    if (isShed || isOutcomeWanted || this.observer.queueOpened || !admission.decision)
      admission.concludeSeats(seats);
    return undefined;
  }

  /** Undoes an admission, as when its caller leaves before it has a seat. The observer hears of no decision. */
  withdraw(admission: Admission): void {
    admission.cancel();
    admission.release();
    admission.isReported = true;
  }

  /** Tells the observer what became of a request, unless it has been told. */
  report(admission: Admission): void {
    if (admission.isReported) return;
    admission.isReported = true;
    const { fault, decision, charges } = admission;
    if (fault === 'TOO_MANY_WAITING') this.observer.rejected?.(fault);
    else if (fault) this.observer.rejected?.(fault, decision, charges);
    else if (decision) this.observer.decided?.(decision, charges);
  }

  /** The answer that `decide` would give. It changes nothing. With `grants`, overage and credits count too. */
  peek(charges: readonly Charge[], grants?: Grants): Decision | Promise<Decision> {
    return this.unlessBanned(charges, { isPatient: true, grants }, false);
  }

  /** `admit` for charges that take no slot and are never corrected. */
  decide(charges: readonly Charge[], options: AdmitOptions = {}): Decision | Promise<Decision> {
    // With no observer, the store's own answer is given, which saves a promise for each request.
    if (this.observer.decided === undefined) return this.unlessBanned(charges, options, true);
    return whenAnswered(this.admit(charges, options), ({ decision }) => decision as Decision);
  }

  private unlessBanned(
    charges: readonly Charge[],
    options: AdmitOptions,
    spend: boolean,
  ): Decision | Promise<Decision> {
    const { store, bans } = this;
    const refusal = bans?.refusal(charges);
    if (refusal) return store.shared ? Promise.resolve(refusal) : refusal;
    let answer: Decision | Promise<Decision>;
    if (!spend)
      answer =
        options.grants && charges.some(hasOverage)
          ? peekWithOverage(store, charges, options)
          : store.peek(charges);
    else if (charges.some(hasOverage)) answer = consumeWithOverage(this, charges, options);
    else answer = store.consume(charges, options.deadline);
    if (bans?.loading && charges.some(awaitsBans))
      answer = this.onceLoaded(answer, bans, charges, spend);
    if (bans === undefined || options.isPatient || !charges.some(canBan)) return answer;
    return whenAnswered(answer, (decision) =>
      decision.allowed ? decision : bans.afterRefusal(decision, charges, this.observer),
    ) as Decision | Promise<Decision>;
  }

  /** A new process asks its store while it reads the fleet's bans, and takes back what those forbid. */
  private async onceLoaded(
    answer: Decision | Promise<Decision>,
    bans: Bans,
    charges: readonly Charge[],
    spend: boolean,
  ): Promise<Decision> {
    const [decision] = await Promise.all([answer, bans.loading]);
    const refusal = bans.refusal(charges);
    if (refusal && spend) this.takeBack(charges, decision);
    return refusal ?? decision;
  }

  /** Undoes a decision of which nobody has been told. */
  takeBack(charges: readonly Charge[], decision: Decision | undefined): void {
    this.withdraw(new Admission(charges, decision, this));
  }

  private open(
    charges: readonly SettledCharge[],
    decision: Decision | undefined,
    options: AdmitOptions,
  ): Admission {
    const admission = new Admission(charges, decision, this, options.unlimited, options);
    if (options.isProvisional) admission.decidedAt = performance.now();
    this.conclude(admission, options);
    return admission;
  }

  private conclude(admission: Admission, options: AdmitOptions): void {
    const { fault, maxWaiting, caller, isProvisional, needsSeat } = options;
    if (admission.allowed) admission.fault = fault;
    if (maxWaiting === undefined || admission.delayMs === 0 || !admission.decision?.allowed) {
      admission.leaveQueue();
    } else if (admission.queuePlace === undefined) {
      this.waiting.capacity = maxWaiting;
      admission.queuePlace = this.waiting.claim(caller?.client ?? '', () =>
        this.displace(admission),
      );
      admission.queuePlace.resize(1);
    }
    if (admission.fault && admission.isUnderway) admission.cutShort();
    if (!(isProvisional || needsSeat) || !admission.allowed) this.report(admission);
  }

  /** The queues are full, and this request's client has the most in them. */
  private displace(admission: Admission): void {
    admission.fault = 'TOO_MANY_WAITING';
    if (admission.isUnderway) {
      admission.cutShort();
    } else {
      admission.cancel();
      admission.release();
    }
    // If it has been waiting, it was reported as allowed, and that no longer holds.
    admission.isReported = false;
    this.report(admission);
    admission.onDisplaced?.();
  }
}
