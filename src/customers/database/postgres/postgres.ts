// This folder is the database of a fleet. It holds nothing in a session, so it works through PgBouncer in transaction mode.

import { sql } from 'kysely';
import { DAY_MS } from '../../../core/clock.ts';
import type { Entry } from '../../../core/replicated-map.ts';
import type { BalanceArchive, SavedBalance, TimeSpan } from '../../../core/saved-balances.ts';
import { spendsIn } from '../../billing/spends.ts';
import { type StoredRow, summed } from '../../usage/rows.ts';
import type {
  AuditQuery,
  Batch,
  Database,
  Head,
  StoredAuditLine,
  UsageQuery,
  Write,
} from '../database.ts';
import { appendAudit, readAudit } from './audit.ts';
import { readBalances, saveBalances } from './balances.ts';
import {
  asOutage,
  asSetupErrorOrOutage,
  connect,
  inTransaction,
  type PostgresOptions,
  type Queries,
} from './connection.ts';
import { readEntries, writeEntries } from './entries.ts';
import { addEvents, PostgresEvents } from './events.ts';
import { checkRestored, migrate } from './schema.ts';
import { addSpends, PostgresSpends } from './spends.ts';
import { addUsage, mergeUsage, readUsage } from './usage.ts';

/** A node that has been away for longer reads all the customers again. */
const CHANGES_KEPT_MS = 30 * DAY_MS;
/** A batch that has waited on a disk for longer could be added twice. */
const WRITERS_KEPT_MS = 90 * DAY_MS;
const PRUNED_AT_ONCE = 10_000;

export class PostgresDatabase implements Database, BalanceArchive {
  readonly spends: PostgresSpends;
  readonly events: PostgresEvents;
  private readonly queries: Queries;
  private readonly schema: string;

  constructor(options: PostgresOptions) {
    this.queries = connect(options);
    this.schema = options.schema;
    this.spends = new PostgresSpends(this.queries, this.schema);
    this.events = new PostgresEvents(this.queries, this.schema);
  }

  open(): Promise<void> {
    return inTransaction(this.queries, (transaction) => migrate(transaction, this.schema)).catch(
      asSetupErrorOrOutage,
    );
  }

  async head(known: number): Promise<Head> {
    const head = await headOf(this.queries, known).catch(asOutage);
    if (head.sequence !== known) await checkRestored(this.queries, this.schema).catch(asOutage);
    return head;
  }

  readChanges(known: number, take: (page: Entry[]) => Promise<void>): Promise<number> {
    const read = async (snapshot: Queries): Promise<number> => {
      const { sequence, follows } = await headOf(snapshot, known);
      // It has just been restored, which the caller's next `head` will show.
      if (known > 0 && !follows) return known;
      for await (const page of readEntries(snapshot, known)) await take(page);
      return sequence;
    };
    return inTransaction(this.queries, read, 'repeatable read').catch(asOutage);
  }

  commit(
    known: number,
    decide: (missed: readonly Entry[]) => Write | undefined,
  ): Promise<number | undefined> {
    return inTransaction(this.queries, async (transaction) => {
      const now = await lockSequence(transaction);
      const head = await headOf(transaction, known);
      if (!head.follows) return undefined;
      const missed: Entry[] = [];
      if (head.sequence > known)
        for await (const page of readEntries(transaction, known)) missed.push(...page);
      const change = decide(missed);
      if (change === undefined) return undefined;
      // Numbers follow the clock, so that none is used again after a restore.
      const sequence = Math.max(head.sequence + 1, now * 1000);
      await transaction.insertInto('changes').values({ sequence }).execute();
      await writeEntries(transaction, this.schema, change.entries, sequence);
      await appendAudit(transaction, change.audit ? [change.audit] : []);
      await addEvents(transaction, this.schema, change.events);
      return sequence;
    }).catch(asOutage);
  }

  addBatches(writer: string, batches: readonly Batch[]): Promise<void> {
    return inTransaction(this.queries, async (transaction) => {
      // This locks the writer's row, so a try that is still running has ended before the next looks.
      const { last_batch: last } = await transaction
        .insertInto('writers')
        .values({ name: writer, last_batch: 0, seen_at: sql`now()` })
        .onConflict((conflict) => conflict.column('name').doUpdateSet({ seen_at: sql`now()` }))
        .returning('last_batch')
        .executeTakeFirstOrThrow();
      const fresh = batches.filter(({ number }) => number > last);
      const newest = fresh.at(-1);
      if (newest === undefined) return;
      await transaction
        .updateTable('writers')
        .set({ last_batch: newest.number })
        .where('name', '=', writer)
        .execute();
      const rows = summed(fresh.flatMap((batch) => batch.rows));
      await addUsage(transaction, this.schema, rows);
      await addSpends(transaction, this.schema, spendsIn(rows));
      const audit = fresh.flatMap((batch) => batch.audit);
      const events = fresh.flatMap((batch) => batch.events ?? []);
      if (audit.length + events.length > 0) await lockSequence(transaction);
      await appendAudit(transaction, audit);
      await addEvents(transaction, this.schema, events);
    }).catch(asOutage);
  }

  mergeUsage(rows: readonly StoredRow[]): Promise<number> {
    return inTransaction(this.queries, (transaction) =>
      mergeUsage(transaction, this.schema, rows),
    ).catch(asOutage);
  }

  saveBalances(balances: readonly SavedBalance[]): Promise<void> {
    return saveBalances(this.queries, this.schema, balances).catch(asOutage);
  }

  balances(span: TimeSpan): AsyncIterable<SavedBalance[]> {
    return orOutage(readBalances(this.queries, span));
  }

  usage(query: UsageQuery): AsyncIterable<StoredRow[]> {
    return orOutage(readUsage(this.queries, query));
  }

  async limitsUsed(from: string, to: string): Promise<string[]> {
    const query = this.queries
      .selectFrom('limits_used')
      .select('name')
      .distinct()
      .where('day', '>=', from)
      .where('day', '<=', to);
    return (await query.execute().catch(asOutage)).map(({ name }) => name);
  }

  audit(query: AuditQuery): Promise<StoredAuditLine[]> {
    return readAudit(this.queries, query).catch(asOutage);
  }

  /** It goes by the server's clock too, so that one node whose clock is ahead deletes nothing. */
  async prune(beforeDay: string, now: number): Promise<void> {
    const { queries } = this;
    try {
      const { serverNow } = await queries
        .selectNoFrom(SERVER_NOW.as('serverNow'))
        .executeTakeFirstOrThrow();
      if (now > serverNow + DAY_MS) return;
      await queries
        .deleteFrom('idempotency_keys')
        .where('keep_until', '<', new Date(serverNow))
        .execute();
      await queries
        .deleteFrom('writers')
        .where('seen_at', '<', new Date(serverNow - WRITERS_KEPT_MS))
        .execute();
      await queries
        .deleteFrom('balances')
        .where('keep_until', '<', serverNow * 1000)
        .execute();
      await queries.deleteFrom('events').where('at', '<', new Date(beforeDay)).execute();
      await queries.deleteFrom('limits_used').where('day', '<', beforeDay).execute();
      const latest = queries
        .selectFrom('changes')
        .select(({ fn }) => fn.max('sequence').as('latest'));
      await queries
        .deleteFrom('changes')
        .where('sequence', '<', (serverNow - CHANGES_KEPT_MS) * 1000)
        .where('sequence', '<', latest)
        .execute();
      const some = queries
        .selectFrom('usage')
        .select(sql`ctid`.as('place'))
        .where('day', '<', beforeDay)
        .limit(PRUNED_AT_ONCE);
      const removal = queries.deleteFrom('usage').where(sql<boolean>`ctid = any(array${some})`);
      while ((await removal.executeTakeFirst()).numDeletedRows > 0);
    } catch (error) {
      asOutage(error as Error);
    }
  }

  close(): Promise<void> {
    return this.queries.destroy();
  }
}

const SERVER_NOW = sql<number>`floor(extract(epoch from clock_timestamp()) * 1000)::float8`;

/** Changes, events and lines of the audit log are numbered under one lock, so they become visible in order. Gives the server's time. */
async function lockSequence(transaction: Queries): Promise<number> {
  return (
    await transaction
      .selectFrom('meta')
      .select(SERVER_NOW.as('now'))
      .forUpdate()
      .executeTakeFirstOrThrow()
  ).now;
}

function headOf(queries: Queries, known: number): Promise<Head> {
  return queries
    .selectFrom('meta')
    .select(({ selectFrom, exists }) => [
      'id',
      selectFrom('changes')
        .select(({ fn }) => fn.max('sequence').as('latest'))
        .as('sequence'),
      exists(selectFrom('changes').select('sequence').where('sequence', '=', known)).as('follows'),
    ])
    .$castTo<Head>()
    .executeTakeFirstOrThrow();
}

async function* orOutage<Page>(pages: AsyncIterable<Page>): AsyncGenerator<Page> {
  try {
    yield* pages;
  } catch (error) {
    asOutage(error as Error);
  }
}
