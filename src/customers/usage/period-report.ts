// Adds the stored hours up into a row for each customer's own billing period, as a stream. Usage is stored
// by day, so this reads all the days side by side, each in the order of its customers.

import { describePeriod } from '../../core/billing-periods.ts';
import { MILLISECOND } from '../../core/clock.ts';
import { Heap, type HeapItem } from '../../core/heap.ts';
import { pace } from '../../core/pace.ts';
import type { Window } from '../../core/windows.ts';
import type { Database, UsageQuery } from '../database/database.ts';
import { withoutBlanks } from './report.ts';
import {
  addTotals,
  daysBetween,
  noTotals,
  SEPARATOR,
  type StoredRow,
  type Totals,
} from './rows.ts';

const [READ_AT_ONCE, ROWS_PER_PAGE] = [500, 500];

export interface PeriodRow extends Totals {
  readonly from: string;
  readonly to: string;
  readonly tenant: string | null;
  /** In a report by tenant, it is given only for a consumer that has none. */
  readonly consumer: string | null | undefined;
}

/** One day's rows, and the next of them. */
interface Day extends HeapItem {
  readonly rows: AsyncGenerator<StoredRow>;
  row: StoredRow;
  /** The names in that row, to compare as the database does. */
  order: Buffer;
}

/** In pages. `query` must cover every period that `periodOf` gives. */
export async function* usageByPeriod(
  database: Database,
  query: UsageQuery,
  by: 'tenant' | 'consumer',
  periodOf: (row: StoredRow) => Window,
): AsyncGenerator<PeriodRow[]> {
  let closed: PeriodRow[] = [];
  let open: PeriodRow | undefined;
  let [start, end] = [0, 0];
  for await (const row of byCustomer(database, query)) {
    const tenant = row.tenant || null;
    const consumer = by === 'consumer' || tenant === null ? row.consumer || null : undefined;
    if (open === undefined || open.tenant !== tenant || open.consumer !== consumer) {
      if (open) closed.push(open);
      const period = periodOf(row);
      [start, end] = [period.start / MILLISECOND, period.end / MILLISECOND];
      open = {
        ...describePeriod(period),
        tenant,
        consumer,
        ...noTotals(),
      };
    }
    if (row.hour >= start && row.hour < end) addTotals(open, row);
    if (closed.length < ROWS_PER_PAGE) continue;
    yield withoutBlanks(closed);
    closed = [];
  }
  yield withoutBlanks(open ? [...closed, open] : closed);
}

async function* byCustomer(database: Database, query: UsageQuery): AsyncGenerator<StoredRow> {
  const days = new Heap<Day>((a, b) => a.order.compare(b.order) < 0);
  const advance = async (day: Day): Promise<void> => {
    const { done, value } = await day.rows.next();
    if (done) return days.delete(day);
    [day.row, day.order] = [value, Buffer.from(`${value.tenant}${SEPARATOR}${value.consumer}`)];
    days.update(day);
  };
  for (const day of daysBetween(query.from, query.to)) {
    const pages = database.usage({ ...query, from: day, to: day, pageSize: READ_AT_ONCE });
    await advance({ rows: rowsIn(pages), heapIndex: -1 } as Day);
  }
  for (const pause = pace(); days.first; await pause()) {
    yield days.first.row;
    await advance(days.first);
  }
}

async function* rowsIn(pages: AsyncIterable<StoredRow[]>): AsyncGenerator<StoredRow> {
  for await (const page of pages) yield* page;
}
