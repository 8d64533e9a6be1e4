import { hashOf } from '../../core/hash.ts';
import type { Log, Usage } from '../../core/limit.ts';
import { Segment } from './segment.ts';

const SEGMENT_BITS = 7;
const SEGMENTS = 1 << SEGMENT_BITS;

/** Hears of every change to usage, other than the passing of time. */
export interface KeyWatcher {
  /** The key was added, reset or evicted. */
  replaced(key: string): void;
  updated(key: string, usage: Usage): void;
  /** Comes before a refund, the one change that reaches back into a log. */
  refunding(key: string, log: Log, tokens: number, chargedAt: number): void;
}

/**
 * Keys and their usage, split over segments so that growing never stops the event loop to move a
 * million keys. A place names a segment and a bucket in it, and is good until `version` changes.
 */
export class KeyTable {
  size = 0;
  version = 0;
  watcher: KeyWatcher | undefined = undefined;
  private segments = new Array<Segment | undefined>(SEGMENTS).fill(undefined);
  private seed = (Math.random() * 2 ** 32) | 0;
  private hand = 0;

  find(key: string): number | undefined {
    const hash = hashOf(key, this.seed);
    const segment = hash & (SEGMENTS - 1);
    const bucket = this.segments[segment]?.find(fractionOf(hash), key);
    return bucket === undefined ? undefined : (bucket << SEGMENT_BITS) | segment;
  }

  read(place: number, usage: Usage): void {
    this.segmentOf(place).read(place >> SEGMENT_BITS, usage);
  }

  write(place: number, usage: Usage): void {
    this.segmentOf(place).write(place >> SEGMENT_BITS, usage);
    this.watcher?.updated(this.keyAt(place), usage);
  }

  add(key: string, usage: Usage): void {
    const hash = hashOf(key, this.seed);
    this.segments[hash & (SEGMENTS - 1)] ??= new Segment();
    this.segmentOf(hash).add(fractionOf(hash), key, usage);
    this.size++;
    this.version++;
    this.watcher?.replaced(key);
  }

  /** Makes room for about so many keys, a segment at each step. That is quicker than growing. */
  *reserve(keys: number): Generator<void> {
    for (let i = 0; keys > SEGMENTS && i < SEGMENTS; i++) {
      this.segments[i] ??= new Segment();
      yield this.segmentOf(i).reserve(keys / SEGMENTS);
    }
  }

  /** Trades all keys with `other` at once. No watcher hears of it. */
  swap(other: KeyTable): void {
    [this.segments, other.segments] = [other.segments, this.segments];
    [this.seed, other.seed] = [other.seed, this.seed];
    [this.size, other.size] = [other.size, this.size];
    this.version++;
    other.version++;
  }

  keyAt(place: number): string {
    return this.segmentOf(place).keyAt(place >> SEGMENT_BITS);
  }

  delete(key: string): void {
    const place = this.find(key);
    if (place === undefined) return;
    this.remove(place);
    this.watcher?.replaced(key);
  }

  remove(place: number): void {
    this.segmentOf(place).remove(place >> SEGMENT_BITS);
    this.size--;
    this.version++;
  }

  /** Keys may come and go while this runs. One that is there throughout is given once. */
  *keys(): Generator<string> {
    for (const segment of this.segments) if (segment) yield* segment.keys();
  }

  /** Goes round the keys, of which there must be one. */
  next(): number {
    for (;;) {
      const bucket = this.segments[this.hand]?.next();
      if (bucket !== undefined) return (bucket << SEGMENT_BITS) | this.hand;
      this.hand = (this.hand + 1) % SEGMENTS;
    }
  }

  private segmentOf(place: number): Segment {
    return this.segments[place & (SEGMENTS - 1)] as Segment;
  }
}

function fractionOf(hash: number): number {
  return (hash >>> 0) * 2 ** -32;
}
