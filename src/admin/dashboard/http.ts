import { savedToken } from './saved-token.ts';

const TIMEOUT_MS = 30_000;

export class ApiError extends Error {
  /** Undefined when nothing came back. */
  readonly status: number | undefined;

  constructor(message: string, status?: number) {
    super(message);
    this.status = status;
  }
}

export type Query = Readonly<Record<string, string | undefined>>;

/** Leaves out what is empty. */
export function withQuery(path: string, query: Query): string {
  const given = Object.entries(query).filter((entry): entry is [string, string] =>
    Boolean(entry[1]),
  );
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

/** A header holds one byte for each character. */
const asUtf8Bytes = (text: string): string =>
  String.fromCharCode(...new TextEncoder().encode(text));

const noAnswer = (): never => {
  throw new ApiError('The node did not answer.');
};

export async function download(
  method: string,
  path: string,
  body?: object,
  more: Readonly<Record<string, string>> = {},
): Promise<Blob> {
  const headers = new Headers({ ...(body && { 'content-type': 'application/json' }), ...more });
  const token = savedToken.get();
  if (token) headers.set('authorization', `Bearer ${asUtf8Bytes(token)}`);
  const response = await fetch(`api/${path}`, {
    method,
    headers,
    body: body && JSON.stringify(body),
    cache: 'no-store',
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(noAnswer);
  if (response.ok) return response.blob().catch(noAnswer);
  // A proxy in between may answer with a page of its own.
  const answer: { error?: { message?: string } } | null = await response.json().catch(() => null);
  const { status } = response;
  throw new ApiError(answer?.error?.message ?? `Unexpected answer, status ${status}.`, status);
}

export async function request<Answer>(...call: Parameters<typeof download>): Promise<Answer> {
  const text = await (await download(...call)).text();
  try {
    return JSON.parse(text || 'null');
  } catch {
    throw new ApiError('The answer was not the admin API’s.');
  }
}
