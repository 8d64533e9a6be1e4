// This folder is the admin API. `routes.ts` is its one table, from which come the routing, the checks of
// roles and input, and docs/reference/openapi.yaml. This file is what a route's handler is given, and may give back.

import type { Readable } from 'node:stream';
import type { AdminRole, Config } from '../../config/config.ts';
import type { Store } from '../../core/store.ts';
import type { Database } from '../../customers/database/database.ts';
import type { ListedCustomers } from '../../customers/listed-customers.ts';
import type { LiveCustomers } from '../../customers/live-customers.ts';
import type { UsageWriter } from '../../customers/usage/writer.ts';
import type { FleetReports } from '../../observe/fleet-reports.ts';
import type { Logger } from '../../observe/log.ts';
import type { RecentCallers } from '../keys/recent-callers.ts';

/** Who asks, for the log. */
export interface Actor {
  /** The name of its token. */
  readonly by: string | undefined;
  readonly peer: string | undefined;
}

export interface Requester {
  readonly actor: Actor;
  /** Undefined for one who may not use the API, such as a scraper without a token. */
  readonly role: AdminRole | undefined;
}

/** A request that has passed its route's checks. */
export interface Call<Query = unknown, Body = unknown> extends Requester {
  /** A method and a path, as the table has them. */
  readonly operation: string;
  /** The values in its path, decoded. */
  readonly names: readonly string[];
  readonly query: Query;
  readonly body: Body;
  /** The body as it was sent, which a repeat must match. */
  readonly sent: Record<string, unknown>;
  readonly idempotencyKey: string | undefined;
  /** Whether it came with `If-None-Match: *`, and so must replace nothing. */
  readonly onlyIfNew: boolean;
  /** The body of a route that takes a file. */
  readonly upload: Readable;
}

/** An answer that is not one JSON value. */
export class Content {
  constructor(
    readonly type: string,
    readonly body: string | Buffer | AsyncIterable<string | Buffer>,
  ) {}

  /** Waits for the first piece, since until then a failure can still have its own status. */
  static async streamed(type: string, pieces: AsyncGenerator<string>): Promise<Content> {
    const first = await pieces.next();
    async function* all(): AsyncGenerator<string> {
      if (!first.done) yield first.value;
      yield* pieces;
    }
    return new Content(type, all());
  }
}

export interface OpenDatabase {
  readonly database: Database;
  readonly usage: UsageWriter;
}

/** One serving process. */
export interface Context {
  readonly policy: Config;
  readonly listed: ListedCustomers;
  readonly store: Store;
  readonly live: LiveCustomers;
  /** Undefined in a fleet that has none. */
  readonly database: OpenDatabase | undefined;
  readonly reports: FleetReports;
  /** Undefined under `state: none`. */
  readonly folder: string | undefined;
  readonly log: Logger;
  recentCallers(): Promise<RecentCallers>;
}
