// Decides which stored records belong to a node's database, and has customers/move/ bring them in.
// The node knows its customers only once that is done.

import type { Config } from '../config/config.ts';
import { NO_DATABASE } from '../config/database-schema.ts';
import { inPages } from '../core/pace.ts';
import { RemoteUnavailableError } from '../core/replicated-map.ts';
import { SetupError } from '../core/setup-error.ts';
import { balancesOf } from '../core/store-roles.ts';
import type { Database } from '../customers/database/database.ts';
import type { LiveCustomers } from '../customers/live-customers.ts';
import {
  carryBans,
  copyFolder,
  hasCustomersOrUsage,
  removeMoved,
  sharesACustomer,
} from '../customers/move/from-folder.ts';
import { OldRedisRecords } from '../customers/move/from-redis.ts';
import { idOf, read } from '../customers/records.ts';
import { KEPT_DAYS } from '../customers/usage/rows.ts';
import type { Logger } from '../observe/log.ts';
import type { DiskStore } from '../stores/disk/disk-store.ts';
import type { Records } from '../stores/disk/records.ts';
import { asSetupError, type NodeStore } from './node-store.ts';
import { keepBeforeMove, withOwnFolder } from './own-folder.ts';

const FOLLOW_MS = 2000;
/** Once no older node has written for this long, Redis is looked at less often, but for every day. */
const [QUIET_MS, QUIET_FOLLOW_MS] = [3_600_000, 600_000];
const RAISED_AT_ONCE = 128;
/** The note in a database of the Redis that it first looked at. */
const FLEET = 'fleet';

const needsDatabase = (place: string): SetupError =>
  new SetupError([
    `${place} has customers or usage, which a fleet keeps in PostgreSQL: add database: postgres://… to move them there, or database: none to go on without them`,
  ]);

export class RecordMover {
  private readonly oldRedis: OldRedisRecords | undefined;
  private isFolderDone = false;
  private isFirstPassDone = false;
  /** When something was last moved from Redis, by `performance.now()`. */
  private movedAt = performance.now();
  private lastProblem = '';
  private timer: NodeJS.Timeout | undefined = undefined;
  private pass: Promise<void> = Promise.resolve();
  private isClosed = false;

  /** `database` rejects while it is away, and is undefined in a fleet that has none. */
  constructor(
    private readonly policy: Config,
    private readonly nodeStore: NodeStore,
    private readonly live: LiveCustomers,
    private readonly database: (() => Promise<Database>) | undefined,
    private readonly log: Logger,
  ) {
    this.oldRedis = policy.store && new OldRedisRecords(nodeStore.store, live);
  }

  /** Rejects if the node must not start. What an outage keeps it from doing is done later. */
  async start(): Promise<void> {
    const { live, database, oldRedis, policy } = this;
    if (policy.database !== NO_DATABASE) {
      const { folder } = this.nodeStore;
      const copy = oldRedis && (await this.nodeStore.disk?.existing());
      const hasOwn = await this.withFolder(async (records) => hasCustomersOrUsage(records));
      if (!database && (hasOwn || (copy && hasCustomersOrUsage(copy))))
        throw needsDatabase(`the state folder ${folder}`);
      this.isFolderDone = !hasOwn;
      const isRedisNew = database && oldRedis && !read(live.map, 'move', FLEET);
      live.awaitsMove = Boolean(hasOwn || isRedisNew);
    }
    await this.run().catch((error) => {
      if (!(error instanceof RemoteUnavailableError)) asSetupError(error);
    });
    this.runSoon();
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearTimeout(this.timer);
    await this.pass;
  }

  private runSoon(): void {
    const isFollowing = this.database !== undefined && this.oldRedis !== undefined;
    if (this.isClosed || (this.isFirstPassDone && !isFollowing)) return;
    this.timer = setTimeout(
      () => {
        this.pass = this.run()
          .catch((error) => this.report(error))
          .then(() => this.runSoon());
      },
      this.isQuiet ? QUIET_FOLLOW_MS : FOLLOW_MS,
    ).unref();
  }

  private get isQuiet(): boolean {
    return this.isFirstPassDone && performance.now() - this.movedAt > QUIET_MS;
  }

  private async run(): Promise<void> {
    const database = await this.database?.();
    if (database === undefined) await this.checkRedis();
    else {
      const days = this.isFirstPassDone && !this.isQuiet ? 1 : KEPT_DAYS;
      await this.moveRedis(database, days);
      if (!this.isFolderDone) await this.withFolder((...own) => this.moveFolder(database, ...own));
      this.isFolderDone = true;
      if (!this.isFirstPassDone) await this.moveCopy(database);
    }
    this.isFirstPassDone = true;
    this.live.awaitsMove = false;
  }

  /** Outages are logged where they are found. */
  private report(error: Error): void {
    if (error instanceof RemoteUnavailableError) return;
    if (!this.isFirstPassDone) this.live.awaitsMove = true;
    this.logOnce(`cannot move customers and usage: ${error.message}`);
  }

  private logOnce(problem: string): void {
    if (problem !== this.lastProblem) this.log.error(problem);
    this.lastProblem = problem;
  }

  private async checkRedis(): Promise<void> {
    const { oldRedis, policy } = this;
    if (oldRedis === undefined) return;
    if (
      policy.database !== NO_DATABASE &&
      (await oldRedis.holdRecords(await oldRedis.find(KEPT_DAYS, false)))
    )
      throw needsDatabase('Redis');
    await oldRedis.copyBans();
  }

  private async moveRedis(database: Database, days: number): Promise<void> {
    const { oldRedis, live, nodeStore } = this;
    if (oldRedis === undefined) return;
    const names = await oldRedis.find(days, true);
    if (names.length > 0 && (await this.claim(oldRedis, database))) {
      for (const name of names) if (!this.isClosed) await oldRedis.move(name, database);
      if (!this.isFirstPassDone)
        this.log.info({ names }, 'moved records from Redis to the database');
      this.movedAt = performance.now();
    }
    if (this.isClosed || read(live.map, 'move', FLEET)) return;
    const text = JSON.stringify({ position: nodeStore.fleetId });
    await live.map.change((transaction) => transaction.set(idOf('move', FLEET), text));
  }

  /** One start against the wrong Redis must not make another fleet's keys valid here. */
  private async claim(oldRedis: OldRedisRecords, database: Database): Promise<boolean> {
    const { live, nodeStore } = this;
    const { id } = await database.head(0);
    const firstRedis = read(live.map, 'move', FLEET)?.position ?? nodeStore.fleetId;
    const mayClaim = live.isEmpty || firstRedis === nodeStore.fleetId;
    if (id === (await (mayClaim ? oldRedis.claimFor(id) : oldRedis.owner()))) return true;
    const problem = 'the customers and usage in this Redis belong to another database';
    if (live.isEmpty)
      throw new SetupError([
        `${problem}: check store and database, or delete the key that ends in :moved to move them here too`,
      ]);
    this.logOnce(`${problem}, and are left alone`);
    return false;
  }

  private async moveFolder(database: Database, records: Records, own?: DiskStore): Promise<void> {
    // Another worker may have been first.
    if (!hasCustomersOrUsage(records)) return;
    const { live, nodeStore } = this;
    await copyFolder(records, live, database);
    if (own) await this.carryCounters(own);
    const kept = await keepBeforeMove(nodeStore.folder as string, records);
    await removeMoved(records);
    this.log.info({ kept }, 'moved customers and usage from the state folder to the database');
  }

  /** A machine that joins a fleet brings its bans and what its keys have spent. */
  private async carryCounters(own: DiskStore): Promise<void> {
    const { store } = this.nodeStore;
    await carryBans(await own.made(), store);
    for await (const page of inPages(own.usages(), RAISED_AT_ONCE))
      await Promise.all(page.map(([key, usage]) => balancesOf(store)?.raise(key, usage)));
  }

  /** A copy of version 0.1 does not name its fleet. It is taken if it is the only one, or agrees with the database. */
  private async moveCopy(database: Database): Promise<void> {
    const { oldRedis, live, nodeStore } = this;
    const copy = oldRedis && (await nodeStore.disk?.existing());
    if (!copy || !hasCustomersOrUsage(copy)) return;
    const isOnlyCopy = live.isEmpty && (await oldRedis.find(KEPT_DAYS, false)).length === 0;
    if (isOnlyCopy) await this.moveFolder(database, copy);
    else if (await sharesACustomer(copy, live.map)) {
      await copyFolder(copy, live, database);
      await removeMoved(copy);
    } else
      this.log.warn(
        { state: nodeStore.folder },
        'a copy of customers or usage may be of another fleet, and is left alone',
      );
  }

  /** The records from when this node had no `database`. With no `store` either, the folder is open already. */
  private async withFolder<Result>(
    use: (records: Records, own?: DiskStore) => Promise<Result>,
  ): Promise<Result | undefined> {
    const { folder, disk } = this.nodeStore;
    if (folder === undefined) return undefined;
    const onFault = ({ message }: Error): undefined =>
      void this.logOnce(`cannot look for customers to move: ${message}`);
    if (this.oldRedis) return withOwnFolder(folder, this.policy, onFault, use).catch(asSetupError);
    const records = await disk?.existing();
    return records && use(records);
  }
}
