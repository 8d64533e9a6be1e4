import { Readable } from 'node:stream';
import { type Options, parse } from 'csv-parse';
import { parse as parseAtOnce } from 'csv-parse/sync';
import { SetupError } from '../../../core/setup-error.ts';
import { type Fact, NO_REQUEST, NO_TIME, type ReadOptions } from './entry.ts';
import { type Format, formatWith } from './formats.ts';
import { RecordReader } from './records.ts';
import { placeOf } from './roles.ts';
import { type Line, MAX_LINE_LENGTH } from './text.ts';

const DELIMITERS = [',', ';', '\t', '|'];
// A title may stand above the header.
const HEADER_WITHIN = 20;
const BATCH_ROWS = 1000;

export interface CsvFormat {
  readonly format: string;
  readonly facts: ReadonlySet<Fact>;
  readonly windowMs: number | undefined;
  read(text: AsyncIterable<string>): AsyncGenerator<Line[]>;
}

const optionsFor = (delimiter: string): Options => ({
  delimiter,
  bom: true,
  record_delimiter: '\n',
  relax_column_count: true,
  relax_quotes: true,
  ltrim: delimiter !== '\t',
  max_record_size: MAX_LINE_LENGTH,
});

/** Undefined for text that is no table. */
export function csvFormat(lines: readonly string[], options: ReadOptions): CsvFormat | undefined {
  const headers = DELIMITERS.flatMap((delimiter) => {
    const lenient = { ...optionsFor(delimiter), skip_records_with_error: true };
    const rows: string[][] = parseAtOnce(lines.join('\n'), lenient);
    return rows.slice(0, HEADER_WITHIN).map((row, at) => {
      const names = row.map((name) => name.trim());
      const isComplete = ['time', ...options.fields.keys()].every(
        (role) => placeOf(role, names, formatWith(names) ?? {}, options) >= 0,
      );
      return {
        delimiter,
        names,
        at,
        sample: rows.slice(at + 1),
        isComplete,
        width: row.filter(Boolean).length,
      };
    });
  }).sort(
    (a, b) => Number(b.isComplete) - Number(a.isComplete) || b.width - a.width || a.at - b.at,
  );
  const [header] = headers;
  if (header === undefined || !(header.isComplete || isTable(header.names, header.sample))) {
    return undefined;
  }
  const { delimiter, names, at, sample } = header;
  const textOf = (row: string[], place: number): string | undefined => row[place];
  const decimalMark = delimiter === ';' ? ',' : '.';
  const format: Format = formatWith(names) ?? { name: 'csv' };
  const reader = new RecordReader({ names, sample, textOf, decimalMark }, format, options);
  const isHeader = (row: string[]): boolean => names.every((name, i) => row[i]?.trim() === name);
  const isRow = (line: string): boolean =>
    line !== '' && reader.read(line.split(delimiter)) !== NO_TIME;

  return {
    format: format.name,
    facts: reader.facts,
    windowMs: format.windowMs,
    async *read(text): AsyncGenerator<Line[]> {
      let [number, seen] = [1, 0];
      try {
        for await (const rows of rowsOf(text, delimiter)) {
          const batch: Line[] = [];
          for (const row of rows) {
            const whole = row.join(delimiter);
            if (seen++ > at && row.some((cell) => cell.trim() !== '') && !isHeader(row)) {
              const reading = reader.read(row);
              if (reading !== NO_REQUEST) batch.push({ number, text: whole, reading });
            }
            const more = whole.includes('\n') ? whole.split('\n').slice(1) : [];
            // A stray quote joins every row up to the next one into one cell.
            if (seen > at && more.some(isRow)) throw unclosed(number);
            number += 1 + more.length;
          }
          yield batch;
        }
      } catch (error) {
        if (!(error as { code?: string }).code?.startsWith('CSV_')) throw error;
        throw unclosed(number);
      }
    },
  };
}

/** The rows in batches. To await every row would take longer than to parse it. */
async function* rowsOf(text: AsyncIterable<string>, delimiter: string): AsyncGenerator<string[][]> {
  const source = Readable.from(text);
  const parser = parse(optionsFor(delimiter));
  source.on('error', (error) => parser.destroy(error)).pipe(parser);
  for await (const first of parser) {
    const rows: string[][] = [first];
    while (parser.readableLength > 0 && rows.length < BATCH_ROWS) rows.push(parser.read());
    yield rows;
  }
}

const unclosed = (line: number): SetupError =>
  new SetupError([`a quote at or after line ${line} is never closed`]);

/** A log's lines may all have as many commas or bars too, but they have a time where a header has names. */
function isTable(names: string[], rows: string[][]): boolean {
  if (names.length < 2 || names.some((name) => /\d:\d\d:\d\d|^\d{10}/.test(name))) return false;
  return rows.filter((row) => row.length === names.length).length * 2 > rows.length;
}
