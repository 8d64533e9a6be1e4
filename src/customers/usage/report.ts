// Adds the stored hours up into a row for each day and caller, as a stream.

import type { Database, UsageQuery } from '../database/database.ts';
import { addTotals, dayOf, noTotals, type Totals } from './rows.ts';

export interface ReportRow extends Totals {
  readonly day: string;
  readonly tenant: string | null;
  /** Undefined in a report by tenant. */
  readonly consumer: string | null | undefined;
}

/** In pages, which may be empty. A caller's hours come together, so only one sum is open at a time. */
export async function* dailyUsage(
  database: Database,
  query: UsageQuery,
  by: 'tenant' | 'consumer',
): AsyncGenerator<ReportRow[]> {
  let open: ReportRow | undefined;
  for await (const page of database.usage(query)) {
    const closed: ReportRow[] = [];
    for (const row of page) {
      const [day, tenant] = [dayOf(row.hour), row.tenant || null];
      const consumer = by === 'consumer' ? row.consumer || null : undefined;
      if (
        open === undefined ||
        open.day !== day ||
        open.tenant !== tenant ||
        open.consumer !== consumer
      ) {
        if (open) closed.push(open);
        open = { day, tenant, consumer, ...noTotals() };
      }
      addTotals(open, row);
    }
    yield withoutBlanks(closed);
  }
  if (open) yield withoutBlanks([open]);
}

/** A refund can bring a count back to zero. */
export function withoutBlanks<Row extends Totals>(rows: Row[]): Row[] {
  for (const { tokens } of rows)
    for (const limit in tokens) if (tokens[limit] === 0) delete tokens[limit];
  return rows.filter(
    ({ allowed, refused, tokens }) => allowed + refused > 0 || Object.keys(tokens).length > 0,
  );
}
