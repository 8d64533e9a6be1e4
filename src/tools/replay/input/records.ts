import { type Address, parseAddress } from '../../../http/address.ts';
import { splitTarget } from '../../../http/target.ts';
import {
  Entry,
  type Fact,
  FORWARDED_FOR,
  NO_AMOUNT,
  NO_CLIENT,
  NO_COST,
  NO_REQUEST,
  NO_TIME,
  NOT_AN_ADDRESS,
  type ParsedLine,
  type ReadOptions,
} from './entry.ts';
import type { Format } from './formats.ts';
import { checkNotProxied, clientNamed, isAddress, setChain, withoutPeer } from './peers.ts';
import { factsOfRole, placesOf } from './roles.ts';
import { Times } from './times.ts';
import {
  asSent,
  given,
  methodIn,
  REQUEST_LINE,
  readAmount,
  readDuration,
  readWholeCost,
  targetIn,
} from './values.ts';

// nginx logs when a request ends.
const NGINX_STEPS_MS = new Map(Object.entries({ msec: 1, time_iso8601: 1000, time_local: 1000 }));
const NO_REQUEST_LINE = 'it has no request that a limit would see';
const EXTRA_ROLE = /^(key$|tenant|plan|jwt:|cost|input|output|model|response:)/;
const NUMBER_ROLE = /^(cost|input|output)/;
const DURATION_UNITS_MS = Object.entries({ ms: 1, seconds: 1000, ns: 1e-6 });

export interface Table<Row> {
  readonly names: readonly string[];
  readonly sample: readonly Row[];
  /** Gives the text of a row's field, by its place among the names. */
  readonly textOf: (row: Row, place: number) => string | undefined;
  readonly decimalMark: '.' | ',';
  /** Whether only their places name its fields. What is not an address may then be another field. */
  readonly isByPlace?: boolean;
}

/** The places of the fields that are read from every row. */
type Places = Record<
  | 'time'
  | 'date'
  | 'end'
  | 'address'
  | 'key'
  | 'chain'
  | 'method'
  | 'path'
  | 'query'
  | 'host'
  | 'status',
  number | undefined
>;

/** A field that is kept in an entry's `extras`. */
interface Extra {
  readonly role: string;
  readonly place: number;
  readonly readNumber: typeof readAmount | undefined;
}

/** Makes entries of rows of named values, which is what every format comes down to. */
export class RecordReader<Row> {
  readonly facts = new Set<Fact>();
  readonly lastPlaceUsed: number;
  private readonly at: Places;
  private readonly times: Times;
  private readonly endStepMs: number | undefined;
  private readonly duration: { place: number; unitMs: number } | undefined;
  private readonly ignored: { place: number; value: RegExp } | undefined;
  /** Rows which would show that earlier ones should have been ignored. */
  private readonly unexpected: { place: number; value: RegExp } | undefined;
  private readonly expectsAddresses: boolean;
  private readonly extras: Extra[];
  /** The roles that are headers, with their places. */
  private readonly headers: [string, number][];
  private readonly wants: Record<'address' | 'method' | 'path' | 'duration', boolean>;
  private readonly hasRequestLines: boolean;

  constructor(
    private readonly table: Table<Row>,
    private readonly format: Format,
    options: ReadOptions,
  ) {
    const { wanted, fields } = options;
    const { names, sample } = table;
    // Elsewhere, a field called `host` is the machine that wrote the line.
    const roles: Format['roles'] =
      table.isByPlace && names.includes('host') ? { host: 'host' } : {};
    const places = placesOf(names, { ...format, roles: { ...roles, ...format.roles } }, options);
    const ifWanted = (role: string): number | undefined =>
      wanted.has(role) ? places.get(role) : undefined;
    const [address, chain, path] = ['address', FORWARDED_FOR, 'path'].map((role) =>
      places.get(role),
    );
    const pathName = names[path ?? -1] ?? '';
    this.at = {
      time: places.get('time'),
      date: places.get('date'),
      end: places.get('end'),
      address,
      key: places.get('key'),
      chain: chain === address ? undefined : ifWanted(FORWARDED_FOR),
      method: places.get('method'),
      path,
      query: places.get('query'),
      host: ifWanted('host'),
      // A queue reads the status, and so does any limit that holds a request to its end.
      status: wanted.has('duration') ? places.get('status') : ifWanted('status'),
    };
    this.endStepMs =
      format.endStepMs ?? NGINX_STEPS_MS.get(names[this.at.time as number] as string);
    [this.duration] = DURATION_UNITS_MS.filter(([role]) => places.has(role))
      .sort(([a], [b]) => Number(fields.has(b)) - Number(fields.has(a)))
      .map(([role, unitMs]) => ({ place: places.get(role) as number, unitMs }));
    this.extras = [...places]
      .filter(([role]) => EXTRA_ROLE.test(role))
      .map(([role, place]) => {
        const readNumber = options.inMoney?.has(role) ? readAmount : readWholeCost;
        return { role, place, readNumber: NUMBER_ROLE.test(role) ? readNumber : undefined };
      });
    this.headers = [...places].filter(([role]) => role.startsWith('header:') && wanted.has(role));
    this.hasRequestLines = table.isByPlace === true && pathName === 'request';

    const anyHas = (place: number | undefined, pattern: RegExp): boolean =>
      sample.some((row) => pattern.test(this.text(row, place) ?? ''));
    for (const role of places.keys()) for (const fact of factsOfRole(role)) this.facts.add(fact);
    if (this.hasRequestLines || anyHas(path, REQUEST_LINE)) this.facts.add('method');
    if (anyHas(path, /^(\S+ )?https?:/) && !anyHas(path, /^(\S+ )?\//)) this.facts.add('host');
    if (anyHas(address, /,/)) this.facts.add(FORWARDED_FOR);
    // Envoy's only address is a header, which may never have been sent.
    if (address !== undefined && address === chain && !anyHas(address, /./))
      this.facts.delete('address');
    const wants = (fact: Fact): boolean => wanted.has(fact) && this.facts.has(fact);
    this.wants = {
      address: wants('address'),
      method: wants('method'),
      path: wants('path') || wants('host'),
      duration: wants('duration'),
    };

    const { field = '', value, besideAny } = format.ignores ?? {};
    const place = names.indexOf(field);
    const applies = value && place >= 0 && (!besideAny || anyHas(place, besideAny));
    this.ignored = applies ? { place, value } : undefined;
    this.unexpected =
      besideAny && place >= 0 && !applies && anyHas(place, value as RegExp)
        ? { place, value: besideAny }
        : undefined;
    const addresses = sample.filter((row) => parseAddress(this.text(row, address) ?? ''));
    this.expectsAddresses =
      table.isByPlace === true || (!fields.has('key') && addresses.length > sample.length / 2);
    if (this.wants.address && !fields.has('address') && chain !== undefined && chain !== address) {
      checkNotProxied(
        sample.map((row) => [this.text(row, address), this.headerText(row, chain)]),
        [address, chain].map((each) => names[each ?? -1]),
        options.trustedProxies,
      );
    }
    this.times = new Times(
      options,
      sample.map((row) => this.timeText(row)),
    );
    this.lastPlaceUsed = Math.max(
      ...[...Object.values(this.at), this.duration?.place, this.ignored?.place].map(
        (at) => at ?? 0,
      ),
      ...this.extras.map(({ place }) => place),
      ...this.headers.map(([, place]) => place),
    );
  }

  /** Whether it has any of the fields that the log's requests have. */
  tellsOfRequest(row: Row): boolean {
    const { address, method, path } = this.at;
    const places = [address, method, path, ...this.extras.map(({ place }) => place)];
    return (
      places.every((place) => place === undefined) ||
      places.some((place) => place !== undefined && this.table.textOf(row, place) !== undefined)
    );
  }

  read(row: Row): ParsedLine {
    const { at, ignored, endStepMs: step } = this;
    if (ignored?.value.test(this.text(row, ignored.place) ?? '')) return NO_REQUEST;
    if (this.unexpected?.value.test(this.text(row, this.unexpected.place) ?? ''))
      throw new Error(
        "it is a sidecar's log that begins with outbound calls: filter it with grep 'inbound|'",
      );
    const time = this.times.read(this.timeText(row));
    if (time === undefined) return NO_TIME;
    const durationMs = this.durationOf(row, time);
    if (this.wants.duration && durationMs === undefined) return 'its duration cannot be read';
    const entry = new Entry(step ? time - Math.floor((durationMs ?? 0) / step) * step : time);
    entry.durationMs = durationMs ?? 0;
    if (at.status !== undefined) entry.status = Number(this.text(row, at.status) ?? 0);
    return (
      this.addRequest(entry, row) ?? this.addClient(entry, row) ?? this.addRest(entry, row) ?? entry
    );
  }

  /** Like the two below, it gives a fault or nothing. */
  private addRequest(entry: Entry, row: Row): string | undefined {
    const { at, wants, hasRequestLines } = this;
    if (!hasRequestLines && !wants.method && !wants.path) return undefined;
    const path = this.text(row, at.path) ?? '';
    const isLine = REQUEST_LINE.test(path);
    if (hasRequestLines ? !isLine : wants.path && at.path !== undefined && !path)
      return NO_REQUEST_LINE;
    if (wants.method) {
      const method =
        this.text(row, at.method)?.toUpperCase() ?? (isLine ? methodIn(path) : undefined);
      if (method === undefined) return NO_REQUEST_LINE;
      entry.method = method;
    }
    if (wants.path) {
      const logged = isLine ? targetIn(path) : path;
      const query = this.text(row, at.query);
      const target = asSent(query && !logged.includes('?') ? `${logged}?${query}` : logged);
      const parts = splitTarget(target);
      entry.target = parts ? parts[0] : `/${target}`;
      entry.host = parts?.[1];
    }
    return undefined;
  }

  private addClient(entry: Entry, row: Row): string | undefined {
    const { at, wants } = this;
    const address = this.text(row, at.address);
    entry.forwardedFor = this.headerText(row, at.chain);
    if (address) {
      setChain(entry, address);
      if (this.format.appendsPeer && entry.forwardedFor)
        entry.forwardedFor = withoutPeer(entry.forwardedFor, entry.peer as Address);
      const isDue = this.expectsAddresses || /^(unknown|null|undefined)$/i.test(address);
      return wants.address && isDue && !isAddress(entry.client) ? NOT_AN_ADDRESS : undefined;
    }
    const key = this.text(row, at.key);
    if (key) entry.client = clientNamed(key);
    return !key && wants.address ? NO_CLIENT : undefined;
  }

  private addRest(entry: Entry, row: Row): string | undefined {
    entry.host ??= this.text(row, this.at.host);
    if (this.headers.length > 0) {
      entry.headers = this.headers.flatMap(([role, place]) => {
        const text = this.headerText(row, place);
        if (text === undefined) return [];
        return [role.slice('header:'.length), asSent(text)];
      });
    }
    for (const { role, place, readNumber } of this.extras) {
      const text = this.text(row, place);
      const value = readNumber ? readNumber(text ?? '', this.table.decimalMark) : text;
      if (Number.isNaN(value)) return readNumber === readAmount ? NO_AMOUNT : NO_COST;
      entry.extras ??= {};
      entry.extras[role] = value;
    }
    return undefined;
  }

  /** The date may have a field of its own. */
  private timeText(row: Row): string {
    const { time, date } = this.at;
    const text = this.text(row, time) ?? '';
    return date !== undefined && /^\d\d?:/.test(text) ? `${this.text(row, date)} ${text}` : text;
  }

  private durationOf(row: Row, time: number): number | undefined {
    const { duration, at } = this;
    if (duration) return readDuration(this.text(row, duration.place) ?? '', duration.unitMs);
    if (at.end === undefined || !this.wants.duration) return undefined;
    const end = this.times.read(this.text(row, at.end) ?? '');
    return end === undefined ? undefined : Math.max(0, end - time);
  }

  private headerText(row: Row, place: number | undefined): string | undefined {
    const text = this.text(row, place);
    return text && (this.format.decodeHeader?.(text) ?? text);
  }

  private text(row: Row, place: number | undefined): string | undefined {
    return place === undefined ? undefined : given(this.table.textOf(row, place)?.trim());
  }
}
