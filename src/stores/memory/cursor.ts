// The meter through which a memory store reads one key's usage, decides on it and writes it back.

import { Meter } from '../../algorithms/meter.ts';
import type { Outcome } from '../../core/decision.ts';
import type { Limit, Usage } from '../../core/limit.ts';
import type { StoreListener } from '../../core/store-events.ts';
import type { ClockJumps } from './clock-jumps.ts';
import type { EvictedUsage } from './evicted-usage.ts';
import type { KeyTable } from './key-table.ts';

// An estimate may be other keys' usage, so it is no ground for sending a caller away for long.
const LONGEST_ESTIMATED_WAIT_MS = 5000;

/** What a cursor needs of its limit's table. */
export interface CursorTable {
  readonly firstLimit: Limit;
  readonly entries: KeyTable;
  readonly evicted: EvictedUsage;
  readonly jumps: ClockJumps | undefined;
  readonly listener: StoreListener;
  hasDecided: boolean;
  add(key: string, usage: Usage): void;
}

export class Cursor extends Meter {
  key = '';
  /** Whether it differs from what is stored by more than the passing of time. */
  changed = false;
  /** Whether the key is not stored, and starts from the most that it can have used if it was evicted. */
  isEstimated = false;
  private place: number | undefined = undefined;
  private version = 0;

  constructor(private readonly table: CursorTable) {
    super(table.firstLimit);
  }

  get isStored(): boolean {
    return this.place !== undefined;
  }

  /** Loads a key's usage as of `now`. */
  load(limit: Limit, key: string, now: number): void {
    const { entries, evicted, jumps } = this.table;
    this.key = key;
    this.version = entries.version;
    this.place = entries.find(key);
    if (this.place === undefined) {
      this.start(limit, now);
      this.isEstimated = evicted.layers.length > 0 && evicted.recall(key, this);
      this.changed = limit.startsEmpty;
      jumps?.beforeUse(key, this, now);
      return;
    }
    entries.read(this.place, this);
    this.isEstimated = false;
    jumps?.beforeUse(key, this, now);
    this.changed = this.catchUp(limit, now);
  }

  override decline(cost: number): Outcome {
    const outcome = super.decline(cost);
    if (!this.isEstimated || outcome.allowed || !Number.isFinite(outcome.retryAfterMs))
      return outcome;
    this.table.listener.counted('overflowed', this.limit, 1);
    const retryAfterMs = Math.min(outcome.retryAfterMs, LONGEST_ESTIMATED_WAIT_MS);
    return { ...outcome, retryAfterMs, resetMs: retryAfterMs, pooled: true };
  }

  override adjust(amount: number, chargedAt: number | undefined): void {
    if (amount < 0 && this.log)
      this.table.entries.watcher?.refunding(this.key, this.log, -amount, chargedAt ?? this.at);
    super.adjust(amount, chargedAt);
  }

  /** Saves what a decision has changed, if anything. */
  saveChanges(): void {
    if (!this.changed) return;
    this.table.hasDecided = true;
    this.save();
  }

  save(): void {
    const { table } = this;
    const { entries } = table;
    const place = this.version === entries.version ? this.place : entries.find(this.key);
    if (place === undefined) table.add(this.key, this);
    else entries.write(place, this);
  }
}
