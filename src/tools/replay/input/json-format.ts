import { isMapValue } from '../../../config/fields.ts';
import {
  type Entry,
  type Fact,
  FORWARDED_FOR,
  type LineFormat,
  NO_REQUEST,
  NOT_IN_FORMAT,
  type ParsedLine,
  type ReadOptions,
} from './entry.ts';
import { formatWith, type NamedFormat } from './formats.ts';
import { RecordReader } from './records.ts';
import { asSent } from './values.ts';

export type Json = Record<string, unknown>;

const MAX_DEPTH = 4;
const MAX_NAMES = 1000;

export function objectOf(line: string): Json | undefined {
  try {
    return line.trimStart().startsWith('{') ? JSON.parse(line) : undefined;
  } catch {
    return undefined;
  }
}

/** One JSON object on each line. A field within another is named as in `request.uri`. */
export function jsonFormat(
  sample: readonly Json[],
  options: ReadOptions,
  accepts: 'known' | 'any',
): LineFormat | undefined {
  const paths = new Map<string, string[]>();
  for (const row of sample) addPaths(row, [], paths);
  const [names, steps] = [[...paths.keys()], [...paths.values()]];
  const known = formatWith(names);
  if (known === undefined && accepts === 'known') return undefined;
  const format: NamedFormat = known ?? { name: 'json', has: [] };
  const textOf = (row: Json, place: number): string | undefined =>
    textAt(row, steps[place] as string[]);
  const reader = new RecordReader({ names, sample, textOf, decimalMark: '.' }, format, options);
  const headers = headersHeldBy(format, names, options).filter(([fact]) => !reader.facts.has(fact));
  return {
    name: format.name,
    facts: new Set([...reader.facts, ...headers.map(([fact]) => fact)]),
    windowMs: format.windowMs,
    read(line): ParsedLine {
      const row = objectOf(line);
      if (row === undefined) return NOT_IN_FORMAT;
      // A program's other messages share its log.
      const isMessage = 'level' in row || 'msg' in row;
      if (isMessage && !reader.tellsOfRequest(row)) return NO_REQUEST;
      const entry = reader.read(row);
      if (typeof entry !== 'string') {
        for (const [fact, path] of headers) addHeader(entry, fact, valueAt(row, path));
      }
      return entry;
    },
  };
}

/** The wanted headers that a format logs whenever they are sent, each with the object that has it. */
function headersHeldBy(
  { headers }: NamedFormat,
  names: readonly string[],
  { wanted }: ReadOptions,
): [Fact, string[]][] {
  if (headers === undefined) return [];
  const sendsKeys = names.some((name) => name.toLowerCase() === `${headers.request}.x-api-key`);
  const unknowable = [...headers.hidden, ...(sendsKeys ? [] : ['x-api-key'])];
  return [...wanted].flatMap((fact): [Fact, string[]][] => {
    const [side, name = ''] = fact.split(':');
    if (side === 'response') return [[fact, headers.response.split('.')]];
    return side === 'header' && !unknowable.includes(name)
      ? [[fact, headers.request.split('.')]]
      : [];
  });
}

function addHeader(entry: Entry, fact: Fact, headers: unknown): void {
  const [side, name = ''] = fact.split(':');
  const found = Object.entries(headers ?? {}).find(([sent]) => sent.toLowerCase() === name);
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

function valueAt(row: Json, path: string[]): unknown {
  let value: unknown = row;
  for (const step of path) value = (value as Json | null | undefined)?.[step];
  return value;
}

function textAt(row: Json, path: string[]): string | undefined {
  const found = valueAt(row, path);
  const value: unknown = Array.isArray(found) ? found[0] : found;
  return typeof value === 'string' || typeof value === 'number' ? `${value}` : undefined;
}
