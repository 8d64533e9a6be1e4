import { hash, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import type { Admin } from '../config/config.ts';
import { type Address, parseAddress } from '../http/address.ts';
import { normalHost } from '../policy/request.ts';
import { ApiError } from './api-error.ts';

const PROXY_HEADER = /^(forwarded|via|x-real-ip|x-forwarded-.*)$/;

export interface Visitor {
  readonly peer: Address | undefined;
  readonly headers: IncomingHttpHeaders;
}

/** Throws unless the visitor may use the API. */
export function guardApi({ peer, headers }: Visitor, token: Admin['token']): void {
  if (token !== undefined) {
    if (holderOf(headers, token) === undefined) {
      throw new ApiError('UNAUTHORIZED', 'Send the admin token as Authorization: Bearer TOKEN.', {
        'www-authenticate': 'Bearer',
      });
    }
  } else if (peer?.ip.range() !== 'loopback' || cameThroughProxy(headers)) {
    throw new ApiError(
      'LOOPBACK_ONLY',
      'Without admin.token, only this machine is served, and not through a proxy.',
    );
  } else if (mayBeRebound(headers)) {
    throw new ApiError('UNTRUSTED_HOST', 'Without admin.token, use localhost or an IP address.');
  }
  if (isCrossSite(headers)) throw new ApiError('CROSS_SITE', 'Other sites may not use this API.');
}

export function mayUseApi(visitor: Visitor, token: Admin['token']): boolean {
  try {
    guardApi(visitor, token);
    return true;
  } catch {
    return false;
  }
}

/** Metrics are open to scrapers under any name, but not to a page whose own name now leads here. */
export function guardMetrics({ headers }: Visitor, token: Admin['token']): void {
  if (!mayBeRebound(headers) || !mayBeFromPage(headers)) return;
  if (holderOf(headers, token) !== undefined) return;
  throw new ApiError('UNTRUSTED_HOST', 'In a browser, use localhost or an IP address.');
}

/** The name of the token that a request has. A token that stands alone is called `admin`. */
export function holderOf(
  { authorization = '' }: IncomingHttpHeaders,
  token: Admin['token'],
): string | undefined {
  const sent = /^bearer +(.+)$/i.exec(authorization)?.[1];
  if (sent === undefined) return undefined;
  // Digests have one length, so the time tells nothing of the token's.
  const digestOf = (bytes: Buffer): Buffer => hash('sha256', bytes, 'buffer');
  const named = Object.entries(typeof token === 'string' ? { admin: token } : (token ?? {}));
  return named.find(([, each]) =>
    timingSafeEqual(digestOf(Buffer.from(sent, 'latin1')), digestOf(Buffer.from(each))),
  )?.[0];
}

function cameThroughProxy(headers: IncomingHttpHeaders): boolean {
  return Object.keys(headers).some((name) => PROXY_HEADER.test(name));
}

/** Whether the host is a name that someone else's DNS could point at this port. */
function mayBeRebound({ host }: IncomingHttpHeaders): boolean {
  if (host === undefined) return false;
  const name = normalHost(host);
  return !/(^|\.)localhost$/.test(name) && parseAddress(name) === undefined;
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
  // The browser's own word also holds behind a proxy that rewrites Host.
  if (site !== undefined) return site !== 'same-origin' && site !== 'none';
  return origin !== undefined && URL.parse(origin)?.host !== host?.toLowerCase();
}
