import type { Call, Context } from '../api/call.ts';
import type { BalanceBody } from '../api/inputs.ts';
import { ApiError } from '../api-error.ts';
import { changeOnce } from '../customers/change.ts';

/**
 * Acts once for each Idempotency-Key, and gives a repeat the first result. A balance cannot change
 * in one step with a record of that, so one record comes before the act and another after it.
 */
export async function once<Result extends object>(
  context: Pick<Context, 'live' | 'log'>,
  { idempotencyKey, actor, body: { key, limit, plan, tokens } }: Call<unknown, BalanceBody>,
  act: () => Promise<Result>,
): Promise<Result & { repeated?: true }> {
  if (idempotencyKey === undefined) return act();
  // The act has its own line in the log.
  const quiet = { live: context.live, log: context.log.child({}, { level: 'silent' }) };
  const operation = tokens === undefined ? 'reset' : 'top-up';
  const call = { operation, names: [], sent: { key, limit, plan, tokens }, actor };
  const record = (suffix: string, value: () => object): Promise<{ value: object }> =>
    changeOnce(
      quiet,
      context.live.banMap,
      { ...call, idempotencyKey: idempotencyKey + suffix },
      () => ({
        value: value(),
        message: '',
        details: {},
      }),
    );

  const isRepeat = !('message' in (await record('', () => ({}))));
  const result = isRepeat ? undefined : await act();
  // No header has a line break, so this suffix cannot collide with a caller's Idempotency-Key.
  const { value } = await record('\nfinished', () => {
    if (result) return result;
    throw new ApiError(
      'OUTCOME_UNKNOWN',
      'An earlier try is still running or was cut short. Look the key up to see if it took effect.',
    );
  });
  return { ...(value as Result), repeated: isRepeat || undefined };
}
