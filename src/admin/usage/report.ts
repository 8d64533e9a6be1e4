// The usage report, as JSON or CSV. It is streamed, so its size is not limited.

import { dayOf } from '../../customers/usage/rows.ts';
import { type Call, Content, type Context } from '../api/call.ts';
import type * as inputs from '../api/inputs.ts';
import type { UsageRow } from '../api/record-answers.ts';
import { badField } from '../api-error.ts';
import { databaseOf } from '../customers/change.ts';
import { JSON_TYPE } from '../reply.ts';
import { csvOf } from './csv.ts';
import { placeInReport } from './parts.ts';
import { reportByDay, reportByPeriod } from './rows.ts';

/** A report by period has no days, and ignores the one that is given. */
const cursorOf = ({ day = dayOf(0), tenant, consumer }: UsageRow): string =>
  Buffer.from(JSON.stringify([day, tenant ?? '', consumer ?? ''])).toString('base64url');

export async function getUsage(
  context: Context,
  { query }: Call<inputs.UsageQuery>,
): Promise<Content> {
  const { database, usage } = databaseOf(context);
  const { by, period, format, limit } = query;
  if (format === 'csv' && limit) throw badField('limit', 'cannot go with csv, which has every row');
  const report =
    period !== undefined
      ? await reportByPeriod(context, query, period)
      : reportByDay(context, query);
  const [{ days }, pages] = [report, matching(report.pages, query)];
  await usage.flush();
  if (format !== 'csv') return Content.streamed(JSON_TYPE, jsonOf(pages, limit));
  const names = await database.limitsUsed(days.from, days.to);
  const layout = {
    places: names.toSorted().map((name) => placeInReport(name, context.policy.rules)),
    isByPeriod: period !== undefined,
    hasConsumers: by === 'consumer' || period !== undefined,
    hasMetadata: context.live.withMetadata > 0,
  };
  return Content.streamed('text/csv; charset=utf-8', csvOf(pages, layout));
}

async function* matching(
  pages: AsyncIterable<UsageRow[]>,
  { by, search }: inputs.UsageQuery,
): AsyncGenerator<UsageRow[]> {
  for await (const page of pages)
    yield search ? page.filter((row) => row[by]?.toLowerCase().includes(search)) : page;
}

/** Nothing is given until the database has answered, so that an outage still gets its own status. */
async function* jsonOf(
  pages: AsyncIterable<UsageRow[]>,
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
