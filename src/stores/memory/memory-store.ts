// The store that keeps usage in this process, with one hash table for each limit. It is the default
// store. The disk store and the fleet's nodes also keep their usage in one.

import { Meter } from '../../algorithms/meter.ts';
import { type Clock, type ClockJump, wallClock } from '../../core/clock.ts';
import { Decision, decide, type Outcome } from '../../core/decision.ts';
import { hasSlots, type Limit, type Usage } from '../../core/limit.ts';
import { FOLLOWED_MAPS, ReplicatedMap } from '../../core/replicated-map.ts';
import { unref } from '../../core/sleep.ts';
import {
  type Account,
  type Charge,
  type KeyState,
  keyStateOf,
  type Store,
} from '../../core/store.ts';
import { StoreEvents } from '../../core/store-events.ts';
import type {
  ConsumesOne,
  Estimates,
  KeepsMaps,
  Monitored,
  StoreState,
  TakesClock,
} from '../../core/store-roles.ts';
import { LONGEST_KEPT_WHOLE } from '../short-key.ts';
import { isInDoubt, type Original, supersedes } from './clock-jumps.ts';
import type { Cursor } from './cursor.ts';
import { LimitTable } from './limit-table.ts';
import { type Reference, weakly } from './weak-reference.ts';

export interface MemoryStoreOptions {
  /** The most keys that each limit holds. Default: 1,000,000. */
  maxKeys?: number | undefined;
}

// A digest takes longer than the rest of a decision. Keys that are never saved or sent can do without it for longer.
const LONGEST_WHOLE_IN_MEMORY = 128;
const SWEEP_SLICE = 1024;
const SWEEP_INTERVAL_MS = 500;

/** Keeps usage in this process, and answers at once. */
export function memoryStore({ maxKeys }: MemoryStoreOptions = {}): Store<false> & TakesClock {
  return new MemoryStore(maxKeys, undefined, LONGEST_WHOLE_IN_MEMORY);
}

export class MemoryStore
  implements Store<false>, ConsumesOne, Estimates, KeepsMaps, Monitored, TakesClock
{
  readonly shared = false;
  readonly events: StoreEvents;
  private readonly tables = new Map<string, LimitTable>();
  readonly maxKeys: number;
  private readonly cursors: Cursor[] = [];
  /** The limit at each position of the last call, and its table. */
  private lastLimits: Limit[] = [];
  private lastTables: LimitTable[] = [];
  private readonly maps = new Map<string, ReplicatedMap>();
  clock: Clock = wallClock((jump) => {
    this.noteJump(jump);
    this.events.clockJumped(jump);
  });
  /** The last jump of the clock that may yet be undone. */
  private doubted: ClockJump | undefined;
  private sweeper: NodeJS.Timeout | undefined;

  constructor(
    maxKeys = 1_000_000,
    events = new StoreEvents(),
    private readonly longestWholeKey = LONGEST_KEPT_WHOLE,
  ) {
    if (!Number.isInteger(maxKeys) || maxKeys < 1) {
      throw new RangeError(`maxKeys must be a whole number of 1 or more, but is ${maxKeys}`);
    }
    this.maxKeys = maxKeys;
    this.events = events;
  }

  /** How many keys it holds, over all limits. */
  get size(): number {
    return [...this.tables.values()].reduce((keys, table) => keys + table.size, 0);
  }

  state(): StoreState {
    const keys = new Map<string, number>();
    for (const { firstLimit, size } of this.tables.values())
      keys.set(firstLimit.name, (keys.get(firstLimit.name) ?? 0) + size);
    return { degraded: false, fleetSize: 1, keys };
  }

  useClock(clock: Clock): void {
    this.clock = clock;
  }

  /** Tells it that the time is no longer what its usage was dated by. */
  noteJump(jump: ClockJump): void {
    if (supersedes(jump, this.doubted)) this.doubted = jump;
    for (const table of this.tables.values()) table.noteJump(jump);
  }

  /** Takes up a jump that an earlier run left in doubt, with the originals of each limit id. */
  resumeJump(jump: ClockJump, originals: ReadonlyMap<string, Map<string, Original>>): void {
    this.doubted = jump;
    for (const [id, table] of this.tables) table.followJumps()?.doubt(jump, originals.get(id));
  }

  consume(charges: readonly Charge[]): Decision {
    return this.decide(charges, true);
  }

  consumeOne(limit: Limit, key: string, cost: number): Decision {
    const table =
      limit === this.lastLimits[0] ? (this.lastTables[0] as LimitTable) : this.tableOf(limit);
    const cursor = table.hold(limit, key, this.clock);
    if (!cursor.fits(cost)) return new Decision(cursor.decline(cost), cursor.at, false);
    if (cost > 0) cursor.changed = true;
    return new Decision(cursor.admit(cost), cursor.at, false);
  }

  peek(charges: readonly Charge[]): Decision {
    return this.decide(charges, false);
  }

  inspect({ limit, key }: Account): KeyState {
    const decision = this.peek([{ limit, key, cost: 0 }]);
    return keyStateOf(decision, (this.cursors[0] as Cursor).debt());
  }

  estimate(charges: readonly Charge[]): Decision {
    return this.decide(charges, false, true);
  }

  replicatedMap(name: string): ReplicatedMap {
    const map =
      this.maps.get(name) ??
      new ReplicatedMap(
        () => this.clock(),
        () => this.jumpInDoubt(),
      );
    if (FOLLOWED_MAPS.includes(name)) this.maps.set(name, map);
    return map;
  }

  adjust(charges: readonly Charge[], chargedAt?: number): void {
    const now = this.clock();
    for (const { limit, key, cost } of charges) {
      const cursor = this.tableOf(limit).open(0, limit, key, now);
      cursor.adjust(cost, chargedAt);
      cursor.save();
    }
  }

  hold(slot: Charge): () => void {
    let { cost } = slot;
    return () => {
      this.adjust([{ ...slot, cost: -cost }]);
      cost = 0;
    };
  }

  reset(accounts: readonly Account[]): void {
    const now = this.clock();
    for (const { limit, key } of accounts) this.tables.get(limit.id)?.forget(key, limit, now);
  }

  close(): void {
    clearTimeout(this.sweeper);
    this.sweeper = undefined;
  }

  /** A key's usage as of now, if any is stored or it may have been evicted. It is good only until the next call. */
  usageOf({ limit, key }: Account): Meter | undefined {
    const cursor = this.tableOf(limit).open(0, limit, key, this.clock());
    return cursor.isStored || cursor.isEstimated ? cursor : undefined;
  }

  /** A key's usage as it was stored, under the numbers that it had then. */
  storedUsage(limitId: string, key: string): Meter | undefined {
    const table = this.tables.get(limitId);
    const meter = table && new Meter(table.firstLimit);
    return meter && table.read(key, meter) ? meter : undefined;
  }

  /** The limit id and the short key of all that is stored. It may be changed while this runs. */
  *entries(isChosen = (_: Limit): boolean => true): Generator<[limitId: string, key: string]> {
    for (const [id, table] of [...this.tables])
      if (isChosen(table.firstLimit)) for (const key of table.keys()) yield [id, key];
  }

  /** Replaces a key's usage with what is known of it elsewhere. */
  put(key: string, usage: Usage): void {
    this.tableOf(usage.limit).put(key, usage);
  }

  /** `refusedElsewhere` is for part of a request, which a limit in another place has refused. */
  decide(charges: readonly Charge[], spend: boolean, refusedElsewhere = false): Decision {
    const now = this.clock();
    const { cursors } = this;
    let fits = !refusedElsewhere;
    for (let i = 0; i < charges.length; i++) {
      const { limit, key, cost } = charges[i] as Charge;
      const cursor = this.tableOf(limit, i).open(i, limit, key, now);
      if (cursors[i] !== cursor) cursors[i] = cursor;
      fits &&= limit.shadow || cursor.fits(cost);
    }
    const outcomes = new Array<Outcome>(charges.length);
    for (let i = 0; i < charges.length; i++) {
      const { limit, cost } = charges[i] as Charge;
      const cursor = cursors[i] as Cursor;
      const isSure = fits && spend && !limit.shadow;
      const outcome = isSure ? cursor.admit(cost) : cursor.decide(cost, fits, spend);
      outcomes[i] = cursor.isEstimated ? { ...outcome, pooled: true } : outcome;
      if (cost > 0 && (limit.countsRefused || (fits && outcome.allowed))) cursor.changed = true;
      if (spend) cursor.saveChanges();
    }
    return decide(outcomes, now, false);
  }

  /** For a caller that sets watchers on it. A watched table stays even when it is empty. */
  tableToWatch(limit: Limit): LimitTable {
    return this.tableOf(limit);
  }

  jumpInDoubt(): ClockJump | undefined {
    const now = this.clock();
    return isInDoubt(this.doubted, now) ? this.doubted : undefined;
  }

  private tableOf(limit: Limit, position = 0): LimitTable {
    if (this.lastLimits[position] !== limit) {
      this.lastLimits[position] = limit;
      this.lastTables[position] = this.tables.get(limit.id) ?? this.addTable(limit);
    }
    return this.lastTables[position] as LimitTable;
  }

  private addTable(limit: Limit): LimitTable {
    // The requests in flight bound the keys that hold slots, and none of those may be forgotten.
    const maxKeys = hasSlots(limit) ? Number.POSITIVE_INFINITY : this.maxKeys;
    const table = new LimitTable(limit, maxKeys, this.events, this.longestWholeKey);
    this.tables.set(limit.id, table);
    // Should the clock be put forward again, what is spent from now on must move with it.
    if (this.doubted && this.doubted.to < this.doubted.from) table.noteJump(this.doubted);
    this.sweeper ??= MemoryStore.sweepLater(weakly(this), SWEEP_INTERVAL_MS);
    return table;
  }

  /**
   * The timer keeps neither the process nor an abandoned store alive. It stays with the
   * `setTimeout` that it began on, or a test's fake timers would take it over and end it.
   */
  private static sweepLater(
    reference: Reference<MemoryStore>,
    delayMs: number,
    schedule = setTimeout,
  ): NodeJS.Timeout {
    return unref(schedule(() => reference.deref()?.sweep(reference, schedule), delayMs));
  }

  /** Sweeps one slice. Tables take turns, and the next slice comes sooner while many keys go. */
  private sweep(reference: Reference<MemoryStore>, schedule: typeof setTimeout): void {
    const now = this.clock();
    let budget = SWEEP_SLICE;
    let dropped = 0;
    for (const [id, table] of [...this.tables]) {
      if (budget <= 0) break;
      const count = Math.min(budget, table.size);
      dropped += table.sweep(count, now);
      budget -= count;
      this.tables.delete(id);
      if (table.size > 0 || !table.evicted.isEmpty || table.entries.watcher)
        this.tables.set(id, table);
    }
    this.cursors.length = 0;
    [this.lastLimits, this.lastTables] = [[], []];
    const delayMs = dropped > SWEEP_SLICE / 10 ? 1 : SWEEP_INTERVAL_MS;
    this.sweeper =
      this.tables.size > 0 ? MemoryStore.sweepLater(reference, delayMs, schedule) : undefined;
  }
}
