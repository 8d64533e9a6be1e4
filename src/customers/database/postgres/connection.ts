// The pool of connections to PostgreSQL, and what its errors mean.

import { Socket } from 'node:net';
import { type IsolationLevel, Kysely, PostgresDialect, sql, type Transaction } from 'kysely';
import pg from 'pg';
import { SetupError } from '../../../core/setup-error.ts';
import { DatabaseUnavailableError } from '../database.ts';
import type { Tables } from './schema.ts';

export interface PostgresOptions {
  readonly url: string;
  readonly schema: string;
}

export type Queries = Kysely<Tables>;

const MOST_CONNECTIONS = 4;
const IDLE_MS = 3000;
/** A connection that is silent for this long is cut, since a frozen server never answers. Every query is short. */
const SILENCE_MS = 5000;

export function connect({ url, schema }: PostgresOptions): Queries {
  const types = new pg.TypeOverrides();
  // Versions and counts stay below 2^53.
  types.setTypeParser(pg.types.builtins.INT8, Number);
  const pool = new pg.Pool({
    connectionString: url,
    fallback_application_name: 'weirgate',
    types,
    max: MOST_CONNECTIONS,
    idleTimeoutMillis: IDLE_MS,
    connectionTimeoutMillis: SILENCE_MS,
    stream() {
      const socket = new Socket();
      return socket.setTimeout(SILENCE_MS, () =>
        socket.destroy(
          Object.assign(new Error('it did not answer in time'), { code: 'ETIMEDOUT' }),
        ),
      );
    },
  });
  // A query that is running gets the error. Without these listeners it would also end the process.
  pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
  return new Kysely<Tables>({ dialect: new PostgresDialect({ pool }) }).withSchema(schema);
}

/** Its timeouts keep a frozen node from holding locks. They are set for the transaction alone, as PgBouncer needs. */
export function inTransaction<Result>(
  queries: Queries,
  work: (transaction: Transaction<Tables>) => Promise<Result>,
  isolation: IsolationLevel = 'read committed',
): Promise<Result> {
  return queries
    .transaction()
    .setIsolationLevel(isolation)
    .execute(async (transaction) => {
      const setting = `${SILENCE_MS - 1000}`;
      await sql`select set_config('idle_in_transaction_session_timeout', ${setting}, true), set_config('lock_timeout', ${setting}, true)`.execute(
        transaction,
      );
      return work(transaction);
    });
}

/** Node gives a connection that failed on each of a name's addresses no message of its own. */
const causeOf = (error: NodeJS.ErrnoException): string => error.message || `${error.code}`;

export function asOutage(error: Error): never {
  throw error instanceof DatabaseUnavailableError
    ? error
    : new DatabaseUnavailableError(causeOf(error));
}

/** The codes of a server that is down, starting, full or busy. Anything else is a fault of the set-up. */
const TRANSIENT_CODES =
  /^(E(CONN|TIMEDOUT|PIPE|HOST|NET|NOTFOUND|AI_AGAIN|NOENT)|08[0-9]|53|55P03|57|25P03|25006|40)/;
/** PgBouncer gives all its errors one code, and the driver gives some of its own none. */
const TRANSIENT_WORDS =
  /timeout|terminated|not queryable|server conn|login has been failing|cannot connect|no more connections|shutting down/i;

export function asSetupErrorOrOutage(error: NodeJS.ErrnoException): never {
  if (error instanceof SetupError) throw error;
  const { code = '08P01', message } = error;
  if (code === '08P01' ? TRANSIENT_WORDS.test(message) : TRANSIENT_CODES.test(code))
    asOutage(error);
  throw new SetupError([`database: ${causeOf(error)}`]);
}
