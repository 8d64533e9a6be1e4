import { isGrpcType } from '../core/grpc-status.ts';
import type { Address } from '../http/address.ts';
import { fieldValue } from '../http/fields.ts';
import { isSoundTimeout } from '../http/grpc.ts';
import type { HttpRequest } from '../http/request.ts';
import { isAuthority, splitTarget } from '../http/target.ts';
import type { RequestHead as ParsedHead } from './http1/parser.ts';

type RequestHead = Omit<ParsedHead, 'keepsAlive'>;

/** It has a fault if an upstream might read it another way, or if it asks for what we do not do. */
export function sentRequestOf(head: RequestHead, peer: Address): HttpRequest {
  const { method, url, fields, isLegacy } = head;
  // Two lines are joined by a comma, which no authority has.
  const host = fieldValue(fields, 'host');
  const parts = splitTarget(url);
  const authority = parts?.[1] ?? host;
  const expectation = fieldValue(fields, 'expect');
  const isGrpc = method === 'POST' && isGrpcType(fieldValue(fields, 'content-type'));
  const isSound =
    (!isGrpc || isSoundTimeout(fieldValue(fields, 'grpc-timeout'))) &&
    parts !== undefined &&
    !(method.length === 7 && method.toUpperCase() === 'CONNECT') &&
    (host === undefined ? isLegacy : isAuthority(host)) &&
    (authority === host || (authority !== '' && isAuthority(authority as string))) &&
    (expectation === undefined || expectation.toLowerCase() === '100-continue');
  return {
    method,
    target: parts?.[0] ?? url,
    authority,
    rawHeaders: fields.rawHeaders,
    peer,
    forwardedFor: fieldValue(fields, 'x-forwarded-for'),
    hasBody: Boolean(fields.framing),
    opensTunnel: asksForWebSocket(head),
    isGrpc,
    fault: isSound ? undefined : 'BAD_REQUEST',
  };
}

/**
 * Only a WebSocket may leave HTTP. After any other upgrade, such as h2c, a caller could send
 * requests that no limit sees, so those are served as the plain requests that they also are.
 */
function asksForWebSocket({ method, fields, isLegacy }: RequestHead): boolean {
  return (
    fields.connection.includes('upgrade') &&
    method === 'GET' &&
    !isLegacy &&
    !fields.framing &&
    fieldValue(fields, 'upgrade')?.toLowerCase() === 'websocket'
  );
}
