import { type Clock, type ClockJump, MILLISECOND } from './clock.ts';
import type { CustomerEvent } from './customer-event.ts';
import { OneAtATime } from './one-at-a-time.ts';
import { forEachPaced } from './pace.ts';
import { sleep } from './sleep.ts';
import { SplitMap } from './split-map.ts';

/** Every node hears of changes to these at once. It reads any other map when it wants to. */
export const FOLLOWED_MAPS: readonly string[] = ['bans', 'caller-bans'];

/** One record of a map. Of two with the same id, the higher version stands on every node. */
export interface Entry {
  /** Neither this nor the text has a control character. */
  readonly id: string;
  /** When it was written, in epoch microseconds, or else just after the one that it replaces. */
  readonly version: number;
  /** In epoch milliseconds. 0 is for ever. */
  readonly keepUntil: number;
  /** Empty for one that was removed, which must be kept so that no old copy brings it back. */
  readonly text: string;
}

/** One change in the audit log. */
export interface AuditLine {
  /** In epoch milliseconds. */
  readonly at: number;
  /** The name of the token that was used. */
  readonly by: string | undefined;
  readonly peer: string | undefined;
  readonly action: string;
  readonly details: object;
}

/** What the database stores with a change, in the same transaction. */
export interface Notes {
  audit?: AuditLine | undefined;
  events?: readonly CustomerEvent[] | undefined;
}

/** Where the nodes of a fleet share a map: Redis, or the database. */
export interface Remote {
  /** Set until the first reading is over, or has been given up on. */
  readonly loading?: Promise<void> | undefined;
  /** Has the next `catchUp` wait for this, and then compare everything. */
  compareAfter?(restoring: Promise<unknown>): void;
  /** Merges what other nodes have written up to now. Rejects if the server is away. */
  catchUp(): Promise<void>;
  /** Stores all or none, and none if an entry among `seen` has a later version than is given. Only the database keeps `notes`. */
  writeIf(
    entries: readonly Entry[],
    seen: ReadonlyMap<string, number>,
    notes?: Notes,
  ): Promise<boolean>;
  /** Reads the writes after a position in Redis's list of them, and merges none. */
  pageAfter?(position: number): Promise<RemotePage>;
  /** Keeps trying until it is stored. Resolves after the first try. */
  pass?(entry: Entry): Promise<void>;
}

export interface RemotePage {
  /** Names one life of the stored map, in which positions only rise. It is empty while there is none. */
  readonly epoch: string;
  readonly entries: readonly Entry[];
  readonly upTo: number;
  readonly last: number;
}

/** Where a node keeps a map through a restart. */
export interface Copy {
  /** Saves soon. */
  note(entry: Entry): void;
  /** Saves it only after all that were noted before. */
  noteLast(entry: Entry): void;
  /** Saves these bit by bit, in place of all that was saved or noted, and ahead of all that will be. They are read only as they are saved. */
  noteAll(entries: Iterator<Entry>): void;
  forget(id: string): void;
  /** Resolves when these, and all that were noted, are on disk. */
  save(entries?: readonly Entry[]): Promise<void>;
}

/** Reads and writes that take effect together. */
export interface Transaction extends Notes {
  get(id: string): string | undefined;
  set(id: string, text: string, keepUntil?: number): void;
}

/** The fleet's server did not answer, so a change may or may not have been made. */
export class RemoteUnavailableError extends Error {}

/** The state folder cannot be written, so a change is not safe from a restart. */
export class DiskUnavailableError extends RemoteUnavailableError {}

type Watcher = (id: string, text: string, before: string) => void;

const MAX_TRIES = 50;
/** A large copy may still be on its way to the disk, and a change does not wait for all of that. */
const COPY_WAIT_MS = 1000;
const SWEPT_PER_WRITE = 2;

/** Records that every node has a whole copy of, such as bans, so that no request waits to read one. */
export class ReplicatedMap {
  readonly entries = new SplitMap<Entry>();
  remote: Remote | undefined = undefined;
  copy: Copy | undefined = undefined;
  /** Whether it holds all that the fleet, or this node's disk, had at some time. */
  isLoaded = true;
  private readonly listeners = new Set<Watcher>();
  private sweeper = this.entries.values();
  private readonly changes = new OneAtATime();

  /** While a jump of the clock may yet be undone, entries that have lapsed are not deleted. */
  constructor(
    readonly clock: Clock,
    readonly jumpInDoubt: () => ClockJump | undefined = () => undefined,
  ) {}

  /** In epoch milliseconds. */
  get now(): number {
    return this.clock() / MILLISECOND;
  }

  /** Tells of every entry that there is, and of each change. One that is gone has empty text. */
  watch(listener: Watcher): void {
    this.listeners.add(listener);
    for (const { id, text } of this.entries.values()) listener(id, text, '');
  }

  get(id: string): string | undefined {
    const entry = this.entries.get(id);
    return entry && !this.hasLapsed(entry) ? entry.text || undefined : undefined;
  }

  async ids(): Promise<Set<string>> {
    const ids = new Set<string>();
    await forEachPaced(this.entries.keys(), (id) => ids.add(id));
    return ids;
  }

  hasLapsed({ keepUntil }: Entry): boolean {
    return keepUntil !== 0 && keepUntil <= this.now;
  }

  isOutdated({ id, version }: Entry): boolean {
    return (this.entries.get(id)?.version ?? 0) > version;
  }

  /** Takes an entry from elsewhere, unless a later one is known. */
  merge(entry: Entry, isFromCopy = false): void {
    const known = this.entries.get(entry.id);
    // Of two with one version, the remote keeps the first that it gets, and then tells every node.
    if (
      known &&
      (known.version > entry.version ||
        (known.version === entry.version && known.text === entry.text))
    )
      return;
    this.entries.set(entry.id, entry);
    if (!isFromCopy) this.copy?.note(entry);
    for (const listener of this.listeners) listener(entry.id, entry.text, known?.text ?? '');
    if (entry.keepUntil !== 0) this.sweep(SWEPT_PER_WRITE);
  }

  /** Takes effect here at once, and elsewhere as soon as it can. */
  put(id: string, text: string, keepUntil: number): Promise<void> | undefined {
    const entry = this.entryOf(id, text, keepUntil);
    this.merge(entry);
    return this.remote?.pass?.(entry);
  }

  /** Stores entries from a file as they are, and gives how many were not outdated by known ones. */
  async absorb(entries: readonly Entry[]): Promise<number> {
    const { remote, copy } = this;
    if (entries.length === 0) return 0;
    await remote?.catchUp();
    const latest = new Map(
      entries.toSorted((a, b) => a.version - b.version).map((entry) => [entry.id, entry]),
    );
    const news = [...latest.values()].filter(
      (entry) =>
        !this.hasLapsed(entry) && entry.version > (this.entries.get(entry.id)?.version ?? 0),
    );
    if (remote === undefined) await copy?.save(news);
    else if (news.length > 0 && !(await remote.writeIf(news, new Map())))
      return this.absorb(entries);
    for (const entry of news) this.merge(entry, remote === undefined);
    return news.length;
  }

  /**
   * Runs `plan` on the latest entries, and resolves when its writes are stored. It runs again if
   * another node has changed what it read. If it throws, nothing changes.
   */
  change<Result>(plan: (transaction: Transaction) => Result): Promise<Result> {
    return this.changes.run(() => this.commit(plan));
  }

  /** Drops entries whose time is over, from among the next `count`. */
  sweep(count: number): void {
    for (let i = 0; i < count; i++) {
      const { value: entry } = this.sweeper.next();
      if (entry === undefined) this.sweeper = this.entries.values();
      else if (this.hasLapsed(entry) && !this.jumpInDoubt()) this.drop(entry.id);
    }
  }

  /** Forgets an entry here alone. */
  drop(id: string): void {
    const before = this.entries.get(id)?.text ?? '';
    this.entries.delete(id);
    this.copy?.forget(id);
    for (const listener of this.listeners) listener(id, '', before);
  }

  private async commit<Result>(plan: (transaction: Transaction) => Result): Promise<Result> {
    const { remote, copy } = this;
    for (let tries = 0; tries < MAX_TRIES; tries++) {
      await remote?.catchUp();
      const seen = new Map<string, number>();
      const written = new Map<string, Entry>();
      const see = (id: string): unknown => seen.set(id, this.entries.get(id)?.version ?? 0);
      const transaction: Transaction = {
        get: (id) =>
          see(id) && written.has(id) ? written.get(id)?.text || undefined : this.get(id),
        set: (id, text, keepUntil = 0) =>
          see(id) && written.set(id, this.entryOf(id, text, keepUntil)),
      };
      const result = plan(transaction);
      const entries = [...written.values()];
      if (entries.length === 0) return result;
      if (remote === undefined) await copy?.save(entries);
      else if (!(await remote.writeIf(entries, seen, transaction))) continue;
      for (const entry of entries) this.merge(entry, remote === undefined);
      // With a remote, the disk has only a copy, whose faults are logged where they happen.
      if (remote && copy) await Promise.race([copy.save().catch(() => {}), sleep(COPY_WAIT_MS)]);
      return result;
    }
    throw new RemoteUnavailableError('other nodes kept changing the same records');
  }

  private entryOf(id: string, text: string, keepUntil: number): Entry {
    const known = this.entries.get(id);
    const version = Math.max(Math.floor(this.clock()), (known?.version ?? 0) + 1);
    // It must outlast every copy of the one that it replaces.
    const until = keepUntil === 0 ? 0 : Math.ceil(Math.max(keepUntil, known?.keepUntil ?? 0));
    return { id, version, keepUntil: until, text };
  }
}
