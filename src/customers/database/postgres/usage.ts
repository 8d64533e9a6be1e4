// The queries on the usage history.

import { sql } from 'kysely';
import { dayOf, type UsageRow } from '../../usage/rows.ts';
import type { UsageQuery } from '../database.ts';
import { epochMsOf, rowsFrom } from './bulk.ts';
import type { Queries } from './connection.ts';

const PAGE = 2000;

const SUMMED_TOKENS = sql<Record<string, number>>`(
  select coalesce(jsonb_object_agg(key, coalesce(was.value::numeric, 0) + coalesce(added.value::numeric, 0)), '{}')
  from jsonb_each(usage.tokens) was full join jsonb_each(excluded.tokens) added using (key))`;

/** No two rows may have the same caller and hour. */
export async function addUsage(
  queries: Queries,
  schema: string,
  rows: readonly UsageRow[],
): Promise<void> {
  if (rows.length === 0) return;
  const stored = rows.map((row) => ({ ...row, day: dayOf(row.hour), hour: new Date(row.hour) }));
  await queries
    .insertInto('usage')
    .expression(rowsFrom(schema, 'usage', stored))
    .onConflict((conflict) =>
      conflict.columns(['day', 'tenant', 'consumer', 'hour']).doUpdateSet({
        allowed: sql`usage.allowed + excluded.allowed`,
        refused: sql`usage.refused + excluded.refused`,
        tokens: SUMMED_TOKENS,
      }),
    )
    .execute();
  const used = new Set(
    stored.flatMap(({ day, tokens }) => Object.keys(tokens).map((name) => day + name)),
  );
  if (used.size === 0) return;
  const limits = [...used].sort().map((each) => ({ day: each.slice(0, 10), name: each.slice(10) }));
  await queries
    .insertInto('limits_used')
    .values(limits)
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

/** Each page is a query of its own, so a slow reader holds no connection. */
export async function* readUsage(
  queries: Queries,
  { from, to, tenant, consumer, startAt }: UsageQuery,
): AsyncGenerator<UsageRow[]> {
  let base = queries
    .selectFrom('usage')
    .select(['tenant', 'consumer', epochMsOf('hour').as('start'), 'allowed', 'refused', 'tokens'])
    .orderBy('day')
    .orderBy('tenant')
    .orderBy('consumer')
    .orderBy('hour')
    .limit(PAGE);
  if (consumer !== undefined) base = base.where('consumer', '=', consumer);
  // Naming each day lets the index find one tenant's rows, without going through the others'.
  if (tenant === undefined) base = base.where('day', '<=', to);
  else
    base = base
      .where('tenant', '=', tenant)
      .where(
        sql<boolean>`day = any(array(select generate_series(${from}::date, ${to}::date, '1 day')::date))`,
      );
  for (let after: unknown[] = [from, ...(startAt ?? ['', '']), '-infinity']; ; ) {
    const rows = await base
      .where(sql<boolean>`(day, tenant, consumer, hour) > (${sql.join(after)})`)
      .execute();
    const last = rows.at(-1);
    if (last === undefined) return;
    yield rows.map(({ start, ...row }) => ({ hour: start, ...row }));
    if (rows.length < PAGE) return;
    after = [dayOf(last.start), last.tenant, last.consumer, new Date(last.start).toISOString()];
  }
}
