import { Meter } from '../../algorithms/meter.ts';
import { SECOND } from '../../core/clock.ts';
import type { Limit } from '../../core/limit.ts';
import { Page } from './page.ts';
import { Slots } from './slots.ts';

// A busy key under a generous limit is fresh most of the time, and not worth dropping.
const SWEEP_GRACE = SECOND;
const SWEPT_PER_NEW_KEY = 2;
const EVICTION_SAMPLE = 16;
const EVICTION_SEARCH = 128;
const MOST_EVICTABLE_SHARE = 0.5;

/** A meter loaded with one key's usage, and where to put it back. */
export class Cursor extends Meter {
  key = '';
  slot: number | undefined = undefined;
  /** The table's count of removals when `slot` was found. A removal moves slots. */
  removals = 0;
  /** Whether the table was full, so that this is the bucket that new keys share. */
  overflowed = false;
  /** Whether to save it even if nothing is charged. */
  changed = false;
  readonly table: Table;

  constructor(table: Table, limit: Limit) {
    super(limit);
    this.table = table;
  }
}

/** The keys of one limit: at most `maxKeys`, and an overflow bucket. */
export class Table {
  readonly #slots = new Slots();
  readonly #cursors: Cursor[] = [];
  readonly #scratch: Meter;
  readonly #maxKeys: number;
  #overflow: Page | undefined;
  #hand = 0;
  #removals = 0;

  constructor(limit: Limit, maxKeys: number) {
    this.#scratch = new Meter(limit);
    this.#maxKeys = maxKeys;
  }

  get size(): number {
    return this.#slots.size;
  }

  /** Loads a key's usage as of `now`. Each position in a call has a cursor, which it reuses. */
  open(position: number, limit: Limit, key: string, now: number): Cursor {
    this.#cursors[position] ??= new Cursor(this, limit);
    const cursor = this.#cursors[position];
    cursor.key = key;
    cursor.slot = this.#slots.find(key);
    cursor.removals = this.#removals;
    if (cursor.slot === undefined) {
      this.#openNew(cursor, limit, now);
    } else {
      this.#slots.read(cursor.slot, cursor);
      cursor.changed = cursor.catchUp(limit, now);
    }
    return cursor;
  }

  save(cursor: Cursor): void {
    const { slot, removals } = cursor;
    if (slot !== undefined && removals === this.#removals) this.#slots.write(slot, cursor);
    else this.#saveByKey(cursor);
  }

  forget(key: string): void {
    const slot = this.#slots.find(key);
    if (slot !== undefined) this.#remove(slot);
  }

  /** Looks at the next `count` keys, drops those that are as good as new, and says how many. */
  sweep(count: number, now: number): number {
    const before = this.size;
    for (let left = Math.min(count, before); left > 0; left--) {
      const slot = this.#nextSlot();
      this.#slots.read(slot, this.#scratch);
      if (this.#scratch.expiresAt() <= now - SWEEP_GRACE) this.#remove(slot);
    }
    return before - this.size;
  }

  #openNew(cursor: Cursor, limit: Limit, now: number): void {
    // New keys pay for sweeping, so it keeps up even when timers get no turn.
    this.sweep(SWEPT_PER_NEW_KEY, now);
    cursor.overflowed = false;
    while (this.size >= this.#maxKeys && !cursor.overflowed) cursor.overflowed = !this.#evict(now);
    if (cursor.overflowed && this.#overflow) {
      this.#overflow.read(0, cursor);
      cursor.changed = cursor.catchUp(limit, now);
    } else {
      cursor.start(limit, now);
      cursor.changed = limit.startsEmpty;
    }
  }

  #saveByKey(cursor: Cursor): void {
    if (cursor.slot === undefined && cursor.overflowed) {
      this.#overflow ??= new Page();
      this.#overflow.write(0, cursor);
      return;
    }
    const slot = this.#slots.find(cursor.key);
    if (slot === undefined) this.#slots.add(cursor.key, cursor);
    else this.#slots.write(slot, cursor);
  }

  /** Drops the least used key of a sample, unless it has used more than half of its capacity. */
  #evict(now: number): boolean {
    let victim = 0;
    let least = Number.POSITIVE_INFINITY;
    for (let seen = 0; seen < Math.min(this.size, EVICTION_SEARCH); seen++) {
      if (least === 0 || (seen >= EVICTION_SAMPLE && least <= MOST_EVICTABLE_SHARE)) break;
      const slot = this.#nextSlot();
      const share = this.#usedShare(slot, now);
      if (share < least) [victim, least] = [slot, share];
    }
    // With the newest key in the running, a flood evicts its own keys before any that has used more.
    const newestShare = this.#usedShare(this.size - 1, now);
    if (newestShare < least) [victim, least] = [this.size - 1, newestShare];
    if (least > MOST_EVICTABLE_SHARE) return false;
    this.#remove(victim);
    return true;
  }

  #usedShare(slot: number, now: number): number {
    const meter = this.#scratch;
    this.#slots.read(slot, meter);
    if (meter.expiresAt() <= now) return 0;
    meter.catchUp(meter.limit, now);
    return 1 - meter.available() / meter.limit.capacity;
  }

  /** Walks downwards, so that the slot moved into a gap is one that it has already seen. */
  #nextSlot(): number {
    this.#hand = this.#hand > 0 && this.#hand <= this.size ? this.#hand - 1 : this.size - 1;
    return this.#hand;
  }

  #remove(slot: number): void {
    this.#slots.remove(slot, this.#scratch);
    this.#removals++;
  }
}
