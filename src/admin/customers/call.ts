import type { Config } from '../../config/config.ts';
import type { Store } from '../../core/store.ts';
import type { Database } from '../../customers/database/database.ts';
import type { ListedCustomers } from '../../customers/listed-customers.ts';
import type { LiveCustomers } from '../../customers/live-customers.ts';
import type { UsageWriter } from '../../customers/usage/writer.ts';
import type { FleetReports } from '../../observe/fleet-reports.ts';
import type { Logger } from '../../observe/log.ts';

/** Who asks, for the log. */
export interface Actor {
  /** The name of its token. */
  readonly by: string | undefined;
  readonly peer: string | undefined;
}

/** A request of the customers API, in a form that can go to a worker. */
export interface ApiCall {
  /** A method and a path as the OpenAPI file has them. */
  readonly operation: string;
  /** The values in its path, decoded. */
  readonly names: readonly string[];
  readonly query: Readonly<Record<string, string>>;
  readonly body: unknown;
  readonly idempotencyKey: string | undefined;
  readonly actor: Actor;
}

export interface ApiAnswer {
  readonly status: number;
  /** Sent as JSON. */
  readonly value?: unknown;
  readonly content?: { readonly type: string; readonly body: string | AsyncGenerator<string> };
}

export interface OpenDatabase {
  readonly database: Database;
  readonly usage: UsageWriter;
}

/** What one process knows of customers and of its fleet. */
export interface NodeRecords {
  readonly live: LiveCustomers;
  readonly database: OpenDatabase | undefined;
  readonly reports: FleetReports | undefined;
}

export interface Context {
  readonly policy: Config;
  readonly listed: ListedCustomers;
  readonly store: Store;
  readonly live: LiveCustomers;
  /** Undefined in a fleet that has none. */
  readonly database: OpenDatabase | undefined;
  readonly reports: FleetReports;
  readonly log: Logger;
}

export type Operation = (context: Context, call: ApiCall) => Promise<ApiAnswer>;
