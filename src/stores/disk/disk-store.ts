// The store of a single server. It decides in memory, and saves the usage of slow limits in a folder
// so that a restart forgets no quota. Declare the limits, and then wait for `ready`. The folder is left
// alone until there is something worth keeping.

import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { type Clock, MILLISECOND } from '../../core/clock.ts';
import type { Decision } from '../../core/decision.ts';
import type { Limit, Usage } from '../../core/limit.ts';
import { OneAtATime } from '../../core/one-at-a-time.ts';
import { DiskUnavailableError, type ReplicatedMap } from '../../core/replicated-map.ts';
import type { Account, Charge, KeyState, Store } from '../../core/store.ts';
import type { StoreEvents } from '../../core/store-events.ts';
import type {
  Estimates,
  KeepsMaps,
  Monitored,
  SavesToDisk,
  StoreState,
  TakesClock,
  TracksLimits,
} from '../../core/store-roles.ts';
import { MemoryStore } from '../memory/memory-store.ts';
import type { Database } from './database.ts';
import { KeptTable } from './kept-table.ts';
import { DATABASE_FILE } from './key-values.ts';
import type { Disk } from './map-file.ts';
import type { Records } from './records.ts';
import { type SaveListener, Saver } from './saver.ts';
import { StateError, withoutLmdb } from './state-error.ts';
import { isWorthKeeping } from './stored-limit.ts';

export interface DiskListener extends SaveListener {
  opened(found: { keys: number; clockBehindMs: number }): void;
}

export class DiskStore
  implements Store, Disk, Estimates, KeepsMaps, Monitored, SavesToDisk, TakesClock, TracksLimits
{
  readonly shared = false;
  readonly events: StoreEvents;
  private readonly memory: MemoryStore;
  private readonly declarations = new Set<{ readonly limits: readonly Limit[] }>();
  private readonly tablesById = new Map<string, KeptTable>();
  private readonly tables: KeptTable[] = [];
  private opened: { database: Database; saver: Saver } | undefined;
  private readonly writes = new OneAtATime();
  private isClosed = false;

  constructor(
    private readonly folder: string,
    maxKeys: number | undefined,
    private readonly listener: DiskListener,
  ) {
    this.memory = new MemoryStore(maxKeys);
    this.events = this.memory.events;
  }

  consume(charges: readonly Charge[]): Decision {
    return this.memory.consume(charges);
  }

  peek(charges: readonly Charge[]): Decision {
    return this.memory.peek(charges);
  }

  inspect(account: Account): KeyState {
    return this.memory.inspect(account);
  }

  estimate(charges: readonly Charge[]): Decision {
    return this.memory.estimate(charges);
  }

  replicatedMap(name: string): ReplicatedMap {
    return this.memory.replicatedMap(name);
  }

  hold(place: Charge): () => void {
    return this.memory.hold(place);
  }

  adjust(charges: readonly Charge[], chargedAt?: number): void {
    this.memory.adjust(charges, chargedAt);
  }

  reset(accounts: readonly Account[]): void {
    this.memory.reset(accounts);
  }

  state(): StoreState {
    return this.memory.state();
  }

  useClock(clock: Clock): void {
    this.memory.useClock(clock);
  }

  declare(limits: readonly Limit[]): () => void {
    if (this.isClosed) throw new Error('the store is closed');
    const declaration = { limits };
    this.declarations.add(declaration);
    return () => {
      this.declarations.delete(declaration);
      if (this.opened) this.keepDeclared();
    };
  }

  /** Resolves when the declared limits have their usage back, and are being kept. */
  ready(): Promise<void> {
    return this.writes.run(async () => {
      if (!this.opened && !this.isClosed && this.declared().some(isWorthKeeping)) await this.open();
      if (this.opened) this.keepDeclared();
    });
  }

  /** Every key that has usage, in its short form. */
  *usages(): Generator<[key: string, usage: Usage]> {
    for (const [id, key] of this.memory.entries()) {
      const usage = this.memory.storedUsage(id, key);
      if (usage) yield [key, usage];
    }
  }

  async existing(): Promise<Records | undefined> {
    return this.opened || existsSync(join(this.folder, DATABASE_FILE)) ? this.made() : undefined;
  }

  async made(): Promise<Records> {
    if (!this.opened) {
      await this.writes.run(async () => {
        if (!this.opened && !this.isClosed) await this.open();
      });
    }
    if (!this.opened) throw new Error('the store is closed');
    return this.opened.database.records;
  }

  async save(): Promise<void> {
    await this.opened?.saver.saveNow().catch(({ message }: Error) => {
      throw new DiskUnavailableError(message);
    });
    await this.replicatedMap('bans').copy?.save();
  }

  close(): Promise<void> {
    this.isClosed = true;
    return this.writes.run(async () => {
      const { opened } = this;
      this.opened = undefined;
      this.memory.close();
      try {
        await opened?.saver.close();
      } catch (error) {
        const { message } = error as Error;
        throw new StateError(`the latest usage could not be saved in ${this.folder} (${message})`);
      } finally {
        await opened?.database.close();
      }
    });
  }

  private async open(): Promise<void> {
    // Only a process with something to keep pays for loading LMDB.
    const { load } = await import('./load.ts').catch(withoutLmdb(this.folder));
    const clock = (): number => this.memory.clock();
    const { database, journal, tables, jump, earlierJump } = await load(
      this.folder,
      this.declared(),
      clock,
    );
    const keys = tables.reduce((count, { entries }) => count + entries.size, 0);
    this.keepDeclared();
    for (const table of tables) {
      this.keep(table.limit);
      await table.moveTo(this.memory.tableToWatch(table.limit));
    }
    const originals = new Map(tables.map((table) => [table.limit.id, table.originals]));
    if (earlierJump) this.memory.resumeJump(earlierJump, originals);
    // Even with no jump, usage may be dated by a clock that was ahead during an earlier run.
    this.memory.noteJump(jump);

    // Only now, since a rewrite drops from the disk whatever is not in memory.
    const listener = { ...this.listener, tryFailed: () => this.events.saveFailed() };
    const saver = new Saver(journal, this.tables, this.memory, listener);
    this.opened = { database, saver };
    if (journal.isOvergrown) saver.rewriteAll();
    await saver.saveNow().catch(() => {});
    const clockBehindMs = Math.max(0, Math.ceil((jump.from - jump.to) / MILLISECOND));
    this.listener.opened({ keys, clockBehindMs });
  }

  /** Plans share a bucket, so one slow plan is a reason to keep its usage under all of them. */
  private keepDeclared(): void {
    const slow = this.declared().filter(isWorthKeeping);
    const wanted = new Set(slow.map((limit) => this.keep(limit)));
    for (const table of this.tables) {
      if (wanted.has(table) && !table.isWanted && table.entries.size > 0)
        table.changes.isPartial = true;
      table.isWanted = wanted.has(table);
    }
  }

  private keep(limit: Limit): KeptTable {
    let table = this.tablesById.get(limit.id);
    if (table === undefined) {
      table = new KeptTable(limit, this.memory.tableToWatch(limit));
      this.tablesById.set(limit.id, table);
      this.tables.push(table);
    }
    return table;
  }

  private declared(): Limit[] {
    return [...this.declarations].flatMap(({ limits }) => limits);
  }
}
