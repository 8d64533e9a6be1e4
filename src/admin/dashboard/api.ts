import type { Balances, KeyQuery, Status, Top } from './api-types.ts';
import { savedToken } from './saved-token.ts';

const TIMEOUT_MS = 8000;

export class ApiError extends Error {
  /** Undefined when nothing came back. */
  readonly status: number | undefined;

  constructor(message: string, status?: number) {
    super(message);
    this.status = status;
  }
}

/** A header holds one byte for each character. */
const asUtf8Bytes = (text: string): string =>
  String.fromCharCode(...new TextEncoder().encode(text));

async function request<T>(path: string, body?: object): Promise<T> {
  const headers = new Headers(body && { 'content-type': 'application/json' });
  const token = savedToken.get();
  if (token) headers.set('authorization', `Bearer ${asUtf8Bytes(token)}`);
  const response = await fetch(`api/${path}`, {
    method: body ? 'POST' : 'GET',
    headers,
    body: body && JSON.stringify(body),
    cache: 'no-store',
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw new ApiError('The node did not answer.');
  });
  // A proxy in between may answer with a page of its own.
  const answer: unknown = await response.json().catch(() => undefined);
  if (response.ok && answer) return answer as T;
  const message = (answer as { error?: { message?: string } } | undefined)?.error?.message;
  throw new ApiError(message ?? `Unexpected answer, status ${response.status}.`, response.status);
}

export const api = {
  status: (): Promise<Status> => request('status'),
  top: (count: number, limit: string | undefined): Promise<Top> =>
    request(`top?${new URLSearchParams({ count: String(count), ...(limit && { limit }) })}`),
  lookUp: (query: KeyQuery): Promise<Balances> => request('keys/lookup', query),
  reset: (query: KeyQuery): Promise<Balances> => request('keys/reset', query),
  topUp: (query: KeyQuery, tokens: number): Promise<Balances> =>
    request('keys/top-up', { ...query, tokens }),
};
