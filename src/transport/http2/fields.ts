// This folder is HTTP/2 through the gateway, on node:http2. This file turns its headers into ours, and back.

import type { OutgoingHttpHeaders } from 'node:http2';
import type { Fields } from '../../http/fields.ts';
import { HOP_BY_HOP } from '../../http/headers.ts';

const NO_WORDS: readonly string[] = [];

/** `raw` is names and values in turn. A cookie may come in crumbs, which HTTP/1.1 would read as several headers. */
export function fieldsOf(raw: readonly string[], hasEnded: boolean): Fields {
  const [rawHeaders, names]: [string[], string[]] = [[], []];
  let framing: Fields['framing'] = hasEnded ? undefined : 'chunked';
  let cookieAt = 0;
  for (let i = 0; i < raw.length; i += 2) {
    const name = raw[i] as string;
    const value = raw[i + 1] as string;
    if (name.startsWith(':')) continue;
    if (name === 'content-length') framing = Number(value);
    if (name === 'cookie' && cookieAt > 0) {
      rawHeaders[cookieAt] += `; ${value}`;
      continue;
    }
    if (name === 'cookie') cookieAt = rawHeaders.length + 1;
    rawHeaders.push(name, value);
    names.push(name);
  }
  return { rawHeaders, names, framing, connection: NO_WORDS };
}

/** Headers as Node takes them. It throws for one that belongs to a connection, and for some that are repeated. */
export function outgoingHeaders(list: readonly string[]): OutgoingHttpHeaders {
  const headers: Record<string, string | string[]> = Object.create(null);
  for (let i = 0; i < list.length; i += 2) {
    const name = (list[i] as string).toLowerCase();
    const value = list[i + 1] as string;
    if (HOP_BY_HOP.has(name) || name === 'http2-settings') continue;
    const earlier = headers[name];
    if (earlier === undefined) headers[name] = value;
    else if (!JOINED.test(name)) headers[name] = [earlier, value].flat();
    else headers[name] = `${earlier}${name === 'cookie' ? '; ' : ', '}${value}`;
  }
  return headers;
}

/** gRPC's clients read joined metadata as one value, so only the names that Node will not repeat are joined. */
const JOINED =
  /^(cookie|access-control-.*|age|authorization|content-.*|date|dnt|etag|expires|from|host|if-.*|last-modified|location|max-forwards|range|referer|retry-after|tk|upgrade-insecure-requests|user-agent|x-content-type-options)$/;
