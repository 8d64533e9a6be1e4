// The flows of one queue, by key. It remembers a bounded number of those that have no request.

import { LinkedList } from '../core/linked-list.ts';
import { Flow } from './flow.ts';
import type { MovingLatency } from './latency.ts';
import type { Ticket } from './ticket.ts';

/** Forgetting a flow forgives only its last few seconds, so the longest idle are dropped freely. */
const MOST_IDLE_FLOWS = 10_000;
/** How far back a key's use of seats counts: what it held this long ago counts for 1/e. */
const MEMORY_IN_LATENCIES = 20;
const SHORTEST_MEMORY_MS = 1000;

export class Flows {
  readonly byKey = new Map<string, Flow>();
  /** The weights of the flows that have a request, added up. */
  activeWeight = 0;
  /** Time in units of the memory, whose length changes with the latency. */
  private clock = 0;
  private now = 0;
  /** All the flows together. */
  readonly all = new Flow('');
  private readonly idle = new LinkedList<Flow>();

  constructor(private readonly latency: MovingLatency) {}

  of({ key }: Ticket): Flow {
    return this.byKey.get(key) as Flow;
  }

  /** Gives the flow of a request that has just arrived. Its weight is that of its latest request. */
  activate({ key, weight }: Ticket): Flow {
    let flow = this.byKey.get(key);
    if (flow === undefined) {
      flow = new Flow(key);
      this.byKey.set(key, flow);
    } else if (flow.idleLink) {
      this.idle.remove(flow.idleLink);
      flow.idleLink = undefined;
    } else {
      this.activeWeight -= flow.weight;
    }
    flow.weight = weight;
    this.activeWeight += weight;
    return flow;
  }

  /** Brings a flow's recent use up to date, and then adds to its seats. */
  age(flow: Flow, now: number, addedSeats = 0): void {
    const memoryMs = Math.max(SHORTEST_MEMORY_MS, MEMORY_IN_LATENCIES * this.latency.inFlightMs);
    this.clock += (now - this.now) / memoryMs;
    this.now = now;
    flow.age(this.clock, addedSeats);
    this.all.age(this.clock, addedSeats);
  }

  /** Whether its part of the seats, both now and lately, is no more than its part of the weights. */
  isWithinShare(flow: Flow): boolean {
    const part = flow.weight / this.activeWeight;
    return flow.recentSeats <= part * this.all.recentSeats && flow.seats <= part * this.all.seats;
  }

  retireIfIdle(flow: Flow): void {
    if (flow.seats > 0 || flow.waiting > 0 || flow.idleLink) return;
    const { idle, byKey } = this;
    flow.idleLink = idle.push(flow);
    // Fractional weights would otherwise leave a rounding error for ever.
    this.activeWeight = idle.size === byKey.size ? 0 : this.activeWeight - flow.weight;
    if (idle.size > MOST_IDLE_FLOWS) byKey.delete((idle.shift() as Flow).key);
  }
}
