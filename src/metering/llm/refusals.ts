import type { Refusal } from '../../http/refusal.ts';
import type { PolicyRequest } from '../../policy/request.ts';
import { apisOf } from './requests.ts';

// The SDKs sleep for as long as they are told, which for a monthly budget would be weeks.
const LONGEST_RETRY_MS = 60_000;

const message = 'Rate limit exceeded ({limit}). Retry in {retryAfter} s.';

const BODIES = {
  openai: {
    error: { message, type: 'rate_limit_error', param: null, code: 'rate_limit_exceeded' },
  },
  anthropic: {
    type: 'error',
    error: { type: 'rate_limit_error', message },
    request_id: '{requestId}',
  },
  gemini: { error: { code: 429, message, status: 'RESOURCE_EXHAUSTED' } },
};

/** A refusal as the SDK of the request's API expects it, under whatever the policy says itself. */
export function refusalForSdk(
  request: PolicyRequest,
  retryAfterMs: number,
  own: Refusal | undefined,
): Refusal | undefined {
  const [api] = apisOf(request);
  if (api === undefined) return own;
  const advice: [string, string] =
    retryAfterMs > LONGEST_RETRY_MS
      ? ['x-should-retry', 'false']
      : ['retry-after-ms', `${retryAfterMs}`];
  const body = { text: JSON.stringify(BODIES[api.maker]), isJson: true };
  return { body, ...own, headers: new Map([advice, ...(own?.headers ?? [])]) };
}
