import { hash } from 'node:crypto';
import { RemoteUnavailableError, type Transaction } from '../../core/replicated-map.ts';
import { idOf, type Kind, type Records, read } from '../../customers/records.ts';
import { DAY_MS } from '../../customers/usage-counter.ts';
import { ApiError } from '../api-error.ts';
import type { ApiAnswer, ApiCall, Context } from './call.ts';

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

/** Makes a change whole or not at all, once for each Idempotency-Key, and logs it. */
export async function change(
  { live, log }: Pick<Context, 'live' | 'log'>,
  call: ApiCall,
  act: (transaction: Transaction) => Outcome,
): Promise<ApiAnswer & { isRepeat?: true }> {
  const { operation, names, body, idempotencyKey, actor } = call;
  const name = idempotencyKey && hash('sha256', idempotencyKey);
  const request = hash('sha256', JSON.stringify([operation, names, body]));
  let tried: Outcome | undefined;
  const changing = live.map.change((transaction): Outcome | (ApiAnswer & { isRepeat: true }) => {
    const done = read(transaction, 'done', name);
    if (done?.request === request) return { ...(done.answer as ApiAnswer), isRepeat: true };
    if (done)
      throw new ApiError(
        'IDEMPOTENCY_KEY_REUSED',
        'That Idempotency-Key was used for another request.',
      );
    const outcome = act(transaction);
    tried = outcome;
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
  const outcome = await changing.catch((error) => {
    if (tried && error instanceof RemoteUnavailableError)
      log.warn({ ...tried.details, ...actor }, `may have ${tried.message}`);
    throw error;
  });
  if ('isRepeat' in outcome) return outcome;
  log.info({ ...outcome.details, ...actor }, outcome.message);
  return { status: outcome.status, value: outcome.value };
}

export const notFound = (noun: string): ApiError =>
  new ApiError('NOT_FOUND', `There is no such ${noun}.`);

export const readOnly = (noun: string): ApiError =>
  new ApiError('READ_ONLY', `That ${noun} is in the policy file, so change it there.`);

export const timeText = (epochMs: number | undefined): string | null =>
  epochMs === undefined ? null : new Date(epochMs).toISOString();
