// The usage report, as JSON or CSV. It is streamed, so its size is not limited.

import type { UsageQuery } from '../../customers/database/database.ts';
import { dailyUsage, type ReportRow } from '../../customers/usage/report.ts';
import { DAY_MS, dayOf, KEPT_DAYS } from '../../customers/usage/rows.ts';
import { type Call, Content, type Context } from '../api/call.ts';
import type * as inputs from '../api/inputs.ts';
import { badField } from '../api-error.ts';
import { JSON_TYPE } from '../reply.ts';
import { databaseOf } from './change.ts';
import { csvOf } from './csv.ts';

const cursorOf = ({ day, tenant, consumer }: ReportRow): string =>
  Buffer.from(JSON.stringify([day, tenant ?? '', consumer ?? ''])).toString('base64url');

export async function getUsage(
  context: Context,
  { query: asked }: Call<inputs.UsageQuery>,
): Promise<Content> {
  const { database, usage } = databaseOf(context);
  const { now } = context.live.map;
  const { to = dayOf(now), from = `${to.slice(0, 8)}01`, by, format, limit, after } = asked;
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
  if (format !== 'csv') return Content.streamed(JSON_TYPE, jsonOf(pages, limit));
  const limits = (await database.limitsUsed(query.from, query.to)).sort();
  return Content.streamed('text/csv; charset=utf-8', csvOf(pages, by, limits));
}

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
