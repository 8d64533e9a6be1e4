import { MAX_COUNT } from '../../core/rate.ts';
import { SetupError } from '../../core/setup-error.ts';
import { Entry, type Fact, FORWARDED_FOR, type ParsedLine, type ReadOptions } from './entry.ts';
import { given, peerNamed, setChain } from './peers.ts';
import { asSent, NO_TIME, REQUEST_LINE, setTarget } from './text-formats.ts';
import { Times } from './times.ts';

/** The roles that need no naming when a column has one of these names, the best first. */
const USUAL_NAMES: Record<string, string> = {
  time: 'timestamp start_time msec time_iso8601 time_local datetime ts time date',
  date: 'date day',
  address: 'request.client_ip request.remote_ip request.remote_addr client_ip remote_addr ip',
  method: 'request.method request_method method',
  path: 'request.uri request_uri uri path url request',
  host: 'request.host http_host authority',
  status: 'status status_code response_code',
  seconds: 'request_time',
  ms: 'duration_ms',
  'header:x-forwarded-for': 'http_x_forwarded_for x_forwarded_for',
  'header:user-agent': 'http_user_agent user_agent',
};

export const ROLES = [
  ...Object.keys(USUAL_NAMES).filter((role) => !role.includes(':')),
  ...['key', 'cost', 'tenant', 'plan', 'header:NAME', 'jwt:CLAIM', 'cost:LIMIT'],
];

// nginx logs when a request ends.
const NGINX_STEPS_MS = new Map(Object.entries({ msec: 1, time_iso8601: 1000, time_local: 1000 }));
const UNITS_MS: Record<string, number> = { ns: 1e-6, µs: 1e-3, us: 1e-3, ms: 1, s: 1000 };

const lettersOf = (name: string): string => name.toLowerCase().replace(/[^\p{L}\d]/gu, '');

/** The place among `names` of the column for a role, or -1. */
export function placeOf(role: string, names: readonly string[], { fields }: ReadOptions): number {
  const named = fields.get(role);
  if (named !== undefined && names.includes(named)) return names.indexOf(named);
  const spellings = names.map(lettersOf);
  const choices = named === undefined ? (USUAL_NAMES[role]?.split(' ') ?? []) : [named];
  return choices.map((name) => spellings.indexOf(lettersOf(name))).find((at) => at >= 0) ?? -1;
}

/** Gives the text of a record's column, by its place among the names. */
export type Columns<Row> = (row: Row, place: number) => string | undefined;

export interface Table<Row> {
  readonly names: readonly string[];
  readonly sample: readonly Row[];
  readonly textOf: Columns<Row>;
  readonly decimalMark: '.' | ',';
  /** The step of its times, if they are those at which requests ended. */
  readonly endStepMs?: number;
}

/** Reads rows of named values, as CSV and JSON lines have. */
export class RecordReader<Row> {
  readonly facts = new Set<Fact>();
  private readonly wanted: ReadonlySet<Fact>;
  private readonly places = new Map<string, number>();
  private readonly times: Times;
  private readonly endStepMs: number | undefined;
  /** The roles that are kept in `extras`, and those that are headers. */
  private readonly extras: string[];
  private readonly headers: string[];

  constructor(
    private readonly table: Table<Row>,
    options: ReadOptions,
  ) {
    const { fields, wanted } = options;
    this.wanted = wanted;
    for (const role of new Set([...Object.keys(USUAL_NAMES), ...fields.keys()])) {
      const place = placeOf(role, table.names, options);
      if (place >= 0) this.places.set(role, place);
      else if (fields.has(role) || role === 'time')
        throw missing(role, fields.get(role), table.names);
    }
    // A policy that knows no consumers can only mean the key by its `ip`.
    if (fields.has('key') && !fields.has('address') && !wanted.has('consumer')) {
      this.places.delete('address');
    }
    const timeName = table.names[this.places.get('time') as number] as string;
    this.endStepMs = table.endStepMs ?? NGINX_STEPS_MS.get(timeName);
    const roles = [...this.places.keys()];
    for (const role of roles) for (const fact of FACTS[role] ?? [role]) this.facts.add(fact);
    if (table.sample.some((row) => REQUEST_LINE.test(this.text(row, 'path') ?? '')))
      this.facts.add('method');
    if (table.sample.some((row) => this.text(row, 'address')?.includes(',')))
      this.facts.add(FORWARDED_FOR);
    this.extras = roles.filter((role) => /^(key$|tenant|plan|jwt:|cost)/.test(role));
    this.headers = roles.filter((role) => role.startsWith('header:') && wanted.has(role));
    this.times = new Times(
      options,
      table.sample.map((row) => this.timeText(row)),
    );
  }

  read(row: Row): ParsedLine {
    const { wanted } = this;
    const time = this.times.read(this.timeText(row));
    if (time === undefined) return NO_TIME;
    const durationMs = this.durationOf(row, 'ms', 1) ?? this.durationOf(row, 'seconds', 1000);
    if (wanted.has('duration') && this.facts.has('duration') && durationMs === undefined) {
      return 'its duration cannot be read';
    }
    const step = this.endStepMs;
    const entry = new Entry(step ? time - Math.floor((durationMs ?? 0) / step) * step : time);
    entry.durationMs = durationMs ?? 0;
    const [address, key] = [this.text(row, 'address'), this.text(row, 'key')];
    entry.forwardedFor = this.text(row, 'header:x-forwarded-for');
    if (address) setChain(entry, address);
    else if (key) entry.peer = peerNamed(key);
    else if (this.facts.has('address') && wanted.has('address')) return 'it names no client';

    if (wanted.has('method') || wanted.has('path')) {
      const path = this.text(row, 'path') ?? '/';
      const [, method = 'GET', target = path] = REQUEST_LINE.exec(path) ?? [];
      entry.method = this.text(row, 'method')?.toUpperCase() ?? method;
      setTarget(entry, target);
    }
    if (wanted.has('host')) entry.host ??= this.text(row, 'host');
    entry.status = Number(this.text(row, 'status') ?? 0);
    if (this.headers.length > 0) {
      entry.headers = this.headers.flatMap((role) => {
        const value = this.text(row, role);
        return value === undefined ? [] : [role.slice('header:'.length), asSent(value)];
      });
    }
    for (const role of this.extras) {
      const text = this.text(row, role);
      const value = role.startsWith('cost') ? this.costOf(text ?? '') : text;
      if (Number.isNaN(value)) return 'its cost is not a whole number';
      entry.extras ??= {};
      entry.extras[role] = value;
    }
    return entry;
  }

  /** The date may have a column of its own. */
  private timeText(row: Row): string {
    const time = this.text(row, 'time') ?? '';
    return /^\d\d?:/.test(time) ? `${this.text(row, 'date')} ${time}` : time;
  }

  /** In whole milliseconds. */
  private durationOf(row: Row, role: string, unitMs: number): number | undefined {
    const text = this.text(row, role)?.replace(',', '.') ?? '';
    const [, minutes = 0, number, unit = ''] =
      /^(?:(\d+)m)?([\d.]+(?:e-?\d+)?) ?([nµum]?s)?$/.exec(text) ?? [];
    const ms = Math.round(Number(minutes) * 60_000 + Number(number) * (UNITS_MS[unit] ?? unitMs));
    return Number.isFinite(ms) ? ms : undefined;
  }

  private text(row: Row, role: string): string | undefined {
    const place = this.places.get(role);
    return place === undefined ? undefined : given(this.table.textOf(row, place)?.trim());
  }

  /** NaN for anything but a whole number, which may have thousands separators. */
  private costOf(text: string): number {
    const [, separator] = /^[1-9]\d{0,2}([.,'’_\s])\d{3}(\1\d{3})*$/.exec(text) ?? [];
    const isGrouped = separator !== undefined && separator !== this.table.decimalMark;
    const digits = isGrouped ? text.replace(/\D/g, '') : text;
    const isPlain = /^\+?\d+([.,]00?|([.,]\d+)?e\+?\d+)?$/i.test(digits);
    const cost = isPlain ? Number(digits.replace(',', '.')) : Number.NaN;
    return Number.isInteger(cost) && cost <= MAX_COUNT ? cost : Number.NaN;
  }
}

const FACTS: Record<string, Fact[]> = {
  key: ['address', 'consumer'],
  seconds: ['duration'],
  ms: ['duration'],
};

function missing(role: string, name: string | undefined, names: readonly string[]): SetupError {
  const flag = ['time', 'key', 'cost'].includes(role) ? `--${role}` : `--field ${role}=NAME`;
  const fault = name === undefined ? `name its ${role} with ${flag}` : `it has no "${name}"`;
  return new SetupError([`${fault}. It has: ${names.slice(0, 40).join(', ')}`]);
}
