import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { ADMIN_ROLES } from '../config/admin-schema.ts';
import type { Admin, AdminRole, AdminToken } from '../config/config.ts';
import { bearerTokenIn, cameThroughProxy, isSecret, mayBeRebound } from '../fronts/access.ts';
import type { Address } from '../http/address.ts';
import { peerOf } from '../transport/peer.ts';
import type { Requester } from './api/call.ts';
import type { Access } from './api/route.ts';
import { ApiError } from './api-error.ts';

export interface Visitor {
  readonly peer: Address | undefined;
  readonly headers: IncomingHttpHeaders;
}

/** Throws unless the visitor may use the API. Gives its token, if there are any. */
export function guardApi(
  { peer, headers }: Visitor,
  tokens: Admin['tokens'],
): AdminToken | undefined {
  const token = tokenIn(headers, tokens);
  if (tokens !== undefined) {
    if (token === undefined) {
      throw new ApiError('UNAUTHORIZED', 'Send the admin token as Authorization: Bearer TOKEN.', {
        'www-authenticate': 'Bearer',
      });
    }
  } else if (peer?.ip.range() !== 'loopback' || cameThroughProxy(Object.keys(headers))) {
    throw new ApiError(
      'LOOPBACK_ONLY',
      'Without admin.token, only this machine is served, and not through a proxy.',
    );
  } else if (mayBeRebound(headers.host)) {
    throw new ApiError('UNTRUSTED_HOST', 'Without admin.token, use localhost or an IP address.');
  }
  if (isCrossSite(headers)) throw new ApiError('CROSS_SITE', 'Other sites may not use this API.');
  return token;
}

/** Throws unless the request may have what needs this access. */
export function authorize(
  { socket, headers }: IncomingMessage,
  tokens: Admin['tokens'],
  access: Access,
): Requester {
  const visitor = { peer: peerOf(socket), headers };
  const peer = socket.remoteAddress;
  if (access === 'scraper') guardMetrics(visitor, tokens);
  try {
    const { name, role = 'admin' } = guardApi(visitor, tokens) ?? {};
    if (access !== 'anyone' && access !== 'scraper') requireRole(role, access);
    return { actor: { by: name, peer }, role };
  } catch (error) {
    if (access !== 'anyone' && access !== 'scraper') throw error;
    return { actor: { by: undefined, peer }, role: undefined };
  }
}

export function requireRole(role: AdminRole | undefined, least: AdminRole, subject = 'This'): void {
  if (role && ADMIN_ROLES.indexOf(role) >= ADMIN_ROLES.indexOf(least)) return;
  throw new ApiError(
    'FORBIDDEN',
    `${subject} needs the role ${least}, and your token's is ${role}.`,
  );
}

/** Metrics are open to scrapers under any name, but not to a web page that has rebound its DNS name to this port. */
function guardMetrics({ headers }: Visitor, tokens: Admin['tokens']): void {
  if (!mayBeRebound(headers.host) || !mayBeFromPage(headers)) return;
  if (tokenIn(headers, tokens) !== undefined) return;
  throw new ApiError('UNTRUSTED_HOST', 'In a browser, use localhost or an IP address.');
}

function tokenIn(
  { authorization = '' }: IncomingHttpHeaders,
  tokens: Admin['tokens'],
): AdminToken | undefined {
  const sent = bearerTokenIn(authorization);
  return sent === undefined ? undefined : tokens?.find(({ secret }) => isSecret(sent, secret));
}

function mayBeFromPage(headers: IncomingHttpHeaders): boolean {
  const site = headers['sec-fetch-site'];
  if (site !== undefined) return site !== 'none';
  // Node's fetch sends this one alone. A browser never does, and a page cannot set it.
  if (headers['sec-fetch-mode'] !== undefined) return false;
  // Over plain HTTP there is no Sec-Fetch-Site. A page can change these, but not remove them all.
  return (
    headers['user-agent']?.startsWith('Mozilla/') === true ||
    ['accept-language', 'origin', 'referer'].some((name) => name in headers)
  );
}

function isCrossSite({ origin, host, 'sec-fetch-site': site }: IncomingHttpHeaders): boolean {
  // Sec-Fetch-Site stays true behind a proxy that rewrites Host.
  if (site !== undefined) return site !== 'same-origin' && site !== 'none';
  return origin !== undefined && URL.parse(origin)?.host !== host?.toLowerCase();
}
