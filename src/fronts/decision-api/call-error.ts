import { toWire } from '../../core/text.ts';
import { type HttpAnswer, jsonAnswer } from '../../http/answers.ts';
import type { HeaderList } from '../../http/fields.ts';

export const STATUSES = {
  BAD_REQUEST: 400,
  UNKNOWN_FIELD: 400,
  UNKNOWN_LIMIT: 400,
  UNSUPPORTED_LIMIT: 400,
  BAD_KEY: 400,
  BAD_COST: 400,
  UNKNOWN_ID: 400,
  UNAUTHORIZED: 401,
  LOOPBACK_ONLY: 403,
  UNTRUSTED_HOST: 403,
  CROSS_SITE: 403,
  NOT_FOUND: 404,
  METHOD_NOT_ALLOWED: 405,
  IDEMPOTENCY_KEY_REUSED: 409,
  OUTCOME_UNKNOWN: 409,
  BODY_TOO_LARGE: 413,
  NOT_JSON: 415,
  INTERNAL_ERROR: 500,
  TOO_MANY_OPEN: 503,
  STORE_UNAVAILABLE: 503,
} as const;

const ADVICE: Record<number, HeaderList> = {
  401: ['www-authenticate', 'Bearer'],
  405: ['allow', 'POST'],
  503: ['retry-after', '1'],
};

const LONGEST_FIELD = 200;

/** Why a call gets no decision. No message repeats a key, which may be a secret. */
export class CallError extends Error {
  readonly status: number;
  readonly field: string | undefined;

  /** With a `field`, such as `keys.monthly`, the message goes on from its name. */
  constructor(
    readonly code: keyof typeof STATUSES,
    message: string,
    field?: string,
  ) {
    const shown = field?.slice(0, LONGEST_FIELD);
    super(shown === undefined ? message : `${shown} ${message}`);
    this.status = STATUSES[code];
    this.field = shown;
  }

  get answer(): HttpAnswer {
    const { status, code, message, field } = this;
    const body = toWire(JSON.stringify({ error: { code, message, field } }));
    return jsonAnswer(status, [...(ADVICE[status] ?? [])], body);
  }
}
