// The usage report as a spreadsheet reads it.

import type { ReportRow } from '../../customers/usage/report.ts';

/** How much is held back to see whether the file needs a byte order mark. */
const LOOK_AHEAD = 2 ** 20;

export async function* csvOf(
  pages: AsyncIterable<ReportRow[]>,
  by: 'tenant' | 'consumer',
  limits: readonly string[],
): AsyncGenerator<string> {
  const names = by === 'tenant' ? (['tenant'] as const) : (['tenant', 'consumer'] as const);
  const lineOf = (row: ReportRow): string =>
    `${[row.day, ...names.map((name) => cell(row[name] ?? '')), row.allowed, row.refused, ...limits.map((limit) => row.tokens[limit] ?? 0)].join()}\r\n`;
  let held: string | undefined =
    `${['day', ...names, 'allowed', 'refused', ...limits.map((limit) => cell(`tokens:${limit}`))].join()}\r\n`;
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
