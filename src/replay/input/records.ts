import { MAX_COUNT } from '../../core/rate.ts';
import { SetupError } from '../../policy/file/problems.ts';
import { Entry, type Fact, type Reading, type ReadOptions } from './entry.ts';
import { given, peerNamed, setChain } from './peers.ts';
import { asSent, NO_TIME, setTarget } from './text-formats.ts';
import { Times } from './times.ts';

/** The roles that need no naming when a column has one of these names, the best first. */
const USUAL_NAMES: Record<string, string> = {
  time: 'timestamp start_time time_iso8601 msec time_local datetime ts time date',
  address: 'request.client_ip request.remote_ip request.remote_addr client_ip remote_addr ip',
  method: 'request.method request_method method',
  path: 'request.uri request_uri uri path url',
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
}

/** Reads rows of named values, as CSV and JSON lines have. */
export class RecordReader<Row> {
  readonly facts = new Set<Fact>();
  private readonly table: Table<Row>;
  private readonly wanted: ReadonlySet<Fact>;
  private readonly places = new Map<string, number>();
  private readonly times: Times;
  /** The roles that are kept in `extras`, and those that are headers. */
  private readonly extras: string[];
  private readonly headers: string[];

  constructor(table: Table<Row>, options: ReadOptions) {
    const { fields, wanted } = options;
    this.table = table;
    this.wanted = wanted;
    for (const role of new Set([...Object.keys(USUAL_NAMES), ...fields.keys()])) {
      const place = placeOf(role, table.names, options);
      if (place >= 0) this.places.set(role, place);
      else if (fields.has(role) || role === 'time')
        throw missing(role, fields.get(role), table.names);
    }
    if (fields.has('key') && !fields.has('address')) this.places.delete('address');
    const roles = [...this.places.keys()];
    for (const role of roles) for (const fact of FACTS[role] ?? [role]) this.facts.add(fact);
    this.extras = roles.filter((role) => /^(key$|tenant|plan|jwt:|cost)/.test(role));
    this.headers = roles.filter((role) => role.startsWith('header:') && wanted.has(role));
    this.times = new Times(
      options,
      table.sample.map((row) => this.text(row, 'time') ?? ''),
    );
  }

  read(row: Row): Reading {
    const { wanted } = this;
    const time = this.times.read(this.text(row, 'time') ?? '');
    if (time === undefined) return NO_TIME;
    const entry = new Entry(time - this.leadMs(row));
    const [address, key] = [this.text(row, 'address'), this.text(row, 'key')];
    entry.forwardedFor = this.text(row, 'header:x-forwarded-for');
    if (address) setChain(entry, address);
    else if (key) entry.peer = peerNamed(key);
    else if (this.facts.has('address') && wanted.has('address')) return 'it names no client';

    if (wanted.has('method')) entry.method = this.text(row, 'method')?.toUpperCase() ?? 'GET';
    if (wanted.has('path')) setTarget(entry, this.text(row, 'path') ?? '/');
    if (wanted.has('host')) entry.host ??= this.text(row, 'host');
    entry.status = Number(this.text(row, 'status') ?? 0);
    entry.durationMs = this.number(row, 'ms') || this.number(row, 'seconds') * 1000;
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

  /** How long before its logged time a request arrived. */
  protected leadMs(_row: Row): number {
    return 0;
  }

  protected number(row: Row, role: string): number {
    return Math.max(0, Number(this.text(row, role)?.replace(',', '.')) || 0);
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
