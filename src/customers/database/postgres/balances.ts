// The queries on the balances that are kept for when Redis loses them.

import { sql } from 'kysely';
import type { SavedBalance, TimeSpan } from '../../../core/saved-balances.ts';
import { rowsFrom } from './bulk.ts';
import type { Queries } from './connection.ts';

const PAGE = 2000;

export async function saveBalances(
  queries: Queries,
  schema: string,
  balances: readonly SavedBalance[],
): Promise<void> {
  // Every node writes in one order, so that their transactions cannot deadlock.
  const rows = balances
    .toSorted((a, b) => (a.subject < b.subject ? -1 : 1))
    .map(({ subject, at, keepUntil, text }) => ({
      subject,
      at,
      keep_until: Math.min(Math.ceil(keepUntil), Number.MAX_SAFE_INTEGER),
      usage: text,
    }));
  await queries
    .insertInto('balances')
    .expression(rowsFrom(schema, 'balances', rows))
    .onConflict((conflict) =>
      conflict
        .column('subject')
        .doUpdateSet({
          at: sql`excluded.at`,
          keep_until: sql`excluded.keep_until`,
          usage: sql`excluded.usage`,
        })
        .where(sql<boolean>`excluded.at > balances.at`),
    )
    .execute();
}

export async function* readBalances(
  queries: Queries,
  { from, to }: TimeSpan,
): AsyncGenerator<SavedBalance[]> {
  for (let after: string | undefined = ''; after !== undefined; ) {
    const page: SavedBalance[] = await queries
      .selectFrom('balances')
      .select(['subject', 'at', 'keep_until as keepUntil', 'usage as text'])
      .where('subject', '>', after)
      .where('at', '>=', from)
      .where('at', '<', to)
      .orderBy('subject')
      .limit(PAGE)
      .execute();
    yield page;
    after = page[PAGE - 1]?.subject;
  }
}
