// Opens a node's database, and joins it to the node's customers, its usage and its state folder.

import { hash } from 'node:crypto';
import type { Config } from '../config/config.ts';
import { NO_DATABASE } from '../config/database-schema.ts';
import { DAY_MS, HOUR_MS } from '../core/clock.ts';
import { OneAtATime } from '../core/one-at-a-time.ts';
import type { ReplicatedMap } from '../core/replicated-map.ts';
import type { BalanceArchive } from '../core/saved-balances.ts';
import { SetupError } from '../core/setup-error.ts';
import type { Database } from '../customers/database/database.ts';
import { EmbeddedDatabase } from '../customers/database/embedded/embedded.ts';
import { MemoryRecords } from '../customers/database/embedded/memory-records.ts';
import { Follower } from '../customers/database/follower.ts';
import type { PostgresOptions } from '../customers/database/postgres/connection.ts';
import type { LiveCustomers } from '../customers/live-customers.ts';
import { upgradeFolder } from '../customers/move/from-folder.ts';
import { dayOf, KEPT_DAYS } from '../customers/usage/rows.ts';
import { Spool } from '../customers/usage/spool.ts';
import { UsageWriter } from '../customers/usage/writer.ts';
import { type Logger, LogThrottle } from '../observe/log.ts';
import type { DatabaseState } from '../observe/metrics/database-metrics.ts';
import { latestCopy, noteLatestCopy, signOfDatabase } from '../stores/disk/latest-copy.ts';
import { MapFile } from '../stores/disk/map-file.ts';
import { asSetupError, type NodeStore } from './node-store.ts';

export class NodeDatabase implements DatabaseState {
  readonly follower: Follower;
  readonly usage: UsageWriter;
  /** The database that the copy on disk is of. */
  private id: string | undefined = undefined;
  private copy: MapFile | undefined = undefined;
  private readonly notes = new OneAtATime();
  private readonly faults = new LogThrottle();
  private readonly pruning = setInterval(() => this.prune(), HOUR_MS).unref();

  /** `address` stands for a PostgreSQL's host, name and schema. It is undefined for the state folder. */
  private constructor(
    readonly database: Database & Partial<BalanceArchive>,
    private readonly address: string | undefined,
    private readonly customers: ReplicatedMap,
    private readonly nodeStore: NodeStore,
    private readonly log: Logger,
  ) {
    const follower = new Follower(database, customers, {
      onReached: (id) => this.onReached(id),
      onCopied: (sequence) =>
        void this.notes
          .run(() => noteLatestCopy(nodeStore.folder as string, this.id as string, sequence))
          .catch(() => {}),
      onOutage: (error) =>
        error
          ? log.error({ cause: error.message }, 'the database is away')
          : log.info('the database is back'),
    });
    const { disk } = nodeStore;
    // Until the database has given its id, usage on disk is filed under its address.
    const owners = (): string[] => [this.id ?? [], `at-${address}`].flat();
    const spool = disk && address ? new Spool(disk, owners) : undefined;
    const addBatches: Database['addBatches'] = async (writer, batches) => {
      follower.checkReachable();
      await database.addBatches(writer, batches);
    };
    this.follower = follower;
    this.usage = new UsageWriter(
      { addBatches, isReachable: () => follower.outage === undefined },
      spool,
      () => customers.now,
      (error) => this.usage.isBehind && this.faults.note('unsaved', () => this.logUnsaved(error)),
    );
  }

  /** Undefined for a node of a fleet that has none. */
  static async open(
    policy: Config,
    { map: customers, banMap }: LiveCustomers,
    nodeStore: NodeStore,
    log: Logger,
  ): Promise<NodeDatabase | undefined> {
    const { database: options = policy.store ? NO_DATABASE : undefined } = policy;
    const sign =
      policy.database === undefined && nodeStore.folder && (await signOfDatabase(nodeStore.folder));
    if (sign)
      throw new SetupError([
        `this node's customers are in a database, which the policy no longer names: put database back, or delete ${sign} to go on without them`,
      ]);
    if (options === NO_DATABASE) return undefined;
    const own = options ? undefined : await nodeStore.disk?.existing().catch(asSetupError);
    if (own)
      await upgradeFolder(own, banMap).catch(({ message }: Error) => {
        throw new SetupError([`state: cannot upgrade ${nodeStore.folder}: ${message}`]);
      });
    const database = options ? await postgres(options) : embedded(nodeStore, customers);
    const node = new NodeDatabase(
      database,
      options && addressOf(options),
      customers,
      nodeStore,
      log,
    );
    try {
      await node.start();
    } catch (error) {
      await node.close();
      throw error;
    }
    return node;
  }

  get kind(): DatabaseState['kind'] {
    return this.address === undefined ? 'state' : 'postgres';
  }

  get isAway(): boolean {
    return this.follower.outage !== undefined;
  }

  get unsaved(): number {
    const { onDisk, inMemory } = this.usage.unsaved;
    return onDisk + inMemory;
  }

  /** Undefined for the state folder, whose store keeps its own balances. */
  get archive(): BalanceArchive | undefined {
    if (this.address === undefined) return undefined;
    const { follower } = this;
    const database = this.database as BalanceArchive;
    return {
      async saveBalances(balances) {
        follower.checkReachable();
        await database.saveBalances(balances);
      },
      balances(span) {
        follower.checkReachable();
        return database.balances(span);
      },
    };
  }

  async close(): Promise<void> {
    clearInterval(this.pruning);
    const fault = await this.usage.close();
    if (fault) this.logUnsaved(fault, true);
    await this.follower.close();
    await Promise.all([this.database.close(), this.copy?.close().catch(() => {})]);
    await this.notes.run(() => {});
    this.faults.close();
  }

  private async start(): Promise<void> {
    const { address, follower, nodeStore } = this;
    await follower.start(address !== undefined, async () => {
      const remembered = (await nodeStore.disk?.existing())?.get<string>(
        `databases/${address}`,
      )?.value;
      if (!remembered || this.id !== undefined) return;
      await this.useCopyOf(remembered);
      if (follower.sequence >= (await latestCopy(nodeStore.folder as string, remembered))) return;
      this.log.warn(
        "this process's copy of the customers is out of date, so it waits for the database",
      );
      await this.dropCopy();
    });
    void this.prune();
  }

  private async onReached(id: string): Promise<void> {
    const { address, nodeStore } = this;
    if (address === undefined || (id === this.id && this.copy)) return;
    await this.useCopyOf(id);
    await nodeStore.disk
      ?.made()
      .then((records) => records.put([[`databases/${address}`, id]]))
      .catch(nodeStore.saveListener.failed);
  }

  /** A copy is named after its database, and is never used for another. */
  private async useCopyOf(id: string): Promise<void> {
    const { customers, nodeStore } = this;
    await this.dropCopy();
    this.id = id;
    this.copy =
      nodeStore.disk &&
      (await MapFile.attach(customers, `database.${id}`, nodeStore.disk, nodeStore.saveListener));
    this.follower.resumeFromCopy();
  }

  /** Forgets the customers here, and leaves the disk as it is. */
  private async dropCopy(): Promise<void> {
    const { customers } = this;
    await this.copy?.close().catch(() => {});
    [this.copy, customers.copy] = [undefined, undefined];
    for (const each of await customers.ids()) customers.drop(each);
    this.follower.resumeFromCopy();
  }

  private logUnsaved({ message: cause }: Error, isStopping?: true): void {
    const { unsaved } = this.usage;
    if (!this.usage.isBehind) return;
    this.log.error({ cause, ...unsaved, isStopping }, 'the usage of these requests is unsaved');
  }

  private async prune(): Promise<void> {
    const { now, jumpInDoubt } = this.customers;
    // A clock that has jumped ahead by mistake must not delete history.
    if (jumpInDoubt() || this.follower.outage) return;
    await this.database
      .prune(dayOf(now - KEPT_DAYS * DAY_MS), now)
      .catch(({ message: cause }) => this.log.warn({ cause }, 'cannot remove old usage'));
  }
}

/** Only a node that has one pays for loading its driver. */
async function postgres(options: PostgresOptions): Promise<Database> {
  const { PostgresDatabase } = await import('../customers/database/postgres/postgres.ts');
  return new PostgresDatabase(options);
}

function embedded({ disk, saveListener }: NodeStore, customers: ReplicatedMap): Database {
  const memory = async (): Promise<MemoryRecords> => records;
  const records = new MemoryRecords();
  return new EmbeddedDatabase(
    disk ?? { existing: memory, made: memory },
    () => saveListener.tryFailed?.(),
    (entry) => customers.isOutdated(entry),
  );
}

/** Without the user and the password, which may change while the database stays the same. */
function addressOf({ url, schema }: PostgresOptions): string {
  const { host, pathname, searchParams } = new URL(url.replace('@/', '@localhost/'));
  const place = [host, pathname, searchParams.get('host'), searchParams.get('port'), schema];
  return hash('sha256', JSON.stringify(place)).slice(0, 16);
}
