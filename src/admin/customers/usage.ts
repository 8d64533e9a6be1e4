// The usage report, as JSON or CSV. It is streamed, so its size is not limited.

import { z } from 'zod';
import { section, text, wholeNumber } from '../../config/fields.ts';
import { readChoice } from '../../core/values.ts';
import type { UsageQuery } from '../../customers/database/database.ts';
import { dailyUsage, type ReportRow } from '../../customers/usage/report.ts';
import { DAY_MS, dayOf, KEPT_DAYS, storableName } from '../../customers/usage/rows.ts';
import { badField } from '../api-error.ts';
import type { Operation } from './call.ts';
import { databaseOf } from './change.ts';
import { csvOf } from './csv.ts';
import { parse } from './input.ts';

const day = text((written) => {
  if (z.iso.date().safeParse(written).success) return written;
  throw new RangeError('must be a day, such as 2027-01-31');
});

/** The first row of a page. */
const place = z.tuple([
  z.iso.date(),
  z.string().regex(/^\P{Cc}*$/u),
  z.string().regex(/^\P{Cc}*$/u),
]);

const cursor = text((written) => {
  try {
    return place.parse(JSON.parse(Buffer.from(written, 'base64url').toString()));
  } catch {
    throw new RangeError('must be the next of an earlier page');
  }
});

const cursorOf = ({ day, tenant, consumer }: ReportRow): string =>
  Buffer.from(JSON.stringify([day, tenant ?? '', consumer ?? ''])).toString('base64url');

const usageQuery = section({
  by: text((word) => readChoice(word, ['tenant', 'consumer'] as const)).optional(),
  from: day.optional(),
  to: day.optional(),
  tenant: text(storableName).optional(),
  consumer: text(storableName).optional(),
  format: text((word) => readChoice(word, ['json', 'csv'])).optional(),
  limit: wholeNumber(1, 100_000).optional(),
  after: cursor.optional(),
});

export const getUsage: Operation = async (context, call) => {
  const { database, usage } = databaseOf(context);
  const { now } = context.live.map;
  const asked = parse(usageQuery, call.query);
  const {
    to = dayOf(now),
    from = `${to.slice(0, 8)}01`,
    by = 'tenant',
    format,
    limit,
    after,
  } = asked;
  if (from > to) throw badField('from', 'is later than to');
  if (format === 'csv' && limit) throw badField('limit', 'cannot go with csv, which has every row');
  const [firstDay = from, ...names] = after && after[0] >= from ? after : [];
  const oldest = dayOf(now - KEPT_DAYS * DAY_MS);
  const query: UsageQuery = {
    from: [firstDay, oldest].sort()[1] as string,
    to: [to, dayOf(now + KEPT_DAYS * DAY_MS)].sort()[0] as string,
    tenant: asked.tenant,
    consumer: asked.consumer,
    startAt: names.length > 0 && firstDay >= oldest ? (names as [string, string]) : undefined,
  };
  await usage.flush();
  const pages = dailyUsage(database, query, by);
  if (format !== 'csv')
    return {
      status: 200,
      content: { type: 'application/json; charset=utf-8', body: jsonOf(pages, limit) },
    };
  const limits = (await database.limitsUsed(query.from, query.to)).sort();
  return {
    status: 200,
    content: { type: 'text/csv; charset=utf-8', body: csvOf(pages, by, limits) },
  };
};

/** Nothing is given until the database has answered, so that an outage still gets its own status. */
async function* jsonOf(
  pages: AsyncIterable<ReportRow[]>,
  limit = Number.POSITIVE_INFINITY,
): AsyncGenerator<string> {
  let [count, start] = [0, '{"usage":['];
  let next: string | null = null;
  for await (const page of pages) {
    const rows = page.slice(0, limit - count);
    yield start + rows.map((row) => (count++ > 0 ? ',' : '') + JSON.stringify(row)).join('');
    start = '';
    const first = page[rows.length];
    if (first === undefined) continue;
    next = cursorOf(first);
    break;
  }
  yield `${start}]${Number.isFinite(limit) ? `,"next":${JSON.stringify(next)}` : ''}}\n`;
}
