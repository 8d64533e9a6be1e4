// One limit's keys in a memory store. It caps their number, and sweeps away those that have expired.

import { Meter } from '../../algorithms/meter.ts';
import { type Clock, SECOND } from '../../core/clock.ts';
import type { Outcome } from '../../core/decision.ts';
import type { Limit, Usage } from '../../core/limit.ts';
import type { StoreListener } from '../../core/store-events.ts';
import { shortKey } from '../short-key.ts';
import { KeyTable } from './key-table.ts';

// A busy key under a generous limit is fresh most of the time, and not worth dropping.
const SWEEP_GRACE = SECOND;
const SWEPT_PER_NEW_KEY = 2;
const EVICTION_SAMPLE = 16;
const EVICTION_SEARCH = 128;
const MOST_EVICTABLE_SHARE = 0.5;

/** A meter loaded with one key's usage, which knows where to put it back. */
export class Cursor extends Meter {
  key = '';
  /** Whether it differs from what is stored by more than the passing of time. */
  changed = false;
  /** The key that makes way for this one, if it is ever saved. */
  victim: string | undefined = undefined;
  /** Whether it is the bucket that new keys share in a full table. */
  isPooled = false;
  private entries: KeyTable | undefined = undefined;
  private place: number | undefined = undefined;
  private version = 0;

  get isStored(): boolean {
    return this.place !== undefined;
  }

  /** Loads a key's usage as of `now`, and tells whether any was stored. */
  load(entries: KeyTable, limit: Limit, key: string, now: number): boolean {
    this.key = key;
    this.victim = undefined;
    this.isPooled = false;
    this.entries = entries;
    this.version = entries.version;
    this.place = entries.find(key);
    if (this.place === undefined) {
      this.start(limit, now);
      this.changed = limit.startsEmpty;
      return false;
    }
    entries.read(this.place, this);
    this.changed = this.catchUp(limit, now);
    return true;
  }

  override decline(cost: number): Outcome {
    const outcome = super.decline(cost);
    return this.isPooled ? { ...outcome, pooled: true } : outcome;
  }

  override adjust(amount: number, chargedAt: number | undefined): void {
    if (amount < 0 && this.log)
      this.entries?.watcher?.refunding(this.key, this.log, -amount, chargedAt ?? this.at);
    super.adjust(amount, chargedAt);
  }

  saveChanges(): void {
    if (!this.changed) return;
    const entries = this.entries as KeyTable;
    const place = this.version === entries.version ? this.place : entries.find(this.key);
    if (place === undefined) entries.add(this.key, this, this.victim);
    else entries.write(place, this);
  }
}

/** The keys of one limit: at most `maxKeys`, and a bucket that new keys share when none can go. */
export class LimitTable {
  /** Later ones have the same name and algorithm, and perhaps other numbers. */
  readonly firstLimit: Limit;
  readonly entries: KeyTable;
  readonly overflow = new KeyTable();
  private readonly cursors: Cursor[] = [];
  private readonly scratch: Meter;
  private held: Cursor | undefined = undefined;
  private newestKey = '';
  private victim: string | undefined = undefined;

  constructor(
    limit: Limit,
    private readonly maxKeys: number,
    private readonly listener: StoreListener,
  ) {
    this.firstLimit = limit;
    this.entries = new KeyTable(() => listener.counted('evicted', limit, 1));
    this.scratch = new Meter(limit);
  }

  get size(): number {
    this.release();
    return this.entries.size;
  }

  /** Loads a key's usage as of `now`. Each position in a call has a cursor, which it reuses. */
  open(position: number, limit: Limit, wholeKey: string, now: number): Cursor {
    const key = shortKey(wholeKey);
    this.release();
    this.cursors[position] ??= new Cursor(limit);
    const cursor = this.cursors[position];
    if (cursor.load(this.entries, limit, key, now)) return cursor;
    if (this.hasRoomFor(key, now)) {
      cursor.victim = this.victim;
    } else {
      cursor.load(this.overflow, limit, '', now);
      cursor.isPooled = true;
      this.listener.counted('overflowed', limit, 1);
    }
    return cursor;
  }

  /** Like `open`, but the key stays loaded, and is saved when the table is next needed. No watcher hears until then. */
  hold(limit: Limit, key: string, clock: Clock): Cursor {
    const now = clock();
    const { held } = this;
    if (held === undefined || held.key !== key) {
      this.held = this.open(0, limit, key, now);
      return this.held;
    }
    if (held.catchUp(limit, now)) held.changed = true;
    return held;
  }

  put(wholeKey: string, usage: Usage): void {
    const key = shortKey(wholeKey);
    this.release();
    const place = this.entries.find(key);
    if (place !== undefined) this.entries.write(place, usage);
    else if (this.hasRoomFor(key, usage.at)) this.entries.add(key, usage, this.victim);
  }

  forget(key: string): void {
    this.release();
    this.entries.delete(shortKey(key));
  }

  /** Loads a key's usage as it was stored, without bringing it up to the present. */
  read(key: string, usage: Usage): boolean {
    this.release();
    const place = this.entries.find(shortKey(key));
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
    for (let left = Math.min(count, before); left > 0; left--) {
      const place = this.entries.next();
      this.entries.read(place, this.scratch);
      if (this.scratch.expiresAt() <= now - SWEEP_GRACE) this.entries.remove(place);
    }
    return before - this.entries.size;
  }

  private release(): void {
    this.held?.saveChanges();
    this.held = undefined;
  }

  /** Whether a new key can be kept, if need be in place of `this.victim`. */
  private hasRoomFor(key: string, now: number): boolean {
    // New keys pay for sweeping, so it keeps up even when timers get no turn.
    this.sweep(SWEPT_PER_NEW_KEY, now);
    // Two new keys of one request may have replaced the same one.
    const surplus = this.entries.size > this.maxKeys ? this.leastUsed(now) : undefined;
    if (surplus !== undefined) this.entries.evict(surplus);
    const full = this.entries.size >= this.maxKeys;
    this.victim = full ? this.leastUsed(now) : undefined;
    if (full && this.victim === undefined) return false;
    this.newestKey = key;
    return true;
  }

  /** The least used key of a sample, unless it has used more than half of its capacity. */
  private leastUsed(now: number): string | undefined {
    let victim: number | undefined;
    let least = Number.POSITIVE_INFINITY;
    for (let seen = 0; seen < Math.min(this.entries.size, EVICTION_SEARCH); seen++) {
      if (least === 0 || (seen >= EVICTION_SAMPLE && least <= MOST_EVICTABLE_SHARE)) break;
      const place = this.entries.next();
      const share = this.usedShare(place, now);
      if (share < least) [victim, least] = [place, share];
    }
    // With the newest key in the running, a flood evicts its own keys before any that used more.
    const newest = this.entries.find(this.newestKey);
    const newestShare = newest === undefined ? least : this.usedShare(newest, now);
    if (newestShare < least) [victim, least] = [newest, newestShare];
    return least <= MOST_EVICTABLE_SHARE ? this.entries.keyAt(victim as number) : undefined;
  }

  private usedShare(place: number, now: number): number {
    const meter = this.scratch;
    this.entries.read(place, meter);
    if (meter.expiresAt() <= now) return 0;
    meter.catchUp(meter.limit, now);
    return 1 - meter.available() / meter.limit.capacity;
  }
}
