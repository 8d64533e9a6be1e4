import { ApiError, request } from './http.ts';

/** By what they change: those that may or may not have been made. */
const unsettled = new Map<string, { readonly call: string; readonly idempotencyKey: string }>();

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
  const idempotencyKey = earlier?.call === call ? earlier.idempotencyKey : randomKey();
  unsettled.set(subject, { call, idempotencyKey });
  try {
    const answer = await request<Answer>(method, path, body, idempotencyKey);
    unsettled.delete(subject);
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
