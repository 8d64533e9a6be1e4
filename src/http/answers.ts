import { MAX_KEY_LENGTH, MAX_KEYS_PER_LIMIT } from '../core/key.ts';
import { toWire } from '../core/text.ts';
import type { HeaderList } from './fields.ts';
import { MAX_HEADER_KIB, MAX_JSON_DEPTH, MAX_PASSES, MAX_PATH_LENGTH } from './request.ts';

/** A response that Weirgate gives itself. */
export interface HttpAnswer {
  readonly status: number;
  readonly headers: HeaderList;
  /** One character for each byte. */
  readonly body: string;
}

const FAULTS = {
  BAD_REQUEST: [400, 'The request is malformed.'],
  BAD_PATH: [400, 'The path has a `..` segment, which this route does not take.'],
  KEY_TOO_LONG: [
    400,
    `A value that the request is limited by passes ${MAX_KEY_LENGTH} characters.`,
  ],
  TOO_MANY_VALUES: [
    400,
    `The request gives over ${MAX_KEYS_PER_LIMIT} different values for what it is limited by, or its path, query and headers have too many parts.`,
  ],
  AMBIGUOUS_CREDENTIALS: [
    400,
    'The credentials can be read in several ways. Send one key or token, with nothing around it.',
  ],
  BAD_BODY: [
    400,
    `A limit needs the body, which is malformed, is nested over ${MAX_JSON_DEPTH} deep, or has an unknown encoding.`,
  ],
  CANNOT_METER: [400, 'A limit cannot tell what this call would cost.'],
  NOT_FORWARDED: [400, 'The proxy did not pass on the original method and URI.'],
  UNKNOWN_CALLER: [401, 'The request needs a valid API key or token.'],
  KEY_PAUSED: [401, 'The API key is paused.'],
  BANNED: [403, 'The caller is banned.'],
  NO_ROUTE: [404, 'No route matches the request.'],
  REQUEST_TIMEOUT: [408, 'The request took too long to arrive.'],
  BODY_TOO_LARGE: [413, 'A limit needs the body, which is too large to read.'],
  PATH_TOO_LONG: [414, `The path passes ${MAX_PATH_LENGTH} characters.`],
  HEADERS_TOO_LARGE: [431, `The request line and headers pass ${MAX_HEADER_KIB} KiB.`],
  INTERNAL_ERROR: [500, 'The rate limiter failed.'],
  BAD_GATEWAY: [502, 'The upstream server cannot be reached, or broke off its answer.'],
  TOO_MANY_WAITING: [503, 'Too many requests are waiting.'],
  TOO_MANY_CONNECTIONS: [503, 'Too many connections are in use.'],
  STORE_UNAVAILABLE: [503, 'The rate limiter cannot reach its store.'],
  CUSTOMERS_UNAVAILABLE: [503, 'The key cannot be checked until the store is back.'],
  KEYS_UNAVAILABLE: [503, 'The keys to verify the token cannot be fetched.'],
  GATEWAY_TIMEOUT: [504, 'The upstream server did not answer in time.'],
  LOOP_DETECTED: [508, `The request is in a loop: it has been through ${MAX_PASSES} gateways.`],
} satisfies Record<string, [status: number, message: string]>;

const ADVICE: Record<number, HeaderList> = {
  401: ['www-authenticate', 'Bearer'],
  503: ['retry-after', '1'],
};

export function faultAnswer(
  code: keyof typeof FAULTS,
  headers: readonly string[] = [],
  requestId?: string,
  message = FAULTS[code][1],
): HttpAnswer {
  const [status] = FAULTS[code];
  return jsonAnswer(
    status,
    [...headers, ...(ADVICE[status] ?? []), ...(requestId ? ['x-request-id', requestId] : [])],
    toWire(JSON.stringify({ error: { code, message, requestId } })),
  );
}

export function jsonAnswer(status: number, headers: HeaderList, body: string): HttpAnswer {
  headers.push('content-type', 'application/json', 'content-length', `${body.length}`);
  return { status, headers, body };
}
