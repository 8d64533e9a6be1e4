// A request that a person has described, on the command line or in a file of cases.

import { Budget } from '../../core/budget.ts';
import type { FaultCode } from '../../core/observer.ts';
import { toWire } from '../../core/text.ts';
import type { Address } from '../../http/address.ts';
import type { Fields } from '../../http/fields.ts';
import { valuesOfHeader } from '../../http/headers.ts';
import { splitTarget } from '../../http/target.ts';
import { DecoderPool } from '../../metering/body/decoder-pool.ts';
import { BodyReader } from '../../metering/body/reader.ts';
import type { BodyFields, BodyNeeds } from '../../policy/body-fields.ts';
import type { Policy } from '../../policy/policy.ts';
import type { SentRequest } from '../../policy/request.ts';
import { createBudgets } from '../../transport/budgets.ts';
import { RequestBody } from '../../transport/request-body.ts';

/** Who connects, unless it is stated. */
export const DEFAULT_ADDRESS = '192.0.2.1';

export interface RequestLine {
  readonly method: string | undefined;
  readonly target: string;
  readonly authority: string | undefined;
}

export const isToken = (text: string): boolean => /^[\w!#$%&'*+.^`|~-]+$/.test(text);

/** Reads an optional method, and a URL or a path. Throws a RangeError that says what to mend. */
export function readRequestLine(words: readonly string[]): RequestLine {
  const url = words.at(-1) as string;
  const method = words.slice(0, -1).join(' ').toUpperCase() || undefined;
  if (method !== undefined && !isToken(method))
    throw new RangeError(`"${method}" is not an HTTP method: write it first, as in POST /login`);
  const [target, authority] = splitTarget(toWire(url.replace(/#.*/, ''))) ?? [];
  if (target === undefined)
    throw new RangeError(`"${url}" is not a URL, or a path that starts with a slash`);
  return { method, target, authority };
}

export function describedRequest(
  { method, target, authority }: RequestLine,
  rawHeaders: readonly string[],
  peer: Address,
  body: Buffer,
): SentRequest {
  const hasBody = body.length > 0;
  return {
    method: method ?? (hasBody ? 'POST' : 'GET'),
    target,
    authority: valuesOfHeader(rawHeaders, 'host')[0] ?? authority,
    rawHeaders,
    peer,
    forwardedFor: valuesOfHeader(rawHeaders, 'x-forwarded-for').join() || undefined,
    hasBody,
  };
}

/** The head of a message whose whole body is known. */
export function fieldsOfWhole(rawHeaders: readonly string[], body: Buffer): Fields {
  const names = rawHeaders.filter((_, i) => i % 2 === 0).map((name) => name.toLowerCase());
  return { rawHeaders: [...rawHeaders], names, framing: body.length, connection: [] };
}

/** What the gateway's own reader finds in a body that has all arrived. */
export async function readWholeBody(
  { maxBody }: Policy,
  { rawHeaders }: SentRequest,
  bytes: Buffer,
  needs: BodyNeeds,
): Promise<BodyFields | FaultCode> {
  const body = new RequestBody(() => {});
  body.add(bytes, true);
  const budgets = { ...createBudgets({}), bytes: new Budget(Number.POSITIVE_INFINITY) };
  const reader = new BodyReader(
    { body, fields: fieldsOfWhole(rawHeaders, bytes), evict() {} },
    { needs, maxBytes: maxBody, client: '', budgets, decoders: new DecoderPool() },
  );
  let found: BodyFields | FaultCode = 'BAD_BODY';
  await reader.run(async (fields) => {
    found = fields;
    return false;
  });
  reader.close();
  return found;
}
