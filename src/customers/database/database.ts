// This folder is where customers, usage and the audit log are stored: PostgreSQL for a fleet, and the
// state folder for one machine. This file is the contract of both. It has only storage: the rules
// about customers are written once, above it.

import type { CustomerEvent } from '../../core/customer-event.ts';
import {
  type AuditLine,
  type Entry,
  type Notes,
  RemoteUnavailableError,
} from '../../core/replicated-map.ts';
import type { SpendStore } from '../billing/spends.ts';
import type { EventStore } from '../events/event.ts';
import type { StoredRow, UsageRow } from '../usage/rows.ts';

/** The database did not answer, so a change may or may not have been made. */
export class DatabaseUnavailableError extends RemoteUnavailableError {}

export interface Head {
  /** Names one database for its whole life, and any restored copy of it. */
  readonly id: string;
  /** The number of the latest change to the customers. */
  readonly sequence: number;
  /** False if the change that was asked about is not in its history, as after a restore. */
  readonly follows: boolean;
}

/** One change to the customers. An entry with no text is a removal. */
export interface Write extends Readonly<Notes> {
  readonly entries: readonly Entry[];
}

/** What one process has counted since its last batch. Its batches are numbered from 1. */
export interface Batch {
  readonly number: number;
  readonly rows: readonly UsageRow[];
  /** Changes that were made outside the database, such as bans. */
  readonly audit: readonly AuditLine[];
  readonly events?: readonly CustomerEvent[];
}

/** Days are in UTC, as in 2027-01-31, and both are included. */
export interface UsageQuery {
  readonly from: string;
  readonly to: string;
  readonly tenant?: string | undefined;
  readonly consumer?: string | undefined;
  /** Starts the day `from` at these names. */
  readonly startAt?: readonly [tenant: string, consumer: string] | undefined;
  readonly pageSize?: number;
}

export interface AuditQuery {
  /** The id of the last line that was read. */
  readonly after?: number | undefined;
  readonly count: number;
  readonly isNewestFirst?: boolean;
  /** Only the lines whose details name this customer. */
  readonly tenant?: string | undefined;
  readonly consumer?: string | undefined;
}

export interface StoredAuditLine extends AuditLine {
  readonly id: number;
}

/** Every call but `open` rejects with a `DatabaseUnavailableError` if it fails. */
export interface Database {
  readonly spends: SpendStore;
  readonly events: EventStore;
  /** Makes or upgrades its tables. It rejects with a `SetupError` for a fault that waiting will not mend. */
  open(): Promise<void>;
  head(known: number): Promise<Head>;
  /**
   * Gives `take` the entries that have changed since `known`, in pages and all as of one moment, so that
   * no key comes without its tenant. Resolves to the number of the last change that it gave.
   */
  readChanges(known: number, take: (page: Entry[]) => Promise<void>): Promise<number>;
  /**
   * Keeps every other node's changes out, and gives `decide` the entries that have changed since
   * `known`. Stores all that it returns or nothing, and gives the change's number if it did.
   */
  commit(
    known: number,
    decide: (missed: readonly Entry[]) => Write | undefined,
  ): Promise<number | undefined>;
  /** Adds those of one process's batches that it has not had, so sending one again is safe. They must come in order. */
  addBatches(writer: string, batches: readonly Batch[]): Promise<void>;
  /** Stores those that are newer than the ones that it has, and gives how many were. No two may have one place and origin. */
  mergeUsage(rows: readonly StoredRow[]): Promise<number>;
  /** In pages, by day, tenant, consumer and hour. Names are in the order of their bytes. */
  usage(query: UsageQuery): AsyncIterable<StoredRow[]>;
  /** The limits that charged any tokens on those days. */
  limitsUsed(from: string, to: string): Promise<string[]>;
  audit(query: AuditQuery): Promise<StoredAuditLine[]>;
  /** Removes usage and events from before a day, and other records whose time is over at `now`. */
  prune(beforeDay: string, now: number): Promise<void>;
  close(): Promise<void>;
}
