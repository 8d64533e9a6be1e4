const STATUSES = {
  BAD_REQUEST: 400,
  NOT_A_KEY: 400,
  UNAUTHORIZED: 401,
  LOOPBACK_ONLY: 403,
  UNTRUSTED_HOST: 403,
  CROSS_SITE: 403,
  FORBIDDEN: 403,
  NOT_FOUND: 404,
  UNKNOWN_LIMIT: 404,
  UNKNOWN_PLAN: 404,
  METHOD_NOT_ALLOWED: 405,
  AMBIGUOUS_KEY: 409,
  NOT_ADJUSTABLE: 409,
  READ_ONLY: 409,
  NO_DATABASE: 409,
  IN_USE: 409,
  IDEMPOTENCY_KEY_REUSED: 409,
  OUTCOME_UNKNOWN: 409,
  ALREADY_EXISTS: 412,
  BODY_TOO_LARGE: 413,
  NOT_JSON: 415,
  INTERNAL_ERROR: 500,
  NOT_READY: 503,
  STORE_UNAVAILABLE: 503,
} as const;

export type ApiErrorCode = keyof typeof STATUSES;

/** An answer other than success. No message repeats a request's text, which may be a secret. */
export class ApiError extends Error {
  readonly status: number;

  constructor(
    readonly code: ApiErrorCode,
    message: string,
    readonly headers: Record<string, string> = {},
  ) {
    super(message);
    this.status = STATUSES[code];
  }
}

export const internalError = (): ApiError =>
  new ApiError('INTERNAL_ERROR', 'Weirgate has a fault. The log has the cause.');

export const unknownLimit = (): ApiError =>
  new ApiError('UNKNOWN_LIMIT', 'The policy has no limit of that name.');

export const badField = (field: string, message: string): ApiError =>
  new ApiError('BAD_REQUEST', `${field}: ${message}`);

export const notFound = (noun: string): ApiError =>
  new ApiError('NOT_FOUND', `There is no such ${noun}.`);

export const alreadyExists = (noun: string): ApiError =>
  new ApiError('ALREADY_EXISTS', `There is already a ${noun} of that name.`);

export const readOnly = (noun: string): ApiError =>
  new ApiError('READ_ONLY', `That ${noun} is in the policy file, so change it there.`);
