import { ApiError, request } from './http.ts';

// After this, the same call is a new wish and no retry.
const RETRY_WITHIN_MS = 600_000;

interface Attempt {
  readonly path: string;
  readonly call: string;
  readonly idempotencyKey: string;
  readonly at: number;
}

/** By what they change: those that may or may not have been made. */
const unsettled = new Map<string, Attempt>();

// `crypto.randomUUID` is missing from a page that is served over plain HTTP.
const randomKey = (): string => crypto.getRandomValues(new Uint32Array(4)).join('-');

export const isUnsettled = (subject: string): boolean => unsettled.has(subject);

/** Sends a change with an Idempotency-Key, which a retry reuses until there is a sure answer. */
export async function change<Answer>(
  method: string,
  path: string,
  body?: object,
  subject = path,
): Promise<Answer> {
  const call = JSON.stringify([method, path, body]);
  const earlier = unsettled.get(subject);
  const isRetry = earlier?.call === call && Date.now() - earlier.at < RETRY_WITHIN_MS;
  const idempotencyKey = isRetry ? earlier.idempotencyKey : randomKey();
  unsettled.set(subject, { path, call, idempotencyKey, at: Date.now() });
  try {
    const answer = await request<Answer>(method, path, body, idempotencyKey);
    unsettled.delete(subject);
    // What an earlier call made may be what this removed, and must be made anew.
    for (const [other, attempt] of method === 'DELETE' ? unsettled : [])
      if (path.startsWith(attempt.path)) unsettled.delete(other);
    return answer;
  } catch (error) {
    const { status, message } = error as ApiError;
    if (status === undefined) {
      throw new ApiError(
        `${message} The change may have been made. Try again: it happens only once.`,
      );
    }
    if (status < 500) unsettled.delete(subject);
    throw error;
  }
}
