import { ApiError, request } from './http.ts';
import { refresh } from './refresh.ts';

// After this, the same call counts as a new change, and not as a retry.
const RETRY_WITHIN_MS = 600_000;

interface Attempt {
  readonly path: string;
  readonly call: string;
  readonly idempotencyKey: string;
  readonly at: number;
}

/** The changes whose outcome is unknown, by what they change. */
const inDoubt = new Map<string, Attempt>();

// `crypto.randomUUID` is missing from a page that is served over plain HTTP.
export const randomKey = (): string => crypto.getRandomValues(new Uint32Array(4)).join('-');

const RETRY_ADVICE = 'The change may have been made. Try again: it happens only once.';
/** The node's own advice is for a program, which has to repeat that header itself. */
const ADVICE_TO_PROGRAMS = /The change may not have been made: .*Idempotency-Key\.$/;

interface Options {
  /** What it changes, if its path does not say. */
  readonly subject?: string;
  /** For a change that adds up, where only the caller can tell a retry from a new change. */
  readonly key?: string;
  readonly headers?: Readonly<Record<string, string>>;
}

/** Sends a change with an Idempotency-Key, which a retry reuses until there is a sure answer. */
export async function change<Answer>(
  method: string,
  path: string,
  body?: object,
  { subject = path, key, headers }: Options = {},
): Promise<Answer> {
  const call = JSON.stringify([method, path, body]);
  const earlier = inDoubt.get(subject);
  const isRetry = earlier?.call === call && Date.now() - earlier.at < RETRY_WITHIN_MS;
  const idempotencyKey = key ?? (isRetry ? earlier.idempotencyKey : randomKey());
  inDoubt.set(subject, { path, call, idempotencyKey, at: Date.now() });
  try {
    const answer = await request<Answer>(method, path, body, {
      ...headers,
      'idempotency-key': idempotencyKey,
    });
    inDoubt.delete(subject);
    // What an earlier call made may be what this removed, and must be made anew.
    for (const [other, attempt] of method === 'DELETE' ? inDoubt : [])
      if (path.startsWith(attempt.path)) inDoubt.delete(other);
    return answer;
  } catch (error) {
    const { status, message } = error as ApiError;
    if (status === undefined) throw new ApiError(`${message} ${RETRY_ADVICE}`);
    if (status < 500) inDoubt.delete(subject);
    throw new ApiError(message.replace(ADVICE_TO_PROGRAMS, RETRY_ADVICE), status);
  } finally {
    refresh();
  }
}
