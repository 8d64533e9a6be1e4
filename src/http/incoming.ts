import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import {
  type Address,
  clientAddress,
  isTrusted,
  parseAddress,
  type Trust,
} from '../policy/address.ts';
import { PolicyRequest } from '../policy/request.ts';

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

const ABSOLUTE_TARGET = /^https?:\/\/([^/?#]*)\/?(.*)$/i;
const AUTHORITY = /^(?:[\w.~-]*|\[[\w:.%]+\])(?::\d*)?$/;

export const isAuthority = (text: string): boolean => AUTHORITY.test(text);

/** A target's path and query, and its host if it is a whole URL. */
export function splitTarget(url: string): [target: string, authority?: string] | undefined {
  if (url.startsWith('/')) return [url];
  const [, authority, rest] = ABSOLUTE_TARGET.exec(url) ?? [];
  return authority === undefined ? undefined : [`/${rest}`, authority];
}

/** Reads what a policy needs. Undefined for a request that an upstream might read another way. */
export function readRequest(
  message: IncomingMessage,
  peer: Address,
  trust: Trust,
): PolicyRequest | undefined {
  const { method = '', url = '', headers, rawHeaders } = message;
  const [target, authority = headers.host] = splitTarget(url) ?? [];
  if (target === undefined || method === 'CONNECT') return undefined;
  if (authority === undefined ? message.httpVersion === '1.1' : !isAuthority(authority)) {
    return undefined;
  }
  const encoding = headers['transfer-encoding'];
  if (encoding !== undefined && encoding.toLowerCase() !== 'chunked') return undefined;

  const forwardedFor = headers['x-forwarded-for'] as string | undefined;
  const believed = forwardedFor !== undefined && isTrusted(peer, 0, trust);
  const address = believed ? clientAddress(peer, forwardedFor, trust) : peer;
  const request = new PolicyRequest(method, target, authority, address, rawHeaders);
  return request.headers('host').length > 1 ? undefined : request;
}
