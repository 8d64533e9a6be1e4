// One limit's keys in a memory store. It caps their number, and sweeps away those that have expired.

import { Meter } from '../../algorithms/meter.ts';
import { type Clock, type ClockJump, SECOND } from '../../core/clock.ts';
import { hasSlots, type Limit, type Usage } from '../../core/limit.ts';
import type { StoreListener } from '../../core/store-events.ts';
import { copyOf } from '../../core/text.ts';
import { isLong, shortKey } from '../short-key.ts';
import { ClockJumps } from './clock-jumps.ts';
import { Cursor } from './cursor.ts';
import { EvictedUsage } from './evicted-usage.ts';
import { KeyTable } from './key-table.ts';

// A busy key under a generous limit is fresh most of the time, and not worth dropping.
const SWEEP_GRACE = SECOND;
const SWEPT_PER_NEW_KEY = 2;
const EVICTION_SAMPLE = 8;

/** The keys of one limit: at most `maxKeys`, and an upper bound on the usage of those that had to go. */
export class LimitTable {
  /** Later ones have the same name and algorithm, and perhaps other numbers. */
  readonly firstLimit: Limit;
  readonly entries = new KeyTable();
  readonly evicted: EvictedUsage;
  /** Set once the clock has jumped. */
  jumps: ClockJumps | undefined = undefined;
  hasDecided = false;
  private hasCopies = false;
  private readonly cursors: Cursor[] = [];
  private readonly scratch: Meter;
  private held: Cursor | undefined = undefined;
  private newestKey = '';

  constructor(
    limit: Limit,
    private readonly maxKeys: number,
    readonly listener: StoreListener,
    private readonly longestWholeKey: number,
  ) {
    this.firstLimit = limit;
    this.evicted = new EvictedUsage(maxKeys);
    this.scratch = new Meter(limit);
  }

  get size(): number {
    this.release();
    return this.entries.size;
  }

  /** Loads a key's usage as of `now`. Each position in a call has a cursor, which it reuses. */
  open(position: number, limit: Limit, wholeKey: string, now: number): Cursor {
    const key = shortKey(wholeKey, this.longestWholeKey);
    this.release();
    this.cursors[position] ??= new Cursor(this);
    const cursor = this.cursors[position];
    cursor.load(limit, key, now);
    return cursor;
  }

  /** Like `open`, but the key stays loaded, and is saved when the table is next needed. No watcher hears until then. */
  hold(limit: Limit, key: string, clock: Clock): Cursor {
    const now = clock();
    const { held } = this;
    if (held === undefined || held.key !== key || held.isEstimated) {
      this.held = this.open(0, limit, key, now);
      return this.held;
    }
    if (held.catchUp(limit, now)) held.changed = true;
    return held;
  }

  put(wholeKey: string, usage: Usage): void {
    const key = shortKey(wholeKey, this.longestWholeKey);
    this.release();
    this.hasCopies = true;
    const place = this.entries.find(key);
    if (place === undefined) this.add(key, usage);
    else this.entries.write(place, usage);
  }

  /** Stores a key that is not in the table, if need be in place of another. */
  add(key: string, usage: Usage): void {
    // New keys pay for sweeping, so it keeps up even when timers get no turn.
    this.dropFresh(SWEPT_PER_NEW_KEY, usage.at);
    // A state folder may have brought more keys than `maxKeys` now allows.
    if (this.entries.size > this.maxKeys) this.evictOne(usage.at);
    if (this.entries.size >= this.maxKeys) this.evictOne(usage.at);
    this.newestKey = isLong(key) ? copyOf(key) : key;
    this.entries.add(this.newestKey, usage);
  }

  forget(wholeKey: string, limit: Limit, now: number): void {
    const key = shortKey(wholeKey, this.longestWholeKey);
    this.release();
    this.entries.delete(key);
    this.jumps?.forget(key);
    if (this.estimatedUse(key, now) === 0) return;
    // Only an entry of its own keeps the key from being taken for an evicted one.
    const fresh = new Meter(limit);
    fresh.start(limit, now);
    this.add(key, fresh);
  }

  /** Loads a key's usage as it was stored, without bringing it up to the present. */
  read(key: string, usage: Usage): boolean {
    this.release();
    const place = this.entries.find(shortKey(key, this.longestWholeKey));
    if (place !== undefined) this.entries.read(place, usage);
    return place !== undefined;
  }

  keys(): Generator<string> {
    this.release();
    return this.entries.keys();
  }

  /** Looks at the next `count` keys, drops those that are as good as new, and says how many. */
  sweep(count: number, now: number): number {
    const before = this.size;
    this.jumps?.expire(now);
    this.evicted.dropExpired(now);
    this.dropFresh(count, now);
    return before - this.entries.size;
  }

  noteJump(jump: ClockJump): void {
    this.followJumps()?.note(jump);
  }

  followJumps(): ClockJumps | undefined {
    // Slots come back when their requests end, whatever the time.
    if (hasSlots(this.firstLimit)) return undefined;
    this.release();
    this.jumps ??= new ClockJumps(
      this.entries,
      this.evicted,
      new Meter(this.firstLimit),
      this.maxKeys,
    );
    return this.jumps;
  }

  private release(): void {
    this.held?.saveChanges();
    this.held = undefined;
  }

  private dropFresh(count: number, now: number): void {
    const { entries, scratch } = this;
    for (let left = Math.min(count, entries.size); left > 0; left--) {
      const place = entries.next();
      entries.read(place, scratch);
      if (this.jumps?.spares(place, scratch, now) || scratch.expiresAt() > now - SWEEP_GRACE)
        continue;
      if (this.estimatedUse(entries.keyAt(place), now) === 0) entries.remove(place);
    }
  }

  private evictOne(now: number): void {
    const place = this.leastUsed(now);
    const key = this.entries.keyAt(place);
    if (this.usedAt(place, now) > 0) {
      // A table that only copies usage from Redis loses none, and must not pass estimates for copies.
      if (this.hasDecided || !this.hasCopies) this.evicted.remember(key, this.scratch);
      this.listener.counted('evicted', this.scratch.limit, 1);
    }
    this.entries.delete(key);
  }

  /** The less an evicted key has used, the less a new key can be wrongly charged for it. */
  private leastUsed(now: number): number {
    const { entries } = this;
    let victim = 0;
    let least = Number.POSITIVE_INFINITY;
    for (let seen = 0; seen < EVICTION_SAMPLE && least > 0; seen++) {
      const place = entries.next();
      const cost = this.costOfEvicting(place, now, least);
      if (cost < least) [victim, least] = [place, cost];
    }
    // With the newest key in the running, a flood evicts its own keys before any that used more.
    const newest = entries.find(this.newestKey);
    return newest !== undefined && this.costOfEvicting(newest, now, least) < least
      ? newest
      : victim;
  }

  /** The usage that the key would come back with. It is not worked out beyond `ceiling`. */
  private costOfEvicting(place: number, now: number, ceiling: number): number {
    const used = this.usedAt(place, now);
    if (used >= ceiling) return used;
    const estimate = this.estimatedUse(this.entries.keyAt(place), now);
    // Of two that would come back alike, one that would lose by it goes last, as after a reset.
    return estimate > used ? estimate + 0.5 : used;
  }

  /** Leaves the key's usage as of `now` in `this.scratch`. */
  private usedAt(place: number, now: number): number {
    const meter = this.scratch;
    this.entries.read(place, meter);
    this.jumps?.dated(meter, now);
    if (meter.expiresAt() <= now) return 0;
    meter.catchUp(meter.limit, now);
    return meter.limit.capacity - meter.available();
  }

  /** What the key would start with if it were not stored. */
  private estimatedUse(key: string, now: number): number {
    if (this.evicted.layers.length === 0) return 0;
    const meter = this.scratch;
    meter.start(this.firstLimit, now);
    return this.evicted.recall(key, meter) ? meter.limit.capacity - meter.available() : 0;
  }
}
