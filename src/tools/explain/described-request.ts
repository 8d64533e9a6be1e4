// A request that a person has described, on the command line or in a file of cases.

import { Budget } from '../../core/budget.ts';
import type { FaultCode } from '../../core/observer.ts';
import { toWire } from '../../core/text.ts';
import type { Address } from '../../http/address.ts';
import { type Fields, fieldValue } from '../../http/fields.ts';
import { valuesOfHeader } from '../../http/headers.ts';
import { splitTarget } from '../../http/target.ts';
import { DecoderPool } from '../../metering/body/decoder-pool.ts';
import { BodyReader } from '../../metering/body/reader.ts';
import type { BodyFields, BodyNeeds } from '../../policy/body-fields.ts';
import type { Policy } from '../../policy/policy.ts';
import type { SentRequest } from '../../policy/request.ts';
import { createBudgets } from '../../transport/budgets.ts';
import { RequestBody } from '../../transport/request-body.ts';
import { sentRequestOf } from '../../transport/sent-request.ts';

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

/** It has the headers that any client would add, and is read as the gateway reads one. */
export function describedRequest(
  { method, target, authority }: RequestLine,
  given: readonly string[],
  peer: Address,
  body: Buffer,
): SentRequest {
  const hasBody = body.length > 0;
  const lacks = (name: string): boolean => valuesOfHeader(given, name).length === 0;
  const rawHeaders = [...given];
  // Only HTTP/1.0 may leave out its host, and that cannot ask for an upgrade.
  const host = authority ?? (lacks('upgrade') ? undefined : 'localhost');
  if (host !== undefined && lacks('host')) rawHeaders.push('host', host);
  if (hasBody && lacks('content-length') && lacks('transfer-encoding'))
    rawHeaders.push('content-length', `${body.length}`);
  const fields = fieldsOfWhole(rawHeaders, body);
  const connection =
    fieldValue(fields, 'connection')
      ?.toLowerCase()
      .split(/\s*,\s*/) ?? [];
  const sent = sentRequestOf(
    {
      method: method ?? (hasBody ? 'POST' : 'GET'),
      url: target,
      fields: { ...fields, connection },
      isLegacy: !fields.names.includes('host'),
    },
    peer,
  );
  // A gRPC call's messages are no body that a limit could read.
  return sent.isGrpc ? { ...sent, hasBody: false } : sent;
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
