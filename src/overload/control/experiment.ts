// While requests wait, the seats dip for one time slot in four. If latency falls with them, requests
// were only queueing inside the upstream. This needs no latency from the past, which could be stale.
//
//   slot     0          1     2     3
//   seats    all        all   all   60%
//   sample   (settles)  high  high  low

import type { Ticket } from '../ticket.ts';
import type { Load } from './load.ts';
import { Sample } from './sample.ts';
import { type Pair, type Verdict, verdictOf } from './verdict.ts';

const SETTLING_SLOT = 0;
const DIP_SLOT = 3;
const SLOTS = 4;
/** The part of the seats that is left in a dip. */
const DIP = 0.6;
/** A slot outlasts most of the requests that are sent in it. */
const SLOT_IN_LATENCIES = 1.5;
/** Gateways' clocks need only agree to within about half of this. */
const SHORTEST_SLOT_MS = 128;
/** If latency falls by this part of a dip or more, the upstream still has a queue of its own. */
const QUEUEING = 0.8;
/** A backlog is shrinking if a cycle leaves less than this part of it. */
const SHRINKING = 0.95;
/** How many keys are each compared with themselves. */
const MOST_PAIRS = 8;
/** How many of the latest requests the mean number of seats in use follows. */
const SEATS_MEAN_OVER = 16;

export class Experiment {
  /** The seats in the present dip. */
  dipLimit: number | undefined = undefined;
  /** When requests last queued, here or inside the upstream. Without that, the seats do not dip. */
  private pressedAt: number;
  private slot = SETTLING_SLOT;
  private slotMs: number;
  private hasDipped = false;
  /** Whether the queue has been empty in this slot. */
  private hasDrained = false;
  private seatsInUse: number;
  /** How many waited a cycle ago. */
  private backlog: number;
  /** A dip changes the mix of keys, whose requests may differ. So each heavy key has a pair, and the rest share one. */
  private readonly pairs = new Map<string | undefined, Pair>();

  constructor(
    private readonly load: Load,
    now: number,
  ) {
    this.pressedAt = now;
    this.seatsInUse = load.seatsTaken;
    this.backlog = load.waiting;
    this.slotMs = this.fittingSlotMs;
  }

  /** How many cycles have passed since requests last queued. */
  quietCyclesAt(now: number): number {
    return (now - this.pressedAt) / (SLOTS * this.slotMs);
  }

  sampleFor({ key, isHeavy, seatsTaken }: Ticket): Sample | undefined {
    if (this.slot === SETTLING_SLOT) return undefined;
    const [high, low] = this.pairOf(isHeavy ? key : undefined);
    if (this.slot === DIP_SLOT) return this.dipLimit === undefined ? undefined : low;
    this.seatsInUse += (seatsTaken - this.seatsInUse) / SEATS_MEAN_OVER;
    return high;
  }

  /** Slots follow `sharedTime`, so that gateways dip together without talking. */
  advance(now: number, sharedTime: number, limit: number): Verdict | undefined {
    if (this.load.waiting === 0) this.hasDrained = true;
    // A stall makes the slots long, and they must not outlast it.
    if (this.slotMs > SLOTS * this.fittingSlotMs) this.slotMs = this.fittingSlotMs;
    const [ended, slot] = [this.slot, Math.floor(sharedTime / this.slotMs) % SLOTS];
    if (slot === ended) return undefined;
    if (ended === DIP_SLOT - 1 && !this.hasDrained) this.pressedAt = now;
    this.hasDrained = false;
    this.dipLimit = undefined;
    this.slot = ended === DIP_SLOT ? SETTLING_SLOT : slot;
    if (ended === DIP_SLOT) this.slotMs = this.fittingSlotMs;
    if (this.slot === SETTLING_SLOT) return undefined;
    if (this.slot !== DIP_SLOT) return this.hasDipped ? this.judge(now) : undefined;
    if (this.isCatchingUp(now) || this.quietCyclesAt(now) > 1) return undefined;
    this.dipLimit = DIP * Math.min(limit, this.seatsInUse);
    this.hasDipped = true;
    return undefined;
  }

  /** A backlog that shrinks with nobody turned away was only a burst, and a dip would prolong it. */
  private isCatchingUp(now: number): boolean {
    const { waiting, shedAt } = this.load;
    const hasShrunk = waiting < SHRINKING * this.backlog;
    this.backlog = waiting;
    return hasShrunk && now - shedAt > SLOTS * this.slotMs;
  }

  /** A power of two, so that gateways with about the same latency choose the same. */
  private get fittingSlotMs(): number {
    const leastMs = Math.max(SHORTEST_SLOT_MS, SLOT_IN_LATENCIES * this.load.latency.inFlightMs);
    return 2 ** Math.ceil(Math.log2(leastMs));
  }

  private pairOf(key: string | undefined): Pair {
    const { pairs, load } = this;
    const known = pairs.get(key);
    if (known) return known;
    if (key !== undefined && pairs.size >= MOST_PAIRS) return this.pairOf(undefined);
    const pair: Pair = [new Sample(load.latency.meanMs), new Sample(load.latency.meanMs)];
    pairs.set(key, pair);
    return pair;
  }

  /** With too few requests for a verdict, the samples grow for another cycle. */
  private judge(now: number): Verdict | undefined {
    this.hasDipped = false;
    const verdict = verdictOf([...this.pairs.values()]);
    if (verdict === undefined) return undefined;
    this.pairs.clear();
    if (verdict.latencyFell > QUEUEING * verdict.seatsFell) this.pressedAt = now;
    return verdict;
  }
}
