// The queries on the totals of spent credits.

import { type RawBuilder, sql } from 'kysely';
import type { SpendStore, StoredSpend } from '../../billing/spends.ts';
import { rowsFrom } from './bulk.ts';
import { asOutage, type Queries } from './connection.ts';

const PAGE = 2000;
const COLUMNS = ['customer', 'limit_name as limit', 'origin', 'spent', 'version'] as const;

const OUTRANKS = sql<boolean>`case credit_spends.origin
  when '' then excluded.spent > credit_spends.spent else excluded.version > credit_spends.version end`;

export async function addSpends(
  queries: Queries,
  schema: string,
  spends: readonly StoredSpend[],
): Promise<void> {
  if (spends.length > 0)
    await upsert(queries, schema, spends, sql`credit_spends.spent + excluded.spent`, sql`true`);
}

export class PostgresSpends implements SpendStore {
  constructor(
    private readonly queries: Queries,
    private readonly schema: string,
  ) {}

  of(customers: readonly string[]): Promise<StoredSpend[]> {
    return this.queries
      .selectFrom('credit_spends')
      .select(COLUMNS)
      .where(sql<boolean>`customer = any(${customers})`)
      .execute()
      .catch(asOutage);
  }

  async *all(): AsyncGenerator<StoredSpend[]> {
    for (let last: Partial<StoredSpend> | undefined = {}; last; ) {
      const page: StoredSpend[] = await this.queries
        .selectFrom('credit_spends')
        .select(COLUMNS)
        .where(
          sql<boolean>`(customer, limit_name, origin) > (${last.customer ?? ''}, ${last.limit ?? ''}, ${last.origin ?? ''})`,
        )
        .orderBy('customer')
        .orderBy('limit_name')
        .orderBy('origin')
        .limit(PAGE)
        .execute()
        .catch(asOutage);
      yield page;
      last = page[PAGE - 1];
    }
  }

  merge(spends: readonly StoredSpend[]): Promise<number> {
    return upsert(this.queries, this.schema, spends, sql`excluded.spent`, OUTRANKS).catch(asOutage);
  }
}

/** Gives how many rows were written. */
async function upsert(
  queries: Queries,
  schema: string,
  spends: readonly StoredSpend[],
  spent: RawBuilder<number>,
  condition: RawBuilder<boolean>,
): Promise<number> {
  const rows = spends.map(({ limit, ...spend }) => ({ ...spend, limit_name: limit }));
  const { numInsertedOrUpdatedRows: written } = await queries
    .insertInto('credit_spends')
    .expression(rowsFrom(schema, 'credit_spends', rows))
    .onConflict((conflict) =>
      conflict
        .columns(['customer', 'limit_name', 'origin'])
        .doUpdateSet({ spent, version: sql`excluded.version` })
        .where(condition),
    )
    .executeTakeFirstOrThrow();
  return Number(written);
}
