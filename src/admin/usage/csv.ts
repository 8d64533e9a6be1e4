// The usage report as a spreadsheet reads it.

import type { UsageRow } from '../api/record-answers.ts';
import { USAGE_PARTS, type UsagePlace } from './parts.ts';

/** How much is held back to see whether the file needs a byte order mark. */
const LOOK_AHEAD = 2 ** 20;

interface Layout {
  /** Each has a column. */
  readonly places: readonly UsagePlace[];
  readonly isByPeriod: boolean;
  readonly hasConsumers: boolean;
  readonly hasMetadata: boolean;
}

type Column = [heading: string, valueOf: (row: UsageRow) => string | number | undefined];

function columnsOf({ places, isByPeriod, hasConsumers, hasMetadata }: Layout): Column[] {
  const plain = (field: 'day' | 'from' | 'to' | 'allowed' | 'refused' | 'currency'): Column => [
    field,
    (row) => row[field],
  ];
  const name = (field: 'tenant' | 'consumer'): Column => [field, (row) => cell(row[field] ?? '')];
  const countsIn = (wanted: string): Column[] =>
    places
      .filter(({ part }) => part === wanted)
      .map(({ part, label }) => [
        cell(`${part}:${label}`),
        (row) => (Object.hasOwn(row[part] ?? {}, label) ? row[part]?.[label] : 0),
      ]);
  const metadata: Column = ['metadata', (row) => cell(JSON.stringify(row.metadata ?? {}))];
  return [
    ...(isByPeriod ? [plain('from'), plain('to')] : [plain('day')]),
    ...(hasConsumers ? [name('tenant'), name('consumer')] : [name('tenant')]),
    ...[plain('allowed'), plain('refused')],
    ...USAGE_PARTS.flatMap(countsIn),
    ...(places.some(({ isMoney }) => isMoney) ? [plain('currency')] : []),
    ...(hasMetadata ? [metadata] : []),
  ];
}

export async function* csvOf(
  pages: AsyncIterable<UsageRow[]>,
  layout: Layout,
): AsyncGenerator<string> {
  const columns = columnsOf(layout);
  const lineOf = (row: UsageRow): string =>
    `${columns.map(([, cellOf]) => cellOf(row)).join()}\r\n`;
  let held: string | undefined = `${columns.map(([heading]) => heading).join()}\r\n`;
  for await (const page of pages) {
    const lines = page.map(lineOf).join('');
    if (held === undefined) {
      yield lines;
      continue;
    }
    held += lines;
    if (held.length < LOOK_AHEAD) continue;
    // A later row may need the mark, and it is then too late.
    yield `\ufeff${held}`;
    held = undefined;
  }
  // Excel needs the mark to read UTF-8.
  if (held !== undefined) yield /[^\r\n -~]/.test(held) ? `\ufeff${held}` : held;
}

// What a spreadsheet would run, or would turn into a number, a date or a truth value.
const NOT_TEXT =
  /^[=+\-@\t\r'\uff1d\uff0b\uff0d\uff20]|^(?![1-9]\d{0,10}$)[\d\s.,:/%$()e+-]*\d[\d\s.,:/%$()e+-]*$|^(true|false)$|^(\d+\W?)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\W?\d+$/i;

function cell(text: string): string {
  const safe = NOT_TEXT.test(text.trimStart()) ? `'${text}` : text;
  return /[",;\r\n\t]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}
