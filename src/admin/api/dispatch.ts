// Finds a request's route, checks the request against it, and runs its handler.

import type { IncomingMessage } from 'node:http';
import { isMapValue, section } from '../../config/fields.ts';
import { DiskUnavailableError, RemoteUnavailableError } from '../../core/replicated-map.ts';
import { DatabaseUnavailableError } from '../../customers/database/database.ts';
import { ApiError, badField } from '../api-error.ts';
import { json, type Reply } from '../reply.ts';
import { type Call, Content, type Requester } from './call.ts';
import { parse } from './fields.ts';
import type { Route } from './route.ts';
import { ROUTES } from './routes.ts';

const MAX_BODY_KIB = 16;
const NO_QUERY = section({});

export interface RouteMatch {
  readonly operation: string;
  readonly route: Route;
  /** The segments that stand in its braces, as they were sent. */
  readonly segments: readonly string[];
}

/** The routes at a path, by their methods. */
export function routesAt(path: string): Map<string, RouteMatch> {
  const sent = path.split('/');
  const found = new Map<string, RouteMatch>();
  for (const [operation, route] of Object.entries(ROUTES)) {
    const [method = '', pattern = ''] = operation.split(' ');
    const wanted = pattern.split('/');
    const isName = (i: number): boolean => wanted[i]?.startsWith('{') === true && sent[i] !== '';
    if (wanted.length === sent.length && wanted.every((each, i) => each === sent[i] || isName(i)))
      found.set(method, { operation, route, segments: sent.filter((_, i) => isName(i)) });
  }
  return found;
}

export const methodOf = ({ method = '' }: IncomingMessage): string =>
  method === 'HEAD' ? 'GET' : method;

export const pathOf = ({ url = '' }: IncomingMessage): string => url.split('?', 1)[0] as string;

export async function dispatch(
  match: RouteMatch,
  message: IncomingMessage,
  caller: Requester,
  handle: (call: Call) => Promise<unknown> | undefined,
): Promise<Reply> {
  const { status } = match.route;
  const answer = await handle(await callOf(match, message, caller))?.catch((error) => {
    throw asApiError(error, match.route);
  });
  if (answer instanceof Content) return { status, content: answer };
  return { status, content: answer === undefined ? undefined : json(answer) };
}

async function callOf(
  { operation, route, segments }: RouteMatch,
  message: IncomingMessage,
  caller: Requester,
): Promise<Call> {
  const idempotencyKey = message.headers['idempotency-key'] as string | undefined;
  if (idempotencyKey === '') throw badField('Idempotency-Key', 'is empty');
  const search = new URLSearchParams(message.url?.slice(pathOf(message).length));
  const query = Object.fromEntries([...search].filter(([, value]) => value !== ''));
  const sent = route.body ? await readJsonObject(message) : {};
  return {
    ...caller,
    operation,
    names: segments.map(decoded),
    // Probes and scrapers add parameters of their own.
    query: operation.includes(' /api/') ? parse<unknown>(route.query ?? NO_QUERY, query) : query,
    body: route.body && parse(route.body, sent),
    sent,
    idempotencyKey,
    onlyIfNew: route.conditional === true && message.headers['if-none-match'] === '*',
    upload: message,
  };
}

/** An outage is a 503 that names its cause. */
function asApiError(error: unknown, { once, upload }: Route): unknown {
  if (!(error instanceof RemoteUnavailableError)) return error;
  const server = error instanceof DatabaseUnavailableError ? 'The database' : 'Redis';
  const fault =
    error instanceof DiskUnavailableError
      ? 'The state folder cannot be written'
      : `${server} did not answer`;
  const advice = once
    ? 'The change may not have been made: send it again with the same Idempotency-Key.'
    : `Try again${upload ? ', with the whole file' : ''}.`;
  return new ApiError('STORE_UNAVAILABLE', `${fault} (${error.message}). ${advice}`);
}

function decoded(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    throw badField('name', 'has a malformed percent escape');
  }
}

/** No body counts as an empty one. */
async function readJsonObject(message: IncomingMessage): Promise<Record<string, unknown>> {
  const { headers } = message;
  if (headers['transfer-encoding'] === undefined && !Number(headers['content-length'])) return {};
  // Another site can send this type only after a preflight, which is never granted.
  if (!/^application\/(merge-patch\+)?json\s*(;|$)/i.test(headers['content-type'] ?? ''))
    throw new ApiError('NOT_JSON', 'Send the body with Content-Type: application/json.');
  const text = await readBody(message, MAX_BODY_KIB * 1024).catch(() => {
    throw new ApiError('BAD_REQUEST', 'The body was cut short.');
  });
  if (text === undefined)
    throw new ApiError('BODY_TOO_LARGE', `The body may have up to ${MAX_BODY_KIB} KiB.`);
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    throw new ApiError('BAD_REQUEST', 'The body is not valid JSON.');
  }
  if (isMapValue(value)) return value;
  throw new ApiError('BAD_REQUEST', 'The body must be a JSON object.');
}

/** Undefined for a body that is longer, whose rest is thrown away. */
async function readBody(message: IncomingMessage, maxBytes: number): Promise<string | undefined> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of message.iterator({ destroyOnReturn: false })) {
    bytes += chunk.length;
    if (bytes > maxBytes) break;
    chunks.push(chunk);
  }
  message.resume();
  return bytes > maxBytes ? undefined : Buffer.concat(chunks).toString();
}
