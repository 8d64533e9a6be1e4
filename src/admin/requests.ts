import type { IncomingMessage } from 'node:http';
import { MAX_COUNT } from '../core/rate.ts';
import { ApiError, badField } from './api-error.ts';
import type { Actor } from './customers/call.ts';

const MAX_BODY_KIB = 16;
const DEFAULT_TOP_COUNT = 10;
const MAX_TOP_COUNT = 100;

export const KEY_ACTIONS = ['lookup', 'reset', 'top-up'] as const;
export type KeyAction = (typeof KEY_ACTIONS)[number];

export interface KeyRequest {
  readonly action: KeyAction;
  readonly key: string;
  readonly limit: string | undefined;
  /** In lower case. */
  readonly plan: string | undefined;
  /** Set for a top-up. */
  readonly tokens: number | undefined;
  readonly idempotencyKey: string | undefined;
  readonly actor: Actor;
}

export interface TopQuery {
  readonly limit: string | undefined;
  readonly count: number;
  /** Whether a client has one entry, however many limits it is under. */
  readonly distinct: boolean;
}

const badRequest = (message: string): ApiError => new ApiError('BAD_REQUEST', message);

export function readTopQuery(query: URLSearchParams): TopQuery {
  const count = Number(query.get('count') || DEFAULT_TOP_COUNT);
  if (!Number.isInteger(count) || count < 1 || count > MAX_TOP_COUNT) {
    throw badRequest(`count must be a whole number from 1 to ${MAX_TOP_COUNT}.`);
  }
  const distinct = query.get('distinct') || 'false';
  if (distinct !== 'true' && distinct !== 'false')
    throw badRequest('distinct must be true or false.');
  return { limit: query.get('limit') || undefined, count, distinct: distinct === 'true' };
}

export function readIdempotencyKey({ headers }: IncomingMessage): string | undefined {
  const key = headers['idempotency-key'] as string | undefined;
  if (key === '') throw badField('Idempotency-Key', 'is empty');
  return key;
}

export async function readKeyRequest(
  action: KeyAction,
  message: IncomingMessage,
  actor: Actor,
): Promise<KeyRequest> {
  const body = await readJsonObject(message);
  const fields = ['key', 'limit', 'plan', ...(action === 'top-up' ? ['tokens'] : [])];
  if (Object.keys(body).some((name) => !fields.includes(name))) {
    throw badRequest(`The body may have only these fields: ${fields.join(', ')}.`);
  }
  const text = (name: string): string | undefined => {
    const value = body[name] ?? '';
    if (typeof value !== 'string') throw badRequest(`${name} must be a string.`);
    return value.trim() === '' ? undefined : value;
  };
  const [key, limit, plan] = [text('key'), text('limit'), text('plan')?.trim().toLowerCase()];
  if (key === undefined) throw badRequest('key is required.');
  if (limit === undefined && action !== 'lookup') throw badRequest('limit is required.');
  const tokens = action === 'top-up' ? readTokens(body.tokens) : undefined;
  return { action, key, limit, plan, tokens, idempotencyKey: readIdempotencyKey(message), actor };
}

function readTokens(value: unknown): number {
  const isWhole = typeof value === 'number' && Number.isInteger(value);
  if (isWhole && value >= 1 && value <= MAX_COUNT) return value;
  throw badRequest('tokens must be a whole number from 1 to 10^12.');
}

export async function readJsonObject(message: IncomingMessage): Promise<Record<string, unknown>> {
  // Another site can send this type only after a preflight, which is never granted.
  if (!/^application\/json\s*(;|$)/i.test(message.headers['content-type'] ?? '')) {
    throw new ApiError('NOT_JSON', 'Send the body with Content-Type: application/json.');
  }
  const text = await readBody(message, MAX_BODY_KIB * 1024).catch(() => {
    throw badRequest('The body was cut short.');
  });
  if (text === undefined)
    throw new ApiError('BODY_TOO_LARGE', `The body may have up to ${MAX_BODY_KIB} KiB.`);
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    throw badRequest('The body is not valid JSON.');
  }
  if (typeof value !== 'object' || value === null || Array.isArray(value)) {
    throw badRequest('The body must be a JSON object.');
  }
  return value as Record<string, unknown>;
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
