// Finds the client behind the trusted proxies, and reports a set-up in which it cannot be found.

import type { Observer } from '../core/observer.ts';
import { type Address, clientAddress, parseAddress, type Trust } from '../http/address.ts';
import type { HeaderReader } from '../http/headers.ts';
import type { HttpRequest } from '../http/request.ts';

interface Received extends HeaderReader {
  readonly sent: HttpRequest;
  readonly trust: Trust;
  isFromProxy(): boolean;
}

/** Where proxies and CDNs commonly name the client. */
const USUAL_HEADERS = [
  'x-real-ip',
  'cf-connecting-ip',
  'true-client-ip',
  'fastly-client-ip',
  'x-envoy-external-address',
  'cloudfront-viewer-address',
  'x-client-ip',
  'forwarded',
  'x-forwarded-for',
];

/** `header` is the policy's `addressHeader`. */
export function findClient(
  request: Received,
  header: string | undefined,
  observer: Observer,
): Address {
  const { peer, forwardedFor } = request.sent;
  if (!request.isFromProxy()) {
    if (header && !forwardedFor && request.headers(header).length > 0)
      observer.ignoredForwardedFor?.(peer.text);
    return peer;
  }
  const client = clientIn(request, header ?? 'x-forwarded-for');
  if (client) return client;
  const other = USUAL_HEADERS.find((name) => clientIn(request, name));
  observer.unnamedClient?.(peer.text, other ?? header ?? 'x-forwarded-for', other !== undefined);
  return peer;
}

function clientIn(request: Received, header: string): Address | undefined {
  const { peer, forwardedFor = '' } = request.sent;
  const text = header === 'x-forwarded-for' ? forwardedFor : request.headers(header).join();
  if (text === '') return undefined;
  if (header === 'x-forwarded-for' || header === 'forwarded') {
    const chain = header === 'forwarded' ? forwardedChain(text) : text;
    const client = clientAddress(peer, chain, request.trust);
    return client === peer ? undefined : client;
  }
  // A proxy that adds its own after a caller's has the last word.
  const named = text.slice(text.lastIndexOf(',') + 1).trim();
  // CloudFront puts a port after an IPv6 address with no brackets.
  return parseAddress(named) ?? parseAddress(named.replace(/:\d+$/, ''));
}

/** The `for` of each element of RFC 7239's header, as X-Forwarded-For would list them. */
export function forwardedChain(header: string): string {
  // Quotes are paired from the right, so one that a caller leaves open cannot hide a proxy's element.
  const pieces = header.replace(/\\["\\]/g, '').split('"');
  const unquoted = pieces.map((piece, i) =>
    (pieces.length - i) % 2 === 0 && i > 0 ? piece.replace(/[,;=]/g, '_') : piece,
  );
  const elements = unquoted.join('').split(',');
  return elements
    .filter((element) => element.trim() !== '')
    .map((element) => {
      const [only, second] = element.split(';').filter((pair) => /^\s*for=/i.test(pair));
      // A port may be hidden behind a name such as `_a1`.
      return only && !second
        ? only
            .trim()
            .slice(4)
            .replace(/:_\S*$/, '') || 'unknown'
        : 'unknown';
    })
    .join();
}
