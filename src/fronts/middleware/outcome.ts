// What every framework's request and response are told of a decision.

import type { Decision } from '../../core/decision.ts';
import type { AdmittedRequest } from '../../gate/responder.ts';
import type { HttpAnswer } from '../../http/answers.ts';
import type { HeaderList } from '../../http/fields.ts';
import { headersNamed } from '../../http/fields.ts';
import { setQuota } from '../../http/quota-headers.ts';
import type { Decided } from './options.ts';

/** The headers of a response that has yet to be sent. */
export interface Head {
  getHeader(name: string): unknown;
  setHeader(name: string, value: string): unknown;
}

export function tighterOf(earlier: Decision | undefined, latest: Decision): Decision {
  return latest.allowed && earlier && earlier.remaining < latest.remaining ? earlier : latest;
}

export function noteDecision(request: object, decision: Decision | undefined): void {
  const decided: Decided = request;
  if (decision) decided.rateLimit = tighterOf(decided.rateLimit, decision);
}

export function setHeaders(head: Head, headers: HeaderList): void {
  for (let i = 0; i < headers.length; i += 2) {
    const [name, value] = [headers[i] as string, headers[i + 1] as string];
    const earlier = name === 'vary' && head.getHeader(name);
    head.setHeader(name, earlier ? `${earlier}, ${value}` : value);
  }
}

export function setQuotaAndCors(
  head: Head,
  { quota, cors }: Pick<AdmittedRequest, 'quota' | 'cors'>,
): void {
  setQuota(quota, head);
  // Where the application has said who may read its response, that stands.
  if (cors && !head.getHeader('access-control-allow-origin')) setHeaders(head, cors);
}

/** What still holds of an answer when the application gives a body of its own. */
export function headersBesideBody({ headers }: HttpAnswer): HeaderList {
  return headersNamed(headers, (name) => !/^content-(type|length)$/.test(name));
}

/** To a framework, `undefined` or `'route'` in place of an error would let the request through. */
export function asError(thrown: unknown): Error {
  const isObject = typeof thrown === 'object' && thrown !== null;
  return isObject ? (thrown as Error) : new Error(`the rate limiter failed with ${String(thrown)}`);
}
