// Keeps a node's customers in step with the database, so that no request waits for it.

import { OneAtATime } from '../../core/one-at-a-time.ts';
import { forEachPaced } from '../../core/pace.ts';
import type { Entry, Notes, Remote, ReplicatedMap } from '../../core/replicated-map.ts';
import { type Database, DatabaseUnavailableError } from './database.ts';

// LISTEN does not work through PgBouncer in transaction mode, so nodes poll.
const POLL_MS = 250;
/** The entry by which a copy on disk says how far it goes. A copy without it is not whole. */
const HEAD_ID = 'head:';

export interface FollowerHooks {
  /** The database has been reached for the first time. The customers are read once this resolves. */
  onReached(id: string): Promise<void>;
  /** The copy on disk now goes as far as this change. */
  onCopied(sequence: number): void;
  /** With no error, it is back. */
  onOutage(error: Error | undefined): void;
}

export class Follower implements Remote {
  /** Set while the database is away. */
  outage: Error | undefined = undefined;
  private id: string | undefined = undefined;
  /** The number of the latest change that it has. */
  sequence = 0;
  private timer: NodeJS.Timeout | undefined = undefined;
  private isClosed = false;
  private readonly readings = new OneAtATime();

  constructor(
    private readonly database: Database,
    private readonly map: ReplicatedMap,
    private readonly hooks: FollowerHooks,
  ) {
    map.isLoaded = false;
    map.remote = this;
  }

  /** Rejects only for a fault that waiting will not mend. If the database is away, it calls `ifAway` and keeps trying. */
  async start(isShared: boolean, ifAway: () => Promise<void>): Promise<void> {
    await this.read().catch((error) => {
      if (!(isShared && error instanceof DatabaseUnavailableError)) throw error;
      return ifAway();
    });
    if (isShared) this.pollSoon();
  }

  /** The map has been filled from a copy on disk. */
  resumeFromCopy(): void {
    this.sequence = Number(this.map.get(HEAD_ID) ?? 0);
    this.map.isLoaded = this.sequence > 0;
  }

  /** Throws at once while the database is away, or may be another one. */
  checkReachable(): void {
    if (this.outage || this.id === undefined)
      throw new DatabaseUnavailableError(this.outage?.message ?? 'it has not been reached yet');
  }

  async catchUp(): Promise<void> {
    this.checkReachable();
    await this.read();
  }

  async writeIf(
    entries: readonly Entry[],
    seen: ReadonlyMap<string, number>,
    { audit, events }: Notes = {},
  ): Promise<boolean> {
    const { map } = this;
    const versionOf = (id: string): number => map.entries.get(id)?.version ?? 0;
    const known = this.sequence;
    const sequence = await this.database.commit(known, (missed) => {
      for (const entry of missed) map.merge(entry);
      if ([...seen].some(([id, version]) => versionOf(id) > version)) return undefined;
      return {
        entries: entries.filter(({ id, version }) => version > versionOf(id)),
        audit,
        events,
      };
    });
    if (sequence === undefined) return false;
    for (const entry of entries) map.merge(entry);
    if (this.sequence === known) this.advanceTo(sequence);
    return true;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearTimeout(this.timer);
    await this.readings.run(() => {});
  }

  private pollSoon(): void {
    if (this.isClosed) return;
    this.timer = setTimeout(
      () =>
        this.read()
          .catch(() => {})
          .then(() => this.pollSoon()),
      POLL_MS,
    ).unref();
  }

  private read(): Promise<void> {
    return this.readings.run(async () => {
      try {
        await this.readChanges();
      } catch (error) {
        const isNewCause = this.outage?.message !== (error as Error).message;
        this.outage = error as Error;
        if (isNewCause) this.hooks.onOutage(this.outage);
        throw error;
      }
      if (this.outage) this.hooks.onOutage(undefined);
      this.outage = undefined;
    });
  }

  private async readChanges(): Promise<void> {
    const { database, map } = this;
    if (this.id === undefined) {
      await database.open();
      const { id } = await database.head(0);
      await this.hooks.onReached(id);
      this.id = id;
    }
    const head = await database.head(this.sequence);
    if (head.id !== this.id)
      throw new DatabaseUnavailableError(
        'another database has taken its place: restart this node to use that one',
      );
    if (!head.follows) {
      await this.readAll();
    } else if (head.sequence > this.sequence) {
      const sequence = await this.readSince(this.sequence, (entry) => map.merge(entry));
      if (sequence > this.sequence) this.advanceTo(sequence);
    }
    map.isLoaded = true;
  }

  private readSince(known: number, take: (entry: Entry) => void): Promise<number> {
    return this.database.readChanges(known, async (page) => {
      if (this.isClosed) throw new DatabaseUnavailableError('this node is stopping');
      await forEachPaced(page, take);
    });
  }

  /** At the first start, or after a restore. The database is right, so whatever it lacks is dropped. */
  private async readAll(): Promise<void> {
    const { map } = this;
    this.sequence = 0;
    map.drop(HEAD_ID);
    // The copy must stop saying that it is whole before it is written anew.
    await map.copy?.save().catch(() => {});
    const stale = await map.ids();
    const take = (entry: Entry): void => {
      const isStale = stale.size > 0 && stale.delete(entry.id);
      if (isStale && map.isOutdated(entry)) map.drop(entry.id);
      // Writing a large copy would slow the start, so that comes afterwards.
      map.merge(entry, true);
    };
    const sequence = await this.readSince(0, take);
    await forEachPaced(stale, (id) => map.drop(id));
    map.copy?.noteAll(map.entries.values());
    this.advanceTo(sequence);
  }

  private advanceTo(sequence: number): void {
    this.sequence = sequence;
    // An entry with no expiry could not be dropped.
    const keepUntil = Number.MAX_SAFE_INTEGER;
    this.map.copy?.noteLast({ id: HEAD_ID, version: sequence, keepUntil, text: `${sequence}` });
    this.map.copy?.save().then(
      () => this.hooks.onCopied(sequence),
      () => {},
    );
  }
}
