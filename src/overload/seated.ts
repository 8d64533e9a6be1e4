// The requests that hold seats, and the two cases in which a seat does not last as long as its request.

import { LinkedList } from '../core/linked-list.ts';
import type { MovingLatency } from './latency.ts';
import type { Ticket } from './ticket.ts';

/** A request is taken to hang once it is this many times older than the usual one in flight. */
const HANG_IN_LATENCIES = 5;
/** It must also be this many times older than one that has just been answered, or all may have slowed. */
const HANG_IN_ANSWERS = 8;
const SHORTEST_HANG_MS = 250;
/** How many answers it takes to know the usual latency. */
const LEAST_ANSWERS = 16;

export class Seated {
  private readonly byAge = new LinkedList<Ticket>();
  private readonly resting = new LinkedList<Ticket>();

  constructor(private readonly latency: MovingLatency) {}

  get size(): number {
    return this.byAge.size;
  }

  add(ticket: Ticket): void {
    ticket.link = this.byAge.push(ticket);
  }

  remove(ticket: Ticket): void {
    if (ticket.link) this.byAge.remove(ticket.link);
    ticket.link = undefined;
  }

  /** An endpoint that hangs must not fill the seats. Its requests still count against their keys. */
  removeHanging(answeredInMs: number, now: number): void {
    const { latency, byAge } = this;
    if (latency.count < LEAST_ANSWERS) return;
    const ageMs = Math.max(
      SHORTEST_HANG_MS,
      HANG_IN_LATENCIES * latency.inFlightMs,
      HANG_IN_ANSWERS * answeredInMs,
    );
    while (byAge.first && now - byAge.first.seatedAt > ageMs) this.remove(byAge.first);
  }

  /** A request that the upstream refuses at once keeps its seat for the usual time, or a flood would never fill them. */
  rest(ticket: Ticket): void {
    this.resting.push(ticket);
  }

  /** Gives a refused request that has now kept its seat for the usual time. */
  takeRested(now: number): Ticket | undefined {
    const { first } = this.resting;
    return first && now - first.seatedAt >= this.latency.meanMs ? this.resting.shift() : undefined;
  }
}
