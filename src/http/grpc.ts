// What gRPC adds to HTTP: its deadline, and our own answers in its form.

import type { Decision } from '../core/decision.ts';
import { amongHttpStatuses, GrpcStatus, type GrpcStatusName } from '../core/grpc-status.ts';
import { fromWire, toWire } from '../core/text.ts';
import type { HttpAnswer } from './answers.ts';
import { type Fields, fieldValue, type HeaderList, headersNamed } from './fields.ts';
import { valuesOfHeader } from './headers.ts';
import { headerText } from './quota-headers.ts';

/** The status in a call's trailers, or in the head of an answer that has nothing else. 0 if there is none. */
export function grpcStatusIn(fields: Fields): number {
  const code = fieldValue(fields, 'grpc-status');
  return code && /^\d{1,2}$/.test(code) ? amongHttpStatuses(Number(code)) : 0;
}

const UNIT_MS: Record<string, number> = { H: 3.6e6, M: 6e4, S: 1000, m: 1, u: 1e-3, n: 1e-6 };
const LONGEST_TIMEOUT = 99_999_999;

/** The milliseconds in a `grpc-timeout`. Undefined if it is malformed. */
export function readGrpcTimeout(text = ''): number | undefined {
  const [, count, unit = ''] = /^(\d{1,8})([HMSmun])$/.exec(text) ?? [];
  return count === undefined ? undefined : Number(count) * (UNIT_MS[unit] as number);
}

export const grpcTimeoutIn = (headers: readonly string[]): number | undefined =>
  readGrpcTimeout(valuesOfHeader(headers, 'grpc-timeout')[0]);

/** Takes the time that a call has waited here off its deadline. */
export function shortenDeadline(headers: HeaderList, waitedMs: number): void {
  for (let i = 0; i < headers.length; i += 2) {
    const ms =
      headers[i]?.toLowerCase() === 'grpc-timeout' ? readGrpcTimeout(headers[i + 1]) : undefined;
    if (ms !== undefined && ms <= LONGEST_TIMEOUT)
      headers[i + 1] = `${Math.max(1, Math.floor(ms - waitedMs))}m`;
  }
}

const NEAREST: Record<number, GrpcStatusName> = {
  400: 'INVALID_ARGUMENT',
  401: 'UNAUTHENTICATED',
  402: 'RESOURCE_EXHAUSTED',
  403: 'PERMISSION_DENIED',
  404: 'UNIMPLEMENTED',
  408: 'DEADLINE_EXCEEDED',
  413: 'RESOURCE_EXHAUSTED',
  414: 'INVALID_ARGUMENT',
  431: 'RESOURCE_EXHAUSTED',
  502: 'UNAVAILABLE',
  503: 'UNAVAILABLE',
  504: 'DEADLINE_EXCEEDED',
};

export const nearestGrpcStatus = (status: number): number =>
  GrpcStatus[NEAREST[status] ?? 'INTERNAL'];

const LONGEST_MESSAGE = 1000;

/** One of our own answers, in gRPC's terms. */
export interface CallError {
  readonly code: number;
  /** One character for each byte. */
  readonly message: string;
  readonly metadata: HeaderList;
}

/** A limit's refusal is RESOURCE_EXHAUSTED, whatever status the policy gives it. A pushback that is negative forbids a retry. */
export function grpcErrorOf({ status, headers, body }: HttpAnswer, decision?: Decision): CallError {
  const metadata = headersNamed(
    headers,
    (name) => !/^(content-|grpc-status$|grpc-message$)/.test(name),
  );
  const message = toWire(messageIn(fromWire(body)).slice(0, LONGEST_MESSAGE));
  if (decision?.allowed !== false || decision.reason === 'store-unavailable')
    return { code: nearestGrpcStatus(status), message, metadata };
  const { retryAfterMs } = decision;
  metadata.push(
    'grpc-retry-pushback-ms',
    `${Number.isFinite(retryAfterMs) ? Math.ceil(retryAfterMs) : -1}`,
  );
  return { code: GrpcStatus.RESOURCE_EXHAUSTED, message, metadata };
}

export const grpcTrailers = ({ code, message, metadata }: CallError): HeaderList => [
  ...metadata,
  'grpc-status',
  `${code}`,
  'grpc-message',
  headerText(fromWire(message)),
];

/** For a call whose answer has not begun. */
export function grpcAnswer(error: CallError): HttpAnswer {
  return {
    status: 200,
    headers: ['content-type', 'application/grpc', 'content-length', '0', ...grpcTrailers(error)],
    body: '',
  };
}

/** How many of a body's first bytes `mayStartCall` looks at. */
export const TELLING_BYTES = 8;
// Python reads JSON in big-endian UTF-16 and UTF-32 unasked, and those start with a zero too.
const WIDE_JSON = /^\0(?:[\t\n\r [{]\0|\0(?:\0[\t\n\r [{]|\xfe\xff)\0\0\0[\t-~])/;

/** A call's body is never read for a limit, so nothing else may pass for one. Each message starts with a flag. */
export const mayStartCall = (bytes: Uint8Array): boolean =>
  (bytes[0] ?? 0) <= 1 && !WIDE_JSON.test(String.fromCharCode(...bytes.subarray(0, TELLING_BYTES)));

/** A body that the policy words itself is the message as it stands. */
function messageIn(body: string): string {
  const [, code, message] =
    /^\{"error":\{"code":"(\w+)","message":("(?:[^"\\]|\\.)*")/.exec(body) ?? [];
  return message === undefined ? body : `${code}: ${JSON.parse(message)}`;
}

/** A server's timer may fire this much early. */
const TIMER_SLACK_MS = 2;

/** When a service that gets these headers at `now` may take the call's deadline to have passed. */
export function grpcExpiryOf(headers: readonly string[], now: number): number {
  return now + (grpcTimeoutIn(headers) ?? Number.POSITIVE_INFINITY) - TIMER_SLACK_MS;
}

/** A service might read a deadline in a `grpc-timeout` that we cannot read. */
export const isSoundTimeout = (text: string | undefined): boolean =>
  text === undefined || readGrpcTimeout(text) !== undefined;
