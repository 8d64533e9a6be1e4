// Acts once for each Idempotency-Key. A charge and the record of it cannot be one atomic step, so the
// key is claimed before the act, and the answer is added after it.

import { hash } from 'node:crypto';
import { isMapValue } from '../../config/fields.ts';
import type { Records } from '../../core/shared-records.ts';
import { sleep } from '../../core/sleep.ts';
import { CallError } from './call-error.ts';
import type { RecordPlaces } from './record-places.ts';

export const MAX_IDEMPOTENCY_KEY_LENGTH = 255;
const KEPT_MS = 10 * 60_000;
/** The waits of a repeat for the first call's answer, which come to about two seconds. */
const WAITS_MS = [2, 4, 8, 16, 32, 64, 128, 256, 512, 1024];

export interface CallResult {
  readonly json: string;
  /** False for a refusal. It is not remembered, so that a retry after the wait can succeed. */
  readonly tookEffect: boolean;
  readonly isRepeat?: boolean;
}

const digestOf = (text: string): string => hash('sha256', text, 'base64url').slice(0, 22);

/** The order of an object's fields makes no difference. No call that can take effect is nested deeper than this. */
const inOrder = (value: unknown, depth = 3): unknown => {
  if (typeof value !== 'object' || value === null) return value;
  if (depth === 0) return null;
  const entries = Object.entries(value).map(
    ([name, each]) => [name, inOrder(each, depth - 1)] as const,
  );
  return isMapValue(value) ? entries.sort(([a], [b]) => (a < b ? -1 : 1)) : { list: entries };
};

export async function once(
  places: RecordPlaces,
  key: string,
  [path, body]: [path: string, body: object],
  act: () => CallResult | Promise<CallResult>,
): Promise<CallResult> {
  if (key === '' || key.length > MAX_IDEMPOTENCY_KEY_LENGTH)
    throw new CallError(
      'BAD_REQUEST',
      `must have 1 to ${MAX_IDEMPOTENCY_KEY_LENGTH} characters.`,
      'Idempotency-Key',
    );
  const name = `once.${digestOf(key)}`;
  // While the first call runs, the record holds only this claim. Its answer is then appended.
  const claim = digestOf(JSON.stringify([path, inOrder(body)]));
  let isTaken = false;
  for (const waitMs of WAITS_MS) {
    let place = places.of(name);
    const found: string | undefined = await place
      .swap(name, undefined, claim, KEPT_MS)
      .catch(() => {
        if (isTaken) return claim;
        place = places.local;
        return place.swap(name, undefined, claim, KEPT_MS);
      });
    if (found === undefined) return actAndRecord(places, place, name, claim, act);
    if (!found.startsWith(claim))
      throw new CallError(
        'IDEMPOTENCY_KEY_REUSED',
        'was first sent with another call.',
        'Idempotency-Key',
      );
    if (found !== claim)
      return { json: found.slice(claim.length), tookEffect: true, isRepeat: true };
    isTaken = true;
    await sleep(waitMs);
  }
  throw new CallError(
    'OUTCOME_UNKNOWN',
    'belongs to a call that is still running or was cut short, and may have been charged.',
    'Idempotency-Key',
  );
}

async function actAndRecord(
  { local }: RecordPlaces,
  place: Records,
  name: string,
  claim: string,
  act: () => CallResult | Promise<CallResult>,
): Promise<CallResult> {
  const record = (text: string | undefined): Promise<unknown> =>
    place.swap(name, claim, text, KEPT_MS).catch(() => local.set(name, text, KEPT_MS));
  try {
    const result = await act();
    await record(result.tookEffect ? claim + result.json : undefined);
    return result;
  } catch (error) {
    // Any other error may have come after the charge, so the key stays claimed.
    if (error instanceof CallError) await record(undefined);
    throw error;
  }
}
