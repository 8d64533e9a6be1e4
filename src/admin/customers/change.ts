import { hash } from 'node:crypto';
import { DAY_MS } from '../../core/clock.ts';
import {
  RemoteUnavailableError,
  type ReplicatedMap,
  type Transaction,
} from '../../core/replicated-map.ts';
import { idOf, type Kind, type Records, read } from '../../customers/records.ts';
import type { Actor, Call, Context, OpenDatabase } from '../api/call.ts';
import { ApiError } from '../api-error.ts';

/** What a change answers, and what the log says of it. */
interface ChangeResult<Value> {
  readonly value: Value;
  readonly message: string;
  readonly details: object;
}

/** A repeat has only the first one's answer. */
type Repeat<Value> = Pick<ChangeResult<Value>, 'value'>;

export type Repeatable = Pick<Call, 'operation' | 'names' | 'sent' | 'idempotencyKey' | 'actor'>;

export function write<Each extends Kind>(
  transaction: Transaction,
  kind: Each,
  name: string,
  record: Records[Each] | undefined,
  keepUntil?: number,
): void {
  transaction.set(idOf(kind, name), record ? JSON.stringify(record) : '', keepUntil);
}

export function databaseOf({ database }: Pick<Context, 'database'>): OpenDatabase {
  if (database) return database;
  throw new ApiError(
    'NO_DATABASE',
    'A fleet keeps its customers and usage in PostgreSQL. Add database: postgres://… to the policy, and restart.',
  );
}

/** Writes a change that was made outside the database to the log and the audit log. An outage only delays the audit line. */
export async function noteChange(
  { live, database, log }: Pick<Context, 'live' | 'database' | 'log'>,
  actor: Actor,
  action: string,
  details: object,
): Promise<void> {
  log.info({ ...details, ...actor }, action);
  await database?.usage.record({ at: Math.floor(live.map.now), ...actor, action, details });
}

/** The customers of a node that knows them all. While the database is away, its own copy serves. */
export async function knownCustomers(context: Context): Promise<ReplicatedMap> {
  const { map } = context.live;
  await map.remote?.catchUp().catch(() => {});
  if (context.live.isWhole) return map;
  throw new ApiError('STORE_UNAVAILABLE', 'This node has not been able to read the customers yet.');
}

/** Changes the customers, with a line of the audit log in the same transaction. */
export async function change<Value extends object | undefined>(
  context: Context,
  call: Call,
  act: (transaction: Transaction) => ChangeResult<Value>,
): Promise<Value> {
  databaseOf(context);
  await context.live.indexKeys();
  if (context.live.awaitsMove) await knownCustomers(context);
  const outcome = await changeOnce(context, context.live.map, call, act);
  if ('message' in outcome)
    context.log.info({ ...outcome.details, ...call.actor }, outcome.message);
  return outcome.value;
}

/** Changes the bans, which are in the store and need no database. */
export async function changeBans<Value extends object | undefined>(
  context: Context,
  call: Call,
  act: (transaction: Transaction) => ChangeResult<Value>,
): Promise<Value> {
  const outcome = await changeOnce(context, context.live.banMap, call, act);
  if ('message' in outcome) await noteChange(context, call.actor, outcome.message, outcome.details);
  return outcome.value;
}

/** Makes a change whole or not at all, and once for each Idempotency-Key. A repeat gets the first answer. */
export async function changeOnce<Value extends object | undefined>(
  { live, log }: Pick<Context, 'live' | 'log'>,
  map: ReplicatedMap,
  { operation, names, sent, idempotencyKey, actor }: Repeatable,
  act: (transaction: Transaction) => ChangeResult<Value>,
): Promise<ChangeResult<Value> | Repeat<Value>> {
  const name = idempotencyKey && hash('sha256', idempotencyKey);
  const request = hash('sha256', JSON.stringify([operation, names, sent]));
  let tried: ChangeResult<Value> | undefined;
  const changing = map.change((transaction): ChangeResult<Value> | Repeat<Value> => {
    const done =
      read(transaction, 'done', name) ??
      read(map === live.map ? live.banMap : live.map, 'done', name);
    if (done?.request === request) return done.answer as Repeat<Value>;
    if (done)
      throw new ApiError(
        'IDEMPOTENCY_KEY_REUSED',
        'That Idempotency-Key was used for another request.',
      );
    const outcome = act(transaction);
    tried = outcome;
    transaction.audit = {
      at: Math.floor(map.now),
      ...actor,
      action: outcome.message,
      details: outcome.details,
    };
    // A new API key is shown once, so the stored answer leaves it out.
    const value = outcome.value && { ...outcome.value, key: undefined };
    if (name)
      write(transaction, 'done', name, { request, answer: { value } }, live.map.now + DAY_MS);
    return outcome;
  });
  return changing.catch((error) => {
    if (tried && error instanceof RemoteUnavailableError)
      log.warn({ ...tried.details, ...actor }, `may have ${tried.message}`);
    throw error;
  });
}

export const timeText = (epochMs: number | undefined): string | null =>
  epochMs === undefined ? null : new Date(epochMs).toISOString();
