// The queries on the usage history.

import { sql, type UpdateObject } from 'kysely';
import { dayOf, limitsUsedIn, type StoredRow } from '../../usage/rows.ts';
import type { UsageQuery } from '../database.ts';
import { epochMsOf, rowsFrom } from './bulk.ts';
import type { Queries } from './connection.ts';
import type { Tables } from './schema.ts';

const PAGE = 2000;

const SUMMED_TOKENS = sql<Record<string, number>>`(
  select coalesce(jsonb_object_agg(key, coalesce(was.value::numeric, 0) + coalesce(added.value::numeric, 0)), '{}')
  from jsonb_each(usage.tokens) was full join jsonb_each(excluded.tokens) added using (key))`;

const OUTRANKS = sql<boolean>`case usage.origin
  when '' then excluded.allowed + excluded.refused > usage.allowed + usage.refused
  else excluded.version > usage.version end`;

/** No two rows may have the same caller and hour. */
export async function addUsage(
  queries: Queries,
  schema: string,
  rows: readonly StoredRow[],
): Promise<void> {
  await upsert(queries, schema, rows, {
    allowed: sql`usage.allowed + excluded.allowed`,
    refused: sql`usage.refused + excluded.refused`,
    tokens: SUMMED_TOKENS,
  });
}

export function mergeUsage(
  queries: Queries,
  schema: string,
  rows: readonly StoredRow[],
): Promise<number> {
  const replacement = {
    allowed: sql<number>`excluded.allowed`,
    refused: sql<number>`excluded.refused`,
    tokens: sql<Record<string, number>>`excluded.tokens`,
    version: sql<number>`excluded.version`,
  };
  return upsert(queries, schema, rows, replacement, OUTRANKS);
}

/** Gives how many rows were written. */
async function upsert(
  queries: Queries,
  schema: string,
  rows: readonly StoredRow[],
  update: UpdateObject<Tables, 'usage'>,
  condition = sql<boolean>`true`,
): Promise<number> {
  if (rows.length === 0) return 0;
  const stored = rows.map((row) => ({ ...row, day: dayOf(row.hour), hour: new Date(row.hour) }));
  const { numInsertedOrUpdatedRows: written } = await queries
    .insertInto('usage')
    .expression(rowsFrom(schema, 'usage', stored))
    .onConflict((conflict) =>
      conflict
        .columns(['day', 'tenant', 'consumer', 'hour', 'origin'])
        .doUpdateSet(update as never)
        .where(condition),
    )
    .executeTakeFirstOrThrow();
  await noteLimits(queries, rows);
  return Number(written);
}

async function noteLimits(queries: Queries, rows: readonly StoredRow[]): Promise<void> {
  const limits = limitsUsedIn(rows);
  if (limits.length === 0) return;
  await queries
    .insertInto('limits_used')
    .values(limits)
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

/** Each page is a query of its own, so a slow reader holds no connection. */
export async function* readUsage(
  queries: Queries,
  { from, to, tenant, consumer, startAt, pageSize = PAGE }: UsageQuery,
): AsyncGenerator<StoredRow[]> {
  let base = queries
    .selectFrom('usage')
    .select(['tenant', 'consumer', epochMsOf('hour').as('start'), 'allowed', 'refused', 'tokens'])
    .select(['origin', 'version'])
    .orderBy('day')
    .orderBy('tenant')
    .orderBy('consumer')
    .orderBy('hour')
    .orderBy('origin')
    .limit(pageSize);
  if (consumer !== undefined) base = base.where('consumer', '=', consumer);
  // Naming each day lets the index find one tenant's rows, without going through the others'.
  if (tenant === undefined) base = base.where('day', '<=', to);
  else
    base = base
      .where('tenant', '=', tenant)
      .where(
        sql<boolean>`day = any(array(select generate_series(${from}::date, ${to}::date, '1 day')::date))`,
      );
  for (let after: unknown[] = [from, ...(startAt ?? ['', '']), '-infinity', '']; ; ) {
    const rows = await base
      .where(sql<boolean>`(day, tenant, consumer, hour, origin) > (${sql.join(after)})`)
      .execute();
    const last = rows.at(-1);
    if (last === undefined) return;
    yield rows.map(({ start, ...row }) => ({ hour: start, ...row }));
    if (rows.length < pageSize) return;
    after = [
      dayOf(last.start),
      last.tenant,
      last.consumer,
      new Date(last.start).toISOString(),
      last.origin,
    ];
  }
}
