// The rows of a usage report, by day or by billing period.

import { DAY_MS, MILLISECOND } from '../../core/clock.ts';
import { fromMillionths } from '../../core/money.ts';
import { forEachPaced } from '../../core/pace.ts';
import { billingCalendarOf, type PeriodName, periodOf } from '../../customers/billing/periods.ts';
import { currencyOfPrices } from '../../customers/billing/units.ts';
import type { UsageQuery } from '../../customers/database/database.ts';
import { type Customer, idOf, read } from '../../customers/records.ts';
import { type PeriodRow, usageByPeriod } from '../../customers/usage/period-report.ts';
import { dailyUsage, type ReportRow } from '../../customers/usage/report.ts';
import { dayOf, KEPT_DAYS } from '../../customers/usage/rows.ts';
import type { Context } from '../api/call.ts';
import type * as inputs from '../api/inputs.ts';
import type { UsageRow } from '../api/record-answers.ts';
import { badField } from '../api-error.ts';
import { databaseOf, knownCustomers } from '../customers/change.ts';
import { placeInReport, type UsagePlace } from './parts.ts';

/** The longest that a month can be, from any anchor. */
const MONTH_MS = 32 * DAY_MS;

export interface Report {
  /** The days that it reads. */
  readonly days: Pick<UsageQuery, 'from' | 'to'>;
  readonly pages: AsyncIterable<UsageRow[]>;
}

export function reportByDay(context: Context, asked: inputs.UsageQuery): Report {
  const { now } = context.live.map;
  const { to = dayOf(now), from = `${to.slice(0, 8)}01`, by, tenant, consumer, after } = asked;
  if (from > to) throw badField('from', 'is later than to');
  const [firstDay = from, ...names] = after && after[0] >= from ? after : [];
  const oldest = dayOf(now - KEPT_DAYS * DAY_MS);
  const days = {
    from: [firstDay, oldest].sort()[1] as string,
    to: [to, dayOf(now + KEPT_DAYS * DAY_MS)].sort()[0] as string,
  };
  const startAt = names.length > 0 && firstDay >= oldest ? (names as [string, string]) : undefined;
  return {
    days,
    pages: shown(
      context,
      dailyUsage(databaseOf(context).database, { ...days, tenant, consumer, startAt }, by),
    ),
  };
}

export async function reportByPeriod(
  context: Context,
  asked: inputs.UsageQuery,
  which: PeriodName,
): Promise<Report> {
  const { by, tenant, consumer, after } = asked;
  for (const field of ['from', 'to'] as const)
    if (asked[field]) throw badField(field, 'cannot go with period');
  const map = await knownCustomers(context);
  const [{ now }, calendar] = [map, billingCalendarOf(context.policy.rules)];
  const [time, longestMs] = [typeof which === 'number' ? which : now, calendar.months * MONTH_MS];
  let [earliest, latest] = [time - (which === 'previous' ? 2 : 1) * longestMs, time + longestMs];
  // A change of anchor can make a period longer.
  await forEachPaced(context.live.withEarlierAnchors, (id) => {
    const { start, end } = periodOf(calendar, JSON.parse(map.get(id) ?? '{}'), now, which);
    [earliest, latest] = [
      Math.min(earliest, start / MILLISECOND),
      Math.max(latest, end / MILLISECOND),
    ];
  });
  const days = {
    from: dayOf(Math.max(earliest, now - KEPT_DAYS * DAY_MS)),
    to: dayOf(Math.min(latest, now)),
  };
  const query = { ...days, tenant, consumer, startAt: after && ([after[1], after[2]] as const) };
  const rows = usageByPeriod(databaseOf(context).database, query, by, (row) => {
    const kind = row.tenant ? 'tenant' : 'consumer';
    return periodOf(
      calendar,
      read(map, kind, row[kind]) ?? read(map, 'former', idOf(kind, row[kind])),
      now,
      which,
    );
  });
  return { days, pages: shown(context, rows) };
}

async function* shown(
  { live, policy: { rules } }: Context,
  pages: AsyncIterable<(ReportRow | PeriodRow)[]>,
): AsyncGenerator<UsageRow[]> {
  const customerOf = ({ tenant, consumer }: ReportRow | PeriodRow): Customer | undefined =>
    consumer ? read(live.map, 'consumer', consumer) : read(live.map, 'tenant', tenant ?? undefined);
  const places = new Map<string, UsagePlace>();
  const placeOf = (stored: string): UsagePlace => {
    const place = places.get(stored) ?? placeInReport(stored, rules);
    places.set(stored, place);
    return place;
  };
  const currency = currencyOfPrices(rules);
  for await (const page of pages)
    yield page.map((row) =>
      inParts(
        row,
        placeOf,
        currency,
        live.withMetadata > 0 ? customerOf(row)?.metadata : undefined,
      ),
    );
}

/** A row of a period always has `overage`, `credits` and `metadata`. Otherwise, a field that says nothing is left out. */
function inParts(
  row: ReportRow | PeriodRow,
  placeOf: (stored: string) => UsagePlace,
  currency: string,
  metadata: Customer['metadata'],
): UsageRow {
  const parts: Partial<Record<UsagePlace['part'], Record<string, number>>> = {};
  let hasMoney = false;
  for (const [stored, count] of Object.entries(row.tokens)) {
    const { part, label, isMoney } = placeOf(stored);
    // A limit or a model may be called `__proto__`.
    const amounts: Record<string, number> = parts[part] ?? Object.create(null);
    amounts[label] = isMoney ? fromMillionths(count) : count;
    parts[part] = amounts;
    hasMoney ||= isMoney;
  }
  const none = 'day' in row ? undefined : {};
  return Object.assign(row, {
    tokens: parts.tokens ?? {},
    spend: parts.spend,
    overage: parts.overage ?? none,
    credits: parts.credits ?? none,
    cost: parts.cost,
    currency: hasMoney ? currency : undefined,
    metadata: metadata ?? none,
  });
}
