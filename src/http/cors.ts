import type { IncomingMessage } from 'node:http';
import type { Cors } from '../policy/policy.ts';
import type { HeaderList } from './quota-headers.ts';

const ALLOW_ORIGIN = 'access-control-allow-origin';
const PREFLIGHT_LIFE_S = '600';

// Without Date, a page could not measure a reset against the server's clock.
const EXPOSED = [
  'retry-after, date, x-ratelimit-limit, x-ratelimit-remaining, x-ratelimit-reset',
  'ratelimit, ratelimit-policy, ratelimit-limit, ratelimit-remaining, ratelimit-reset',
].join(', ');

/** What lets the calling page read a response, if its origin is allowed. */
export function corsHeaders(
  { origins, credentials }: Cors,
  { headers }: IncomingMessage,
): HeaderList {
  const { origin } = headers;
  if (origins.includes('*')) return [ALLOW_ORIGIN, '*', 'access-control-expose-headers', EXPOSED];
  if (origin === undefined || !origins.includes(origin)) return ['vary', 'origin'];
  return [
    ...[ALLOW_ORIGIN, origin, 'access-control-expose-headers', EXPOSED, 'vary', 'origin'],
    ...(credentials ? ['access-control-allow-credentials', 'true'] : []),
  ];
}

/**
 * The headers that answer a preflight from an allowed origin. It is neither charged nor forwarded:
 * a page cannot read its refusal, and it would take the token that its request had waited for.
 */
export function preflightHeaders(
  cors: HeaderList,
  message: IncomingMessage,
): HeaderList | undefined {
  const method = message.headers['access-control-request-method'];
  if (message.method !== 'OPTIONS' || !method || cors[0] !== ALLOW_ORIGIN) return undefined;
  const names = message.headers['access-control-request-headers'];
  return [
    ...cors,
    ...['access-control-allow-methods', method, 'access-control-max-age', PREFLIGHT_LIFE_S],
    ...(names ? ['access-control-allow-headers', names] : []),
  ];
}

/** Where the upstream has said who may read its response, that stands. */
export function withCors(headers: HeaderList, cors: HeaderList | undefined): HeaderList {
  if (cors === undefined) return headers;
  const hasOwn = headers.some((text, i) => i % 2 === 0 && text === ALLOW_ORIGIN);
  return hasOwn
    ? [...without(cors, /^access-control-allow-/), ...headers]
    : [...cors, ...without(headers, /^access-control-allow-credentials$/)];
}

function without(headers: HeaderList, names: RegExp): HeaderList {
  return headers.filter((_, i) => !names.test(headers[i - (i % 2)] as string));
}
