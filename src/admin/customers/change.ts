import { hash } from 'node:crypto';
import {
  RemoteUnavailableError,
  type ReplicatedMap,
  type Transaction,
} from '../../core/replicated-map.ts';
import { idOf, type Kind, type Records, read } from '../../customers/records.ts';
import { DAY_MS } from '../../customers/usage/rows.ts';
import { ApiError } from '../api-error.ts';
import type { Actor, ApiAnswer, ApiCall, Context, OpenDatabase } from './call.ts';

/** What a change answers, and what the log says of it. */
interface Outcome extends ApiAnswer {
  readonly message: string;
  readonly details: object;
}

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

/** Notes a change that was not made in the database, in the log and the audit log. */
export function noteChange(
  { live, database, log }: Pick<Context, 'live' | 'database' | 'log'>,
  actor: Actor,
  action: string,
  details: object,
): void {
  log.info({ ...details, ...actor }, action);
  database?.usage.record({ at: Math.floor(live.map.now), ...actor, action, details });
}

/** Changes the customers, with a line of the audit log in the same transaction. */
export async function change(
  context: Context,
  call: ApiCall,
  act: (transaction: Transaction) => Outcome,
): Promise<ApiAnswer> {
  databaseOf(context);
  const outcome = await changeOnce(context, context.live.map, call, act);
  if ('message' in outcome)
    context.log.info({ ...outcome.details, ...call.actor }, outcome.message);
  return { status: outcome.status, value: outcome.value };
}

/** Changes the bans, which are in the store and need no database. */
export async function changeBans(
  context: Context,
  call: ApiCall,
  act: (transaction: Transaction) => Outcome,
): Promise<ApiAnswer> {
  const outcome = await changeOnce(context, context.live.banMap, call, act);
  if ('message' in outcome) noteChange(context, call.actor, outcome.message, outcome.details);
  return { status: outcome.status, value: outcome.value };
}

/** Makes a change whole or not at all, and once for each Idempotency-Key. A repeat gets the first answer. */
export async function changeOnce(
  { live, log }: Pick<Context, 'live' | 'log'>,
  map: ReplicatedMap,
  call: ApiCall,
  act: (transaction: Transaction) => Outcome,
): Promise<Outcome | ApiAnswer> {
  const { operation, names, body, idempotencyKey, actor } = call;
  const name = idempotencyKey && hash('sha256', idempotencyKey);
  const request = hash('sha256', JSON.stringify([operation, names, body]));
  let tried: Outcome | undefined;
  const changing = map.change((transaction): Outcome | ApiAnswer => {
    const done =
      read(transaction, 'done', name) ??
      read(map === live.map ? live.banMap : live.map, 'done', name);
    if (done?.request === request) return done.answer as ApiAnswer;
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
    // An API key is shown once, and stored never.
    const value = outcome.value && { ...outcome.value, key: undefined };
    if (name)
      write(
        transaction,
        'done',
        name,
        { request, answer: { status: outcome.status, value } },
        live.map.now + DAY_MS,
      );
    return outcome;
  });
  return changing.catch((error) => {
    if (tried && error instanceof RemoteUnavailableError)
      log.warn({ ...tried.details, ...actor }, `may have ${tried.message}`);
    throw error;
  });
}

export const notFound = (noun: string): ApiError =>
  new ApiError('NOT_FOUND', `There is no such ${noun}.`);

export const readOnly = (noun: string): ApiError =>
  new ApiError('READ_ONLY', `That ${noun} is in the policy file, so change it there.`);

export const timeText = (epochMs: number | undefined): string | null =>
  epochMs === undefined ? null : new Date(epochMs).toISOString();
