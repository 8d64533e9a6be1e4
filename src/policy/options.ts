// Readers of the options that a policy file and a middleware share. Each throws a RangeError.

import type { Settlement } from '../admission/settlement.ts';
import { amongHttpStatuses, GRPC_STATUSES, type GrpcStatusName } from '../core/grpc-status.ts';
import { entriesOf, readWholeNumber } from '../core/values.ts';
import { parseRange, type Trust } from '../http/address.ts';
import { parseHeaderName } from '../http/headers.ts';
import type { KeyOptions } from './keys.ts';

export const MAX_HOPS = 32;

export function readTrust(value: unknown): Trust {
  const isHopCount = typeof value !== 'object' && /^-?\d+$/.test(String(value));
  return isHopCount ? readWholeNumber(value, 0, MAX_HOPS) : entriesOf(value).map(parseRange);
}

export function readKeyOptions(ipv6Prefix: unknown = 64, fingerprint = true): KeyOptions {
  return { ipv6Prefix: readWholeNumber(ipv6Prefix, 1, 128), fingerprint };
}

/** The statuses that entries such as `404`, `4xx` and `UNAVAILABLE` stand for. */
export const readStatuses = (value: unknown): number[] => entriesOf(value).flatMap(parseStatuses);

export function settlementOf(
  settle: string | undefined,
  refundOn: number[] = [],
): Settlement | undefined {
  if (settle === undefined && refundOn.length === 0) return undefined;
  return { settle, refundOn: new Set(refundOn) };
}

/** Only the gateway reads a response's body. */
export function parseGatewaySettle(text: string): string {
  const field = /^\s*body\s*:\s*(\S.*)$/is.exec(text)?.[1];
  if (field !== undefined) return `body:${field.trim()}`;
  if (/^\s*(header|trailer)\s*:/i.test(text)) return parseSettle(text);
  throw new RangeError(`"${text}" is not of the form header:NAME or body:FIELD`);
}

export function parseSettle(text: string): string {
  const name = /^\s*(?:header|trailer)\s*:(.+)$/is.exec(text)?.[1];
  if (name === undefined) throw new RangeError(`"${text}" is not of the form header:NAME`);
  return parseHeaderName(name);
}

function parseStatuses(text: string): number[] {
  const code = GRPC_STATUSES.indexOf(text.toUpperCase() as GrpcStatusName);
  if (code !== -1) return [amongHttpStatuses(code)];
  const [, hundreds, rest] = /^\s*([1-5])(\d\d|xx)\s*$/i.exec(text) ?? [];
  if (rest === undefined)
    throw new RangeError(
      `"${text}" is not a status such as 404 or 5xx, or one of gRPC's such as UNAVAILABLE`,
    );
  if (rest.toLowerCase() !== 'xx') return [Number(text)];
  return Array.from({ length: 100 }, (_, i) => Number(hundreds) * 100 + i);
}
