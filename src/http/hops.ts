// What RFC 9110 (7.6.2 and 7.6.3) asks of a gateway: Max-Forwards and Via.

import type { HttpAnswer } from './answers.ts';
import type { HeaderList } from './fields.ts';
import { valuesOfHeader } from './headers.ts';
import { type HttpRequest, MAX_PASSES } from './request.ts';

const OUR_ENTRY = /^\s*\S+\s+weirgate($|\s)/;
const MOST_FORWARDS = 2 ** 31 - 1;

/** `version` is that of the HTTP in which the request came. */
export function viaAfter(earlier: string | undefined, version: string): string {
  return earlier ? `${earlier}, ${version} weirgate` : `${version} weirgate`;
}

export function isLooping({ rawHeaders }: HttpRequest): boolean {
  const lines = valuesOfHeader(rawHeaders, 'via');
  if (lines.length === 0) return false;
  const entries = lines.join(',').split(',');
  return entries.filter((entry) => OUR_ENTRY.test(entry)).length >= MAX_PASSES;
}

/** How many more times it may be forwarded. Only OPTIONS and TRACE can say, and only with a number. */
export function forwardsLeft({ method, rawHeaders }: HttpRequest): number | undefined {
  if (method !== 'OPTIONS' && method !== 'TRACE') return undefined;
  const text = valuesOfHeader(rawHeaders, 'max-forwards').join();
  return /^\d+$/.test(text) ? Math.min(Number(text), MOST_FORWARDS) : undefined;
}

/** Our answer as the final recipient. That to a TRACE repeats only headers that can hold no secret. */
export function lastHopAnswer(request: HttpRequest, headers: HeaderList): HttpAnswer {
  const { method, target, rawHeaders } = request;
  if (method === 'OPTIONS')
    return { status: 200, headers: [...headers, 'content-length', '0'], body: '' };
  const lines = ['host', 'via', 'max-forwards'].flatMap((name) =>
    valuesOfHeader(rawHeaders, name).map((value) => `${name}: ${value}\r\n`),
  );
  const body = `TRACE ${target} HTTP/1.1\r\n${lines.join('')}\r\n`;
  const type = ['content-type', 'message/http', 'x-content-type-options', 'nosniff'];
  return { status: 200, headers: [...headers, ...type, 'content-length', `${body.length}`], body };
}
