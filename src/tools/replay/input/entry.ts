import type { DecisionRecord } from '../../../core/observer.ts';
import type { Address, Trust } from '../../../http/address.ts';
import type { SentRequest } from '../../../policy/request.ts';
import { addressOfNumber } from './ipv4.ts';

/** An IPv4 address is kept as a number until it is needed. */
export type LoggedClient = Address | number;

/** One logged request. What the log lacks, or no limit needs, is left empty. */
export class Entry {
  client: LoggedClient | undefined = undefined;
  forwardedFor: string | undefined = undefined;
  method = 'GET';
  /** With one character for each byte, as the gateway sees it. */
  target = '/';
  host: string | undefined = undefined;
  /** Names and values in turn. */
  headers: readonly string[] = NO_HEADERS;
  status = 0;
  durationMs = 0;
  /** Named columns and fields by their role, such as `tenant` or `cost`. */
  extras: Record<string, string | number | undefined> | undefined = undefined;
  /** What a decision log says became of it. */
  record:
    | Pick<DecisionRecord, 'limits' | 'queues' | 'cause' | 'exempt' | 'settledAfterMs'>
    | undefined = undefined;

  constructor(
    /** In whole epoch milliseconds. */
    readonly time: number,
  ) {}

  get peer(): Address | undefined {
    return typeof this.client === 'number' ? addressOfNumber(this.client) : this.client;
  }
}

const NO_HEADERS: readonly string[] = [];

/** A request as a log tells of it. */
export interface LoggedRequest extends SentRequest {
  readonly entry: Entry;
}

export const entryOf = (sent: SentRequest): Entry => (sent as LoggedRequest).entry;

/**
 * What a log tells of a request: `address`, `method`, `path`, `host`, `status`, `duration`, `cost`,
 * `input`, `output`, `model`, `consumer`, `tenant`, `plan`, `header:NAME`, `jwt:CLAIM`, `cost:LIMIT`
 * or `response:NAME`.
 */
export type Fact = string;

export const FORWARDED_FOR: Fact = 'header:x-forwarded-for';
/** The keys and costs under each limit, as a decision log has them. */
export const CHARGES: Fact = 'charges';
export const ONLY_REFUSED: Fact = 'only refused requests';

export interface ReadOptions {
  /** The names of columns or JSON fields, by their role. */
  readonly fields: ReadonlyMap<string, string>;
  /** An nginx `log_format`, which takes the place of the known formats. */
  readonly logFormat?: string | undefined;
  readonly dateOrder: 'dmy' | 'mdy' | 'ymd' | undefined;
  /** For times that name no zone. */
  readonly timezone: string | undefined;
  /** What the limits use. The rest is not kept, since text would pile up in the reorder window. */
  readonly wanted: ReadonlySet<Fact>;
  /** The costs that are amounts of money, and so may have decimals. */
  readonly inMoney?: ReadonlySet<Fact>;
  readonly trustedProxies?: readonly Trust[];
}

/** The reading of a line that is about something else, which counts for nothing. */
export const NO_REQUEST = 'it is about no request';

export const NOT_IN_FORMAT = 'it is not in the format of the other lines';
export const NO_TIME = 'its time cannot be read';
export const NO_CLIENT = 'it names no client';
export const NOT_AN_ADDRESS = 'its client is not an IP address';
export const NO_COST = 'its cost is not a whole number';
export const NO_AMOUNT = 'its cost is not an amount of money, such as 0.0012';

/** An entry, or why there is none. */
export type ParsedLine = Entry | string;

export interface LineFormat {
  readonly name: string;
  readonly facts: ReadonlySet<Fact>;
  readonly windowMs?: number | undefined;
  read(line: string): ParsedLine;
}
