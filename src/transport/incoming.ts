import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { isAuthority, splitTarget } from '../http/target.ts';
import { type Address, NOWHERE, parseAddress } from '../policy/address.ts';
import { valuesOfHeader } from '../policy/headers.ts';
import type { SentRequest } from '../policy/request.ts';

const peers = new WeakMap<Socket, Address>();

/** Undefined when the connection has already gone. */
export function peerOf(socket: Socket): Address | undefined {
  let peer = peers.get(socket);
  if (peer === undefined) {
    peer = parseAddress(socket.remoteAddress ?? '');
    if (peer) peers.set(socket, peer);
  }
  return peer;
}

/** It has a fault if an upstream might read it another way, or if its connection has gone. */
export function readRequest(message: IncomingMessage): SentRequest {
  const { method = '', url = '', headers, rawHeaders } = message;
  const [target, authority = headers.host] = splitTarget(url) ?? [];
  const peer = peerOf(message.socket);
  const isSound =
    peer !== undefined &&
    target !== undefined &&
    method !== 'CONNECT' &&
    (authority === undefined ? message.httpVersion !== '1.1' : isAuthority(authority)) &&
    (headers['transfer-encoding']?.toLowerCase() ?? 'chunked') === 'chunked' &&
    valuesOfHeader(rawHeaders, 'host').length <= 1;
  return {
    method,
    target: target ?? url,
    authority,
    rawHeaders,
    peer: peer ?? NOWHERE,
    forwardedFor: headers['x-forwarded-for'] as string | undefined,
    fault: isSound ? undefined : 'BAD_REQUEST',
  };
}
