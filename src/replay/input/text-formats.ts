import { splitTarget } from '../../policy/target.ts';
import {
  Entry,
  type Fact,
  FORWARDED_FOR,
  type LineFormat,
  type ParsedLine,
  type ReadOptions,
} from './entry.ts';
import { given, setChain } from './peers.ts';
import { Times } from './times.ts';

const QUOTED = String.raw`([^"\\]*(?:\\.[^"\\]*)*)`;
// Apache may put the virtual host first, and nginx X-Forwarded-For last. A line may be cut short.
const COMMON = new RegExp(
  String.raw`^(?:(\S+):\d+ (?=\S+ \S+ \S+ \[))?([\w.:%[\]-]+(?:, ?[\w.:%[\]-]+)*) (?:- [^[]+|\S+ \S+ )\[([^\]]+)\] "${QUOTED}" (\d{3}) \S`,
);
const COMBINED = new RegExp(
  String.raw`${COMMON.source}\S*(?: "${QUOTED}" "${QUOTED}(?:" "([\w:., -]*)")?)?`,
);
// Istio adds fields after the flags.
const ENVOY =
  /^\[([^\]]+)\] "([^"]*)" (\d{1,3}) .{1,300}? (\d+) (?:\d+|-) "([^"]*)" "([^"]*)" "[^"]*" "([^"]*)"/;
export const REQUEST_LINE = /^([A-Z-]+) (\/\S*|https?:\/\/\S+)(?: |$)/;

const isHeader = (fact: Fact): boolean => fact.startsWith('header:');

export const NO_TIME = 'its time cannot be read';

/** The common and combined formats of nginx and Apache. */
export function combinedFormat(sample: readonly string[], options: ReadOptions): LineFormat {
  const { wanted } = options;
  const times = new Times(options);
  const matches = sample.map((line) => COMBINED.exec(line));
  const has = (group: number): boolean => matches.some((match) => match?.[group] !== undefined);
  const wantsHeaders = [...wanted].some(isHeader);
  return {
    name: has(7) ? 'combined' : 'common',
    facts: factsOf({
      address: true,
      host: has(1),
      [FORWARDED_FOR]: has(8) || matches.some((match) => match?.[2]?.includes(',')),
      'header:referer': has(7),
      'header:user-agent': has(7),
    }),
    read(line): ParsedLine {
      const match = (wantsHeaders ? COMBINED : COMMON).exec(line);
      if (match === null) return 'it is not in the common or combined format';
      const entry = entryOf(times.read(match[3] as string), match[4] as string, wanted);
      if (typeof entry === 'string') return entry;
      if (wanted.has(FORWARDED_FOR)) entry.forwardedFor = given(match[8]);
      setChain(entry, match[2] as string);
      entry.status = Number(match[5]);
      if (wanted.has('host')) entry.host ??= match[1];
      if (wantsHeaders) {
        entry.headers = headersOf({
          referer: match[6],
          'user-agent': match[7],
          'x-forwarded-for': entry.forwardedFor,
        });
      }
      return entry;
    },
  };
}

/** Envoy's default format, whose only address is X-Forwarded-For. */
export function envoyFormat(sample: readonly string[], options: ReadOptions): LineFormat {
  const { wanted } = options;
  const times = new Times(options);
  const wantsHeaders = [...wanted].some(isHeader);
  const address = sample.some((line) => given(ENVOY.exec(line)?.[5]));
  return {
    name: 'envoy',
    facts: factsOf({
      address,
      host: true,
      duration: true,
      [FORWARDED_FOR]: true,
      'header:user-agent': true,
    }),
    read(line): ParsedLine {
      const [, time, request = '', status, duration, chain, agent, host] = ENVOY.exec(line) ?? [];
      if (time === undefined) return "it is not in Envoy's default format";
      const entry = entryOf(times.read(time), request, wanted);
      if (typeof entry === 'string') return entry;
      if (given(chain)) setChain(entry, chain as string);
      else if (address && wanted.has('address')) return 'it has no client address';
      entry.status = Number(status);
      entry.durationMs = Number(duration);
      if (wanted.has('host')) entry.host = given(host);
      if (wantsHeaders)
        entry.headers = headersOf({ 'user-agent': agent, 'x-forwarded-for': chain });
      return entry;
    },
  };
}

function factsOf(others: Record<Fact, boolean>): Set<Fact> {
  return new Set([
    'method',
    'path',
    'status',
    ...Object.keys(others).filter((fact) => others[fact]),
  ]);
}

function entryOf(
  time: number | undefined,
  requestLine: string,
  wanted: ReadonlySet<Fact>,
): ParsedLine {
  if (time === undefined) return NO_TIME;
  const request = REQUEST_LINE.exec(requestLine);
  if (request === null) return 'it has no request that a limit would see';
  const entry = new Entry(time);
  if (wanted.has('method') && request[1] !== entry.method) entry.method = request[1] as string;
  if (wanted.has('path')) setTarget(entry, request[2] as string);
  return entry;
}

export function setTarget(entry: Entry, logged: string): void {
  [entry.target, entry.host] = splitTarget(asSent(logged)) ?? [`/${asSent(logged)}`];
}

function headersOf(values: Record<string, string | undefined>): string[] {
  return Object.entries(values).flatMap(([name, value]) =>
    given(value) ? [name, asSent(value as string)] : [],
  );
}

/** Undoes the escapes of nginx and Apache, and gives one character for each byte. */
export function asSent(logged: string): string {
  if (!/[\\\u0080-\uffff]/.test(logged)) return logged;
  return Buffer.from(logged)
    .toString('latin1')
    .replace(
      /\\(?:x([\da-f]{2})|(["\\]))/gi,
      (_, hex: string, itself?: string) => itself ?? String.fromCharCode(Number.parseInt(hex, 16)),
    );
}
