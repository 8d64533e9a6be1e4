import { isMapValue } from '../../config/fields.ts';
import {
  type Entry,
  type Fact,
  FORWARDED_FOR,
  type LineFormat,
  NO_REQUEST,
  type ParsedLine,
  type ReadOptions,
} from './entry.ts';
import { RecordReader, type Table } from './records.ts';
import { asSent } from './text-formats.ts';

type Json = Record<string, unknown>;

const MAX_DEPTH = 4;
const MAX_NAMES = 1000;
// Caddy logs these without their values.
const REDACTED = ['header:authorization', 'header:cookie'];

export function objectOf(line: string): Json | undefined {
  try {
    return line.trimStart().startsWith('{') ? JSON.parse(line) : undefined;
  } catch {
    return undefined;
  }
}

/** One JSON object on each line. A field within another is named as in `request.uri`. */
export function jsonFormat(lines: readonly string[], options: ReadOptions): LineFormat {
  const sample = lines.map(objectOf).filter((row) => row !== undefined);
  const paths = new Map<string, string[]>();
  for (const row of sample) addPaths(row, [], paths);
  const steps = [...paths.values()];
  const table: Table<Json> = {
    names: [...paths.keys()],
    sample,
    textOf: (row, place) => textAt(row, steps[place] as string[]),
    decimalMark: '.',
  };
  const isCaddy = ['ts', 'request.uri', 'duration'].every((name) => paths.has(name));
  const reader = isCaddy ? new CaddyReader(table, options) : new RecordReader(table, options);
  return {
    name: isCaddy ? 'caddy' : 'json',
    facts: reader.facts,
    read(line): ParsedLine {
      const row = objectOf(line);
      return row ? reader.read(row) : 'it is not a JSON object';
    },
  };
}

/** Caddy logs every header, and the time at which a request ended. */
class CaddyReader extends RecordReader<Json> {
  private readonly fieldFacts: Fact[];

  constructor(table: Table<Json>, options: ReadOptions) {
    super(
      { ...table, endStepMs: 1 },
      { ...options, fields: new Map([['seconds', 'duration'], ...options.fields]) },
    );
    const sendsKeys = table.names.some((name) => /^request\.headers\.x-api-key$/i.test(name));
    const unknowable = [...REDACTED, ...(sendsKeys ? [] : ['header:x-api-key'])];
    this.fieldFacts = [...options.wanted].filter(
      (fact) =>
        /^(header|response):/.test(fact) && !unknowable.includes(fact) && !this.facts.has(fact),
    );
    for (const fact of this.fieldFacts) this.facts.add(fact);
  }

  override read(row: Json): ParsedLine {
    // The error log tells of a failed request a second time.
    if (!isMapValue(row.request) || /^http\.log\.error/.test(`${row.logger}`)) return NO_REQUEST;
    const entry = super.read(row);
    if (typeof entry !== 'string') {
      for (const fact of this.fieldFacts) addField(entry, fact, row);
    }
    return entry;
  }
}

function addField(entry: Entry, fact: Fact, row: Json): void {
  const [side, name = ''] = fact.split(':');
  const fields = side === 'header' ? (row.request as Json).headers : row.resp_headers;
  const found = Object.entries(fields ?? {}).find(([sent]) => sent.toLowerCase() === name);
  if (found === undefined) return;
  const values = [found[1]].flat().map((value) => asSent(String(value)));
  if (side === 'response') entry.extras = { ...entry.extras, [fact]: values.join() };
  else entry.headers = [...entry.headers, ...values.flatMap((value) => [name, value])];
  if (fact === FORWARDED_FOR) entry.forwardedFor = values.join();
}

function addPaths(value: unknown, path: string[], paths: Map<string, string[]>): void {
  if (!isMapValue(value)) {
    if (paths.size < MAX_NAMES) paths.set(path.join('.'), path);
  } else if (path.length < MAX_DEPTH) {
    for (const key in value) addPaths(value[key], [...path, key], paths);
  }
}

function textAt(row: Json, path: string[]): string | undefined {
  let value: unknown = row;
  for (const step of path) value = (value as Json | null | undefined)?.[step];
  if (Array.isArray(value)) [value] = value;
  return typeof value === 'string' || typeof value === 'number' ? `${value}` : undefined;
}
