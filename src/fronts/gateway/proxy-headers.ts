import type { IncomingMessage } from 'node:http';
import type { TLSSocket } from 'node:tls';
import { type HeaderList, isQuotaHeader, leastRemaining } from '../../http/quota-headers.ts';
import type { PolicyRequest } from '../../policy/request.ts';
import type { Upstream } from '../../policy/settings.ts';

const HOP_BY_HOP = new Set([
  'connection',
  'keep-alive',
  'proxy-connection',
  'proxy-authenticate',
  'proxy-authorization',
  'te',
  'trailer',
  'transfer-encoding',
  'upgrade',
]);

/** The gateway writes these itself, or answers them. */
const REWRITTEN = new Set([
  'host',
  'expect',
  'x-forwarded-for',
  'x-forwarded-host',
  'x-forwarded-proto',
]);

// Some servers read `_` or `.` in a name as a hyphen, and some serve X-Original-URL for the path.
const FORWARDING = /^(x[-_.](forwarded[-_.]|real[-_.]ip$|(original|rewrite)[-_.]url$)|forwarded$)/;

/** What an untrusted peer says about earlier hops is dropped, so that an upstream can rely on it. */
export function requestHeaders(
  message: IncomingMessage,
  request: PolicyRequest,
  upstream: Upstream,
): HeaderList {
  const { rawHeaders, headers: sent } = message;
  const {
    peer: { text: peer },
    authority,
  } = request.sent;
  const trusted = request.isFromProxy();
  const named = namedIn(sent.connection);
  const headers: HeaderList = [];
  for (let i = 0; i < rawHeaders.length; i += 2) {
    const name = (rawHeaders[i] as string).toLowerCase();
    if (HOP_BY_HOP.has(name) || REWRITTEN.has(name) || named?.has(name)) continue;
    if (trusted || !FORWARDING.test(name)) {
      headers.push(rawHeaders[i] as string, rawHeaders[i + 1] as string);
    }
  }

  const earlier = (trusted ? sent : {}) as Record<string, string | undefined>;
  const chain = earlier['x-forwarded-for'];
  const host = earlier['x-forwarded-host'] ?? authority;
  const protocol = (message.socket as TLSSocket).encrypted ? 'https' : 'http';
  headers.push('x-forwarded-for', chain ? `${chain}, ${peer}` : peer);
  headers.push('x-forwarded-proto', earlier['x-forwarded-proto'] ?? protocol);
  if (host) headers.push('x-forwarded-host', host);
  if (authority && upstream.preserveHost) headers.push('host', authority);
  return headers;
}

export type ReceivedHeaders = Record<string, string | string[] | undefined>;

/** The upstream's headers with one set of quota headers: its own if they are tighter than ours. */
export function responseHeaders(received: ReceivedHeaders, ourQuota: HeaderList): HeaderList {
  const named = namedIn(received.connection);
  const headers: HeaderList = [];
  const theirQuota: HeaderList = [];
  for (const name in received) {
    if (HOP_BY_HOP.has(name) || name === 'content-length' || named?.has(name)) continue;
    const list = isQuotaHeader(name) ? theirQuota : headers;
    const value = received[name] as string | string[];
    if (typeof value === 'string') list.push(name, value);
    else for (const each of value) list.push(name, each);
  }
  const keepTheirs =
    theirQuota.length > 0 &&
    (ourQuota.length === 0 || leastRemaining(theirQuota) < leastRemaining(ourQuota));
  headers.push(...(keepTheirs ? theirQuota : ourQuota));
  // Last, because node:http garbles a non-ASCII Content-Disposition that follows it.
  const length = received['content-length'];
  if (typeof length === 'string') headers.push('content-length', length);
  return headers;
}

/** The further headers that a Connection header declares to be for this hop alone. */
function namedIn(connection: string | string[] | undefined): Set<string> | undefined {
  if (connection === undefined || connection === 'keep-alive') return undefined;
  return new Set(
    String(connection)
      .toLowerCase()
      .match(/[^\s,]+/g),
  );
}
