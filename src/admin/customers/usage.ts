import { z } from 'zod';
import { section, text } from '../../config/fields.ts';
import { forEachPaced, pace } from '../../core/pace.ts';
import type { ReplicatedMap } from '../../core/replicated-map.ts';
import { readChoice } from '../../core/values.ts';
import type { StoredPage } from '../../customers/usage-counter.ts';
import { badField } from '../api-error.ts';
import type { Operation } from './call.ts';
import { parse } from './input.ts';

const MAX_ROWS = 500_000;

const day = text((written) => {
  if (z.iso.date().safeParse(written).success) return written;
  throw new RangeError('must be a day, such as 2027-01-31');
});

const usageQuery = section({
  by: text((word) => readChoice(word, ['tenant', 'consumer'])).optional(),
  from: day.optional(),
  to: day.optional(),
  tenant: text(String).optional(),
  consumer: text(String).optional(),
  format: text((word) => readChoice(word, ['json', 'csv'])).optional(),
});

type Query = z.output<typeof usageQuery>;

interface Row {
  readonly day: string;
  readonly tenant: string | null;
  readonly consumer: string | null | undefined;
  allowed: number;
  refused: number;
  readonly tokens: Record<string, number>;
}

export const getUsage: Operation = async ({ history }, call) => {
  const query = parse(usageQuery, call.query);
  const { to = history.today, from = `${to.slice(0, 8)}01`, by = 'tenant', format } = query;
  if (from > to) throw badField('from', 'is later than to');
  await history.flush();
  const rows: Row[] = [];
  for (const day of history.keptDays.filter((each) => each >= from && each <= to)) {
    await forEachPaced(await history.withDay(day, (map) => rowsOf(map, day, query)), (row) =>
      rows.push(row),
    );
    if (rows.length > MAX_ROWS)
      throw badField(
        'from',
        `that would give over ${MAX_ROWS} rows: ask for fewer days, or for one customer`,
      );
  }
  const lines: string[] = [];
  if (format !== 'csv') {
    await forEachPaced(rows, (row) => lines.push(JSON.stringify(row)));
    return {
      status: 200,
      content: { type: 'application/json; charset=utf-8', body: `{"usage":[${lines.join()}]}\n` },
    };
  }
  const seen = new Set<string>();
  await forEachPaced(rows, ({ tokens }) => Object.keys(tokens).map((limit) => seen.add(limit)));
  const limits = [...seen].sort();
  const names = by === 'tenant' ? (['tenant'] as const) : (['tenant', 'consumer'] as const);
  lines.push(
    [
      'day',
      ...names,
      'allowed',
      'refused',
      ...limits.map((limit) => cell(`tokens:${limit}`)),
    ].join(),
  );
  await forEachPaced(rows, (row) => {
    const tokens = limits.map((limit) => row.tokens[limit] ?? 0);
    lines.push(
      [
        row.day,
        ...names.map((name) => cell(row[name] ?? '')),
        row.allowed,
        row.refused,
        ...tokens,
      ].join(),
    );
  });
  // Excel needs the byte order mark to read UTF-8.
  const mark = lines.some((line) => /[^ -~]/.test(line)) ? '\ufeff' : '';
  return {
    status: 200,
    content: { type: 'text/csv; charset=utf-8', body: `${mark}${lines.join('\r\n')}\r\n` },
  };
};

/** Adds up the pages of every process. */
async function rowsOf(map: ReplicatedMap, day: string, query: Query): Promise<Row[]> {
  const rows = new Map<string, Row>();
  const pause = pace();
  for (const { text } of map.entries.values()) {
    const page: StoredPage = JSON.parse(text);
    const tokens = Object.entries(page.tokens);
    for (const [i, [name, tenant]] of page.callers.entries()) {
      if ((query.tenant ?? tenant) !== tenant || (query.consumer ?? name) !== name) continue;
      const consumer = query.by === 'consumer' ? name : undefined;
      const id = `${tenant ?? ''}\n${consumer ?? ''}`;
      const row = rows.get(id) ?? {
        day,
        tenant,
        consumer,
        allowed: 0,
        refused: 0,
        tokens: Object.create(null),
      };
      rows.set(id, row);
      row.allowed += page.allowed[i] ?? 0;
      row.refused += page.refused[i] ?? 0;
      for (const [limit, counts] of tokens)
        if (counts[i]) row.tokens[limit] = (row.tokens[limit] ?? 0) + counts[i];
    }
    await pause();
  }
  return [...rows.keys()]
    .sort()
    .map((id) => rows.get(id) as Row)
    .filter(({ allowed, refused }) => allowed + refused > 0);
}

// What a spreadsheet would run, or would turn into a number, a date or a truth value.
const NOT_TEXT =
  /^[=+\-@\t\r'\uff1d\uff0b\uff0d\uff20]|^(?![1-9]\d{0,10}$)[\d\s.,:/%$()e+-]*\d[\d\s.,:/%$()e+-]*$|^(true|false)$|^(\d+\W?)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\W?\d+$/i;

function cell(text: string): string {
  const safe = NOT_TEXT.test(text.trimStart()) ? `'${text}` : text;
  return /[",;\r\n\t]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}
