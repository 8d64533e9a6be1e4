import { RemoteUnavailableError } from '../core/replicated-map.ts';
import { ApiError } from './api-error.ts';
import type { ApiCall, Context } from './customers/call.ts';
import { changeOnce } from './customers/change.ts';
import type { KeyRequest } from './requests.ts';

/**
 * Acts once for each Idempotency-Key, and gives a repeat the first result. A balance cannot change
 * in one step with a record of that, so one record comes before the act and another after it.
 */
export async function once<Result extends object>(
  context: Pick<Context, 'live' | 'log'>,
  { action, idempotencyKey, actor, ...body }: KeyRequest,
  act: () => Promise<Result>,
): Promise<Result & { repeated?: true }> {
  if (idempotencyKey === undefined) return act();
  // The act has its own line in the log.
  const quiet = { live: context.live, log: context.log.child({}, { level: 'silent' }) };
  const call: ApiCall = { operation: action, names: [], query: {}, body, idempotencyKey, actor };
  const record = (suffix: string, value: () => object): ReturnType<typeof changeOnce> =>
    changeOnce(
      quiet,
      context.live.banMap,
      { ...call, idempotencyKey: idempotencyKey + suffix },
      () => ({
        status: 200,
        value: value(),
        message: '',
        details: {},
      }),
    ).catch((error: unknown) => {
      if (!(error instanceof RemoteUnavailableError)) throw error;
      throw new ApiError(
        'STORE_UNAVAILABLE',
        'Redis did not answer. Send the change again with the same Idempotency-Key.',
      );
    });

  const isRepeat = !('message' in (await record('', () => ({}))));
  const result = isRepeat ? undefined : await act();
  // No header has a line break, so this is nobody's own key.
  const { value } = await record('\nfinished', () => {
    if (result) return result;
    throw new ApiError(
      'OUTCOME_UNKNOWN',
      'An earlier try is still running or was cut short. Look the key up to see if it took effect.',
    );
  });
  return { ...(value as Result), repeated: isRepeat || undefined };
}
