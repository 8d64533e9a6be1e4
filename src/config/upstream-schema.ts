import { isIP } from 'node:net';
import { resolve } from 'node:path';
import { z } from 'zod';
import { toWire } from '../core/text.ts';
import { HOP_BY_HOP, hyphenated, parseHeaderName } from '../http/headers.ts';
import { isAuthority } from '../http/target.ts';
import { parsePathPattern } from '../policy/paths.ts';
import type { Route, Upstream } from '../policy/settings.ts';
import type { Endpoint } from '../transport/listen.ts';
import type { UpstreamUrl } from '../transport/upstream/settings.ts';
import {
  choice,
  duration,
  either,
  flag,
  ifOtherwiseSound,
  isMapValue,
  oneOrList,
  section,
  text,
} from './fields.ts';
import { matches, strictMatches } from './match-schema.ts';
import { certificateFile, fileContents, keyMismatchOf } from './network-schema.ts';

export const DEFAULT_TIMEOUT_MS = 60_000;
const CREDENTIAL = /^authorization$|(api|subscription|access)-?key$|-token$/;
const CALLERS_CREDENTIALS = ['authorization', 'x-api-key'];

const PROTOCOLS = ['http1', 'http2'] as const;
// The kernel cuts a longer path short without a word.
const LONGEST_SOCKET_PATH = 107;

interface WrittenUrl extends UpstreamUrl {
  readonly basePath: string;
}

function readSocketPath(written: string, folder: string): WrittenUrl {
  const name = written.replace(/^unix:(\/\/(?=\/))?/i, '');
  if (name === '' || name.includes(':'))
    throw new RangeError('must be unix: and the path of a socket, such as unix:/run/app.sock');
  const path = resolve(folder, name);
  if (Buffer.byteLength(path) > LONGEST_SOCKET_PATH)
    throw new RangeError(`names a socket whose whole path passes ${LONGEST_SOCKET_PATH} bytes`);
  return {
    origin: `unix:${path}`,
    host: 'localhost',
    isSecure: false,
    place: { path },
    basePath: '',
  };
}

// No message repeats the URL, which could hold a password.
function readUrl(written: string): WrittenUrl {
  const url = URL.parse(written.includes('://') ? written : `http://${written}`);
  if (url === null || !/^https?:$/.test(url.protocol) || /^\d+$|^\//.test(written)) {
    throw new RangeError('must be an http or https URL, such as http://127.0.0.1:3000');
  }
  if (url.username || url.password) throw new RangeError('cannot hold a user name or password');
  if (/[?#]/.test(written)) throw new RangeError('cannot have a query or a fragment');
  if (/\s/.test(written)) throw new RangeError('has a space: write several URLs as a list');
  const isSecure = url.protocol === 'https:';
  const place = {
    host: url.hostname.replace(/^\[|\]$/g, ''),
    port: Number(url.port || (isSecure ? 443 : 80)),
  };
  return {
    origin: url.origin,
    host: url.host,
    isSecure,
    place,
    basePath: url.pathname.replace(/\/+$/, ''),
  };
}

const urlsSchema = (folder: string): z.ZodType<WrittenUrl[]> =>
  oneOrList(
    text((written) =>
      /^unix:(?!\d+$)/i.test(written) ? readSocketPath(written, folder) : readUrl(written),
    ),
    { commas: true },
  )
    .refine(
      (list) => new Set(list.map(({ isSecure, basePath }) => isSecure + basePath)).size <= 1,
      'must all have the same scheme and path',
    )
    .refine(
      (list) => new Set(list.map(({ origin }) => origin)).size === list.length,
      'has a URL twice',
    );

const serverName = text((name) => {
  if (/^[\w-]+(\.[\w-]+)*$/.test(name) && isIP(name) === 0) return name;
  throw new RangeError('must be a host name, such as api.internal');
});

/** A map of the headers that a policy sets. No message repeats a value, which may be a secret. */
export const headersToSet = z
  .record(
    z.string(),
    text(
      (value) => {
        if (/[^\t -~\x80-\uffff]/.test(value)) throw new RangeError('has a control character');
        return toWire(value);
      },
      { type: ['string', 'number', 'boolean'] },
    ),
    { error: 'must be a map of header names to their values' },
  )
  .transform((written, context) => {
    const headers = new Map<string, string>();
    for (const [key, value] of Object.entries(written)) {
      try {
        const name = parseHeaderName(key);
        if (HOP_BY_HOP.has(name)) throw new Error('belongs to the connection, and cannot be set');
        if (headers.has(name)) throw new Error('is set twice');
        headers.set(name, value);
      } catch (error) {
        context.addIssue({ code: 'custom', path: [key], message: (error as Error).message });
      }
    }
    return headers;
  });

const addedHeaders = headersToSet
  .refine((headers) => isAuthority(headers.get('host') ?? ''), 'Host must be a host, with any port')
  .refine(
    (headers) =>
      ![...headers.keys()].some((name) =>
        /^(x-forwarded-(for|host|proto)|x-request-id|x-weirgate-.*|expect)$/.test(name),
      ),
    'cannot set Expect, X-Request-Id, X-Weirgate-*, or X-Forwarded-For, -Host or -Proto, which the gateway handles',
  );

export function upstreamSchema(folder: string): z.ZodType<Upstream> {
  const urls = urlsSchema(folder);
  const asMap = section({
    url: urls.describe(
      'One URL or unix:PATH, or a list to spread requests over. A path in it is a prefix.',
    ),
    timeout: duration(1).optional().describe('The wait for an answer to begin. Default: 60s.'),
    idleTimeout: duration(1).optional().describe('The wait when an answer stops. Default: 60s.'),
    headers: addedHeaders.optional().describe("Set on each request, in place of the caller's."),
    preserveHost: flag.optional().describe("Send the caller's Host. Default: only over http."),
    ca: certificateFile(folder).optional().describe('A PEM file of the certificates to trust.'),
    servername: serverName
      .optional()
      .describe("The name to ask for and to check under TLS. Default: the URL's."),
    cert: certificateFile(folder)
      .optional()
      .describe("A PEM file of the gateway's own certificate, for an upstream that asks for one."),
    key: fileContents(folder).optional().describe("A PEM file of that certificate's private key."),
    protocol: choice(PROTOCOLS)
      .optional()
      .describe('What requests other than gRPC calls go over. Default: http1.'),
  }).superRefine(({ url, servername, cert, key }, context) => {
    const refuse = (setting: string, message: string): void =>
      context.addIssue({ code: 'custom', path: [setting], message });
    if (!url[0]?.isSecure && (servername ?? cert ?? key))
      refuse(servername ? 'servername' : cert ? 'cert' : 'key', 'needs an https URL');
    else if (!cert !== !key)
      refuse(cert ? 'cert' : 'key', `needs ${cert ? 'key' : 'cert'} beside it`);
    const mismatch = cert && key && keyMismatchOf({ cert, key });
    if (mismatch) context.addIssue(mismatch);
  }, ifOtherwiseSound);
  return either(isMapValue, asMap, urls).transform((written): Upstream => {
    const options: z.output<typeof asMap> = Array.isArray(written) ? { url: written } : written;
    const { url: urls, ca, servername, cert, key, headers = new Map<string, string>() } = options;
    const first = urls[0] as WrittenUrl;
    const names = [...headers.keys()].map(hyphenated);
    const addsCredential = names.some((name) => CREDENTIAL.test(name));
    const replaced = [...names, ...(addsCredential ? CALLERS_CREDENTIALS : [])];
    return {
      name: urls
        .map(({ origin }) => origin)
        .sort()
        .join(' '),
      urls,
      basePath: first.basePath,
      timeoutMs: options.timeout ?? DEFAULT_TIMEOUT_MS,
      idleTimeoutMs: options.idleTimeout ?? DEFAULT_TIMEOUT_MS,
      headers: [...headers].filter(([name]) => name !== 'host').flat(),
      replaced: replaced.length > 0 ? new Set(replaced) : undefined,
      addsCredential,
      host: headers.get('host') ?? (options.preserveHost ? undefined : servername),
      // An HTTPS upstream is usually a named service that refuses other hosts.
      preserveHost: options.preserveHost ?? !first.isSecure,
      usesHttp2: options.protocol === 'http2',
      tls: { ca, servername, cert, key },
    };
  });
}

const prefix = text((written) => {
  const { segments, hasRest } = parsePathPattern(written);
  if (hasRest || segments.length === 0 || segments.some((each) => /^:|\*/.test(each))) {
    throw new RangeError('must be the plain start of a path, such as /reports');
  }
  return segments;
});

export function routeSchema(upstream: z.ZodType<Upstream>): z.ZodType<Route[]> {
  return section({
    match: matches('request').optional(),
    except: strictMatches('request', 'leave the route no request')
      .optional()
      .describe('Requests that the route does not take.'),
    exact: flag
      .optional()
      .describe('Heed letter case and a trailing slash, and tell HEAD from GET. Default: false.'),
    stripPrefix: prefix
      .optional()
      .describe('The start of the path, which the upstream does not get.'),
    upstream,
  }).transform((written, context): Route[] => {
    const { match: alternatives = [{}], except = [], stripPrefix, upstream } = written;
    const isExact = written.exact ?? false;
    const stray = alternatives
      .flatMap(({ path = [] }) => path)
      .find(({ segments, hasRest }) =>
        stripPrefix?.some((wanted, i) => {
          const segment = segments[i];
          return segment === undefined ? !hasRest : segment !== wanted && !/^:|\*/.test(segment);
        }),
      );
    const message = `is not the start of ${stray?.text}, so that path would never take this route`;
    if (stray) context.addIssue({ code: 'custom', path: ['stripPrefix'], message });
    return alternatives.map((match) => ({ match, except, isExact, stripPrefix, upstream }));
  });
}

const LOOPBACK = ['localhost', '127.0.0.1', '::1', '0.0.0.0', '::'];

/** Whether requests to this upstream would come straight back. */
export function pointsAt({ urls }: Upstream, { host = '::', port }: Endpoint): boolean {
  return urls.some(({ place }) => {
    if ('path' in place) return false;
    const sameHost =
      place.host === host || (LOOPBACK.includes(place.host) && LOOPBACK.includes(host));
    return sameHost && place.port === port;
  });
}
