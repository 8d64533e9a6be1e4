import { fromWire } from '../../core/text.ts';
import type { HttpAnswer } from '../../http/answers.ts';
import { isMap } from '../../limiter/charges.ts';

/** The `error` in the body of each of our usual answers. */
export interface StatedError {
  readonly code: string;
  readonly message: string;
  /** In seconds. */
  readonly retryAfter?: number;
  readonly limit?: string;
  readonly requestId?: string;
}

/** An answer's body, if that is a JSON object or list. */
export function jsonIn({ headers, body }: HttpAnswer): object | undefined {
  if (headers[headers.indexOf('content-type') + 1] !== 'application/json') return undefined;
  try {
    const value: unknown = JSON.parse(fromWire(body));
    return typeof value === 'object' && value !== null ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Undefined if the application has given the answer a body of its own. */
export function errorIn(answer: HttpAnswer): StatedError | undefined {
  const { error } = (jsonIn(answer) ?? {}) as { error?: unknown };
  const isOurs = isMap(error) && /^[A-Z_]+$/.test(`${error.code}`) && 'requestId' in error;
  return isOurs ? (error as unknown as StatedError) : undefined;
}
