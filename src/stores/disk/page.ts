import type { Anchors } from '../../core/billing-periods.ts';
import type { Log } from '../../core/limit.ts';
import type { LayerTimes } from '../memory/evicted-usage.ts';
import type { StoredLimit } from './stored-limit.ts';

/** Some keys of one limit id, as they are stored. Times are in epoch microseconds. */
export interface Page {
  /** Rows name these by position. The first also tells which limit the page is about. */
  readonly limits: StoredLimit[];
  /** Version 0.1.0 set this for a bucket that new keys shared. Such a page is skipped. */
  readonly overflow: boolean;
  /** How many keys the table had in all. */
  readonly keys: number;
  readonly rows: PageRow[];
  readonly evicted?: StoredCells;
  originals?: StoredOriginals;
}

/** What some keys had used before a jump of the clock. It counts only while that jump is in doubt. */
export interface StoredOriginals {
  readonly jumpedAt: number;
  readonly rows: (GoneRow | OriginalRow)[];
}

export type OriginalRow = [...CountRow, usedAfterJump: number, log: Log | null];

/** Some cells of one sketch of evicted keys' usage. */
export interface StoredCells {
  readonly seed: number;
  readonly size: number;
  readonly times: LayerTimes;
  /** The number of each cell, or of the first of a run. */
  readonly places: number | number[];
  /** Little-endian 32-bit floats, in base64. */
  readonly levels: string;
}

export type PageRow = GoneRow | CountRow | AnchoredRow | LogRow;

/** For a customer with months of its own. A number is an anchor that has never changed. */
export type AnchoredRow = [...CountRow, anchors: number | Anchors];

export type GoneRow = [key: string];

export type CountRow = [
  key: string,
  limit: number,
  at: number,
  used: number,
  carry: number,
  excess: number,
];

/** Replaces a log's entries within a span of time. `entries` has a time and a cost for each. */
export type LogRow = [key: string, limit: number, at: number, span: LogSpan, entries: number[]];

/** Both ends are included. */
export type LogSpan = [from: number, to: number];

export const END_OF_TIME = Number.MAX_SAFE_INTEGER;
