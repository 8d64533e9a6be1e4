// Our answers to a call to a model, in the form that its SDK or agent acts rightly on.

import type { Decision } from '../../core/decision.ts';
import { fromWire, toWire } from '../../core/text.ts';
import type { HttpAnswer } from '../../http/answers.ts';
import type { HeaderList } from '../../http/fields.ts';
import { type Refusal, type Refused, refusalAnswer } from '../../http/refusal.ts';
import type { Api } from './api.ts';

// The SDKs sleep for as long as they are told, which for a monthly budget would be weeks.
const LONGEST_RETRY_MS = 60_000;
/** The wait when it is other calls' reservations that fill a budget. Nobody knows when those end. */
export const WAIT_FOR_RESERVATIONS_MS = 5000;

const MS_PER_HOUR = 3_600_000;

export interface RefusedCall {
  readonly api: Api;
  readonly requestId: string;
  readonly quota: HeaderList;
  /** What the policy says itself, which outranks the rest. */
  readonly own: Refusal | undefined;
}

/** `isHeldByOthers` says that the call would fit if the calls in flight gave their reservations back. */
export function callRefusal(
  decision: Decision,
  call: RefusedCall,
  isHeldByOthers: boolean,
): HttpAnswer {
  const { reason, limitedBy, outcomes, retryAfterMs } = decision;
  if (isHeldByOthers && retryAfterMs > LONGEST_RETRY_MS && reason !== 'never-fits')
    return rateRefusal(
      { reason: 'rate-limited', limitedBy, outcomes, retryAfterMs: WAIT_FOR_RESERVATIONS_MS },
      call,
    );
  if (Number.isFinite(retryAfterMs)) return rateRefusal(decision, call);
  const answer = refusalAnswer(decision, call.quota, call.requestId, call.own);
  // Agents try a 403 again, or take it to mean that the model is closed to them.
  const isOurs = answer.status === 403 && call.own?.status !== 403;
  return finalRefusal(isOurs ? { ...answer, status: 400 } : answer, call.api);
}

export function rateRefusal(
  refused: Refused,
  { api, requestId, quota, own }: RefusedCall,
): HttpAnswer {
  const isLasting = refused.retryAfterMs > LONGEST_RETRY_MS;
  const advice: [string, string] = isLasting
    ? ['x-should-retry', 'false']
    : ['retry-after-ms', `${refused.retryAfterMs}`];
  const body = {
    text: JSON.stringify(api.maker.refusal(messageFor(refused), isLasting)),
    isJson: true,
  };
  return refusalAnswer(refused, quota, requestId, {
    body,
    ...own,
    headers: new Map([advice, ...(own?.headers ?? [])]),
  });
}

/** An agent shows this to its user, to whom a wait of millions of seconds would mean nothing. */
function messageFor({ retryAfterMs }: Refused): string {
  const hours = Math.ceil(retryAfterMs / MS_PER_HOUR);
  if (hours < 2) return 'Rate limit exceeded ({limit}). Retry in {retryAfter} s.';
  const wait = hours > 48 ? `${Math.ceil(hours / 24)} days` : `${hours} hours`;
  return `The limit {limit} is spent. It has room again within ${wait}.`;
}

/** One of our own errors, in the maker's form. A body that the policy words itself is left as it is. */
export function finalRefusal(answer: HttpAnswer, { maker }: Api): HttpAnswer {
  if (maker.finalRefusal === undefined || !answer.body.startsWith('{"error":{"code":"'))
    return answer;
  const body = toWire(JSON.stringify(maker.finalRefusal(JSON.parse(fromWire(answer.body)).error)));
  const headers = answer.headers.map((text, i, all) =>
    all[i - 1] === 'content-length' ? `${body.length}` : text,
  );
  return { status: answer.status, headers, body };
}
