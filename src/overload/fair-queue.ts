// This folder protects an upstream from overload. A fair queue shares its seats among keys, and a
// controller finds how many seats there are. It is pure: each call is given the time, in milliseconds.

import type { ShedCause } from '../core/queue-events.ts';
import { Controller } from './control/controller.ts';
import type { Load } from './control/load.ts';
import type { Flow } from './flow.ts';
import { Flows } from './flows.ts';
import { MovingLatency } from './latency.ts';
import { Seated } from './seated.ts';
import type { Ending, Ticket } from './ticket.ts';
import { WaitingRoom } from './waiting-room.ts';

/** By default a request may wait for this many times the mean latency, within these bounds. */
const WAIT_IN_LATENCIES = 5;
const SHORTEST_WAIT_MS = 1000;
export const LONGEST_WAIT_MS = 30_000;
/** It may wait this many times longer during a ramp and just after it, since the upstream may well have room for it. */
const RAMP_PATIENCE = 3;
/** A key that is being shed keeps this many waiting, or one for each seat that it holds. More would only grow stale. */
const SHORT_LINE = 4;
/** Light keys may borrow seats until they hold the limit and this many more. */
const EXTRA_BORROWED = 8;
/** A key is light if it uses under this part of its share, or under half of what the heaviest does. */
const LIGHT_PART = 0.25;
/** Nobody borrows for this long after the upstream has refused a light key, as a borrower would be refused too. */
const NO_BORROWING_MS = 10_000;
/** Clocks cannot tell shorter durations apart, and 0 has no logarithm. */
const SHORTEST_DURATION_MS = 0.01;

export interface QueueSettings {
  /** Undefined to find the number. */
  max: number | undefined;
  /** Undefined to follow the latency. */
  maxWaitMs: number | undefined;
  maxWaiting: number;
}

export class FairQueue implements Load {
  readonly latency = new MovingLatency();
  readonly flows = new Flows(this.latency);
  controller = new Controller(this);
  arrivals = 0;
  shedAt = Number.NEGATIVE_INFINITY;
  private readonly room = new WaitingRoom();
  private readonly seated = new Seated(this.latency);
  private lightRefusedAt = Number.NEGATIVE_INFINITY;
  private now = 0;

  /** The settings may change between calls. */
  constructor(readonly settings: QueueSettings) {}

  get seats(): number {
    return this.settings.max ?? this.controller.seats;
  }

  get seatsTaken(): number {
    return this.seated.size;
  }

  get waiting(): number {
    return this.room.size;
  }

  get maxWaitMs(): number {
    const { settings, latency, controller } = this;
    if (settings.maxWaitMs !== undefined) return settings.maxWaitMs;
    // Until a request has ended, nothing says that the upstream is not just slow.
    if (latency.count === 0) return LONGEST_WAIT_MS;
    const usualMs = Math.max(SHORTEST_WAIT_MS, WAIT_IN_LATENCIES * latency.meanMs);
    const patientMs = RAMP_PATIENCE * usualMs;
    return Math.min(
      LONGEST_WAIT_MS,
      this.now - controller.rampedAt < patientMs ? patientMs : usualMs,
    );
  }

  /** When the request that has waited longest will be shed, if nothing else happens first. */
  get nextTimeoutAt(): number {
    const { oldest } = this.room;
    return oldest ? oldest.arrivedAt + Math.ceil(this.maxWaitMs) : Number.POSITIVE_INFINITY;
  }

  /** Afterwards the ticket is seated, waiting or shed. */
  enter(ticket: Ticket, now: number): void {
    this.advance(now);
    this.arrivals++;
    ticket.arrivedAt = now;
    const flow = this.flows.activate(ticket);
    if (this.waiting === 0 && this.seatsTaken < this.seats) {
      this.seat(ticket, flow);
      return;
    }
    ticket.state = 'waiting';
    this.room.add(ticket, flow);
    this.update(flow);
    this.fillSeats();
    if (this.isShedding(flow) && flow.waiting > Math.max(SHORT_LINE, flow.seats))
      this.shed(flow.mostExpendable as Ticket, 'over-share');
    while (this.waiting > this.settings.maxWaiting)
      this.shed(this.room.heaviest?.mostExpendable as Ticket, 'queue-full');
  }

  /** The request's work is over, or its caller has stopped waiting. */
  leave(ticket: Ticket, ending: Ending, now: number): void {
    const { state } = ticket;
    if (state !== 'waiting' && state !== 'seated') return;
    this.now = now;
    ticket.state = 'over';
    if (state === 'seated') {
      this.finish(ticket, ending);
    } else {
      this.room.remove(ticket, this.flows.of(ticket));
      this.update(this.flows.of(ticket));
    }
    this.advance(now);
  }

  /** Lets time pass. While any request waits, this must be called every few milliseconds. */
  advance(now: number): void {
    const { room, seated } = this;
    this.now = now;
    if (this.isAdaptive) this.controller.advance(now);
    for (let rested = seated.takeRested(now); rested; rested = seated.takeRested(now))
      this.free(rested);
    if (room.oldest === undefined) return;
    this.fillSeats();
    const deadline = now - this.maxWaitMs;
    while (room.oldest && room.oldest.arrivedAt <= deadline)
      this.shed(room.oldest, 'waited-too-long');
  }

  /** Forgets the number of seats that it has found. */
  relearn(): void {
    this.controller = new Controller(this);
  }

  /** A fixed `max` is exact: nothing borrows a seat, and nothing gives one up early or late. */
  private get isAdaptive(): boolean {
    return this.settings.max === undefined;
  }

  private isShedding(flow: Flow): boolean {
    return this.now - flow.shedAt < this.maxWaitMs;
  }

  private fillSeats(): void {
    const { room } = this;
    while (room.size > 0) {
      // A flow is ranked when it changes, but one that only waits may meanwhile have come within its share.
      if (room.leastOverShare) this.update(room.leastOverShare);
      const flow = room.next as Flow;
      if (this.seatsTaken >= this.seats && !this.mayBorrow(flow)) return;
      const ticket = flow.next as Ticket;
      room.remove(ticket, flow);
      this.seat(ticket, flow);
      ticket.onTurn?.();
    }
  }

  /** A light key need not wait for a heavy one's requests to end. The heavy one then gets no seat until the loan is repaid. */
  private mayBorrow(flow: Flow): boolean {
    if (!this.isAdaptive || this.now - this.lightRefusedAt < NO_BORROWING_MS) return false;
    const { seats, seatsTaken } = this;
    const heaviest = this.room.heaviest as Flow;
    const isLight =
      flow.usage < Math.max((LIGHT_PART * seats) / this.flows.activeWeight, heaviest.usage / 2) ||
      (this.isShedding(heaviest) && !this.isShedding(flow));
    return isLight && seatsTaken - Math.min(seats, heaviest.seats) < seats + EXTRA_BORROWED;
  }

  private seat(ticket: Ticket, flow: Flow): void {
    const { now } = this;
    this.flows.age(flow, now, 1);
    this.seated.add(ticket);
    ticket.state = 'seated';
    ticket.seatedAt = now;
    ticket.seatsTaken = this.seatsTaken;
    ticket.isHeavy = flow === this.room.heaviest || this.isShedding(flow);
    if (this.isAdaptive) this.controller.onSeated(ticket, now);
    this.update(flow);
  }

  private shed(ticket: Ticket, cause: ShedCause): void {
    const flow = this.flows.of(ticket);
    this.room.remove(ticket, flow);
    this.shedAt = flow.shedAt = this.now;
    ticket.state = 'shed';
    ticket.cause = cause;
    this.update(flow);
    ticket.onTurn?.();
  }

  private finish(ticket: Ticket, ending: Ending): void {
    const { now, latency, seated, isAdaptive } = this;
    const durationMs = Math.max(SHORTEST_DURATION_MS, now - ticket.seatedAt);
    // The timeout of a request that was hanging says nothing about the load.
    const isRefused = ending === 'overloaded' && ticket.link !== undefined;
    if (isRefused || ending === 'answered') ticket.measurement?.add(ticket, durationMs, isRefused);
    if (isRefused && isAdaptive && durationMs < latency.meanMs) {
      seated.rest(ticket);
      if (!ticket.isHeavy) this.lightRefusedAt = now;
      return;
    }
    if (ending === 'answered') latency.add(durationMs);
    this.free(ticket);
    if (ending === 'answered' && isAdaptive) seated.removeHanging(durationMs, now);
  }

  private free(ticket: Ticket): void {
    const flow = this.flows.of(ticket);
    this.seated.remove(ticket);
    this.flows.age(flow, this.now, -1);
    this.update(flow);
  }

  /** Must follow every change to a flow. */
  private update(flow: Flow): void {
    const { flows } = this;
    if (flow.waiting === 0) {
      flows.retireIfIdle(flow);
      return;
    }
    flows.age(flow, this.now);
    this.room.rank(flow, flows.isWithinShare(flow));
  }
}
