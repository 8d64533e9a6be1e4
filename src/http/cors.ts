import type { HttpAnswer } from './answers.ts';
import type { HeaderList } from './fields.ts';
import { headersNamed } from './fields.ts';
import type { HeaderReader } from './headers.ts';

export interface Cors {
  /** As a browser writes them, or `*`. */
  readonly origins: readonly string[];
  readonly credentials: boolean;
}

const ALLOW_ORIGIN = 'access-control-allow-origin';
const PREFLIGHT_LIFE_S = '600';

// Without Date, a page could not measure a reset against the server's clock.
const EXPOSED = [
  'retry-after, date, x-ratelimit-limit, x-ratelimit-remaining, x-ratelimit-reset',
  'ratelimit, ratelimit-policy, ratelimit-limit, ratelimit-remaining, ratelimit-reset',
  'x-budget-limit, x-budget-remaining, x-budget-currency, x-budget-reset',
].join(', ');

function allowsOrigin({ origins }: Cors, request: HeaderReader): boolean {
  return origins.includes('*') || origins.includes(request.headers('origin').join());
}

/** Whether a request is a browser's preflight from an allowed origin. */
export function isPreflight(cors: Cors, method: string, request: HeaderReader): boolean {
  return (
    method === 'OPTIONS' &&
    request.headers('access-control-request-method').some(Boolean) &&
    allowsOrigin(cors, request)
  );
}

/** What lets the calling page read a response, if its origin is allowed. */
export function corsHeaders(cors: Cors, request: HeaderReader): HeaderList {
  const { origins, credentials } = cors;
  if (origins.includes('*')) return [ALLOW_ORIGIN, '*', 'access-control-expose-headers', EXPOSED];
  if (!allowsOrigin(cors, request)) return ['vary', 'origin'];
  const origin = request.headers('origin').join();
  return [
    ...[ALLOW_ORIGIN, origin, 'access-control-expose-headers', EXPOSED, 'vary', 'origin'],
    ...(credentials ? ['access-control-allow-credentials', 'true'] : []),
  ];
}

export function preflightAnswer(request: HeaderReader): HttpAnswer {
  const method = request.headers('access-control-request-method').join(', ');
  const names = request.headers('access-control-request-headers').join(', ');
  const headers = [
    'access-control-allow-methods',
    method,
    'access-control-max-age',
    PREFLIGHT_LIFE_S,
  ];
  if (names) headers.push('access-control-allow-headers', names);
  return { status: 204, headers, body: '' };
}

/** Where the upstream has said who may read its response, that stands. */
export function withCors(headers: HeaderList, cors: HeaderList | undefined): HeaderList {
  if (cors === undefined) return headers;
  const hasOwn = headers.some((text, i) => i % 2 === 0 && text === ALLOW_ORIGIN);
  return hasOwn
    ? [...headersNamed(cors, (name) => !name.startsWith('access-control-allow-')), ...headers]
    : [...cors, ...headersNamed(headers, (name) => name !== 'access-control-allow-credentials')];
}
