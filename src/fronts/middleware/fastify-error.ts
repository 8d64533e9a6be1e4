import type { HttpAnswer } from '../../http/answers.ts';
import { FastifyResponder } from './fastify-responder.ts';
import { headersBesideBody } from './outcome.ts';
import { errorIn, type StatedError } from './stated-error.ts';

/** A refusal, as `setErrorHandler` gets it. The reply already has its status and headers. */
export class RateLimitError extends Error {
  override readonly name = 'RateLimitError';
  readonly code: string;
  /** In seconds. Undefined if no wait would help. */
  readonly retryAfter: number | undefined;
  /** The name of the limit that refused. */
  readonly limit: string | undefined;

  constructor(
    readonly statusCode: number,
    { code, message, retryAfter, limit }: StatedError,
  ) {
    super(message);
    this.code = code;
    this.retryAfter = retryAfter;
    this.limit = limit;
  }
}

/** Hands a refusal to the error handler, unless the application has given it a body. */
export class ThrowingResponder extends FastifyResponder {
  override write(answer: HttpAnswer): void {
    const stated = errorIn(answer);
    if (stated) {
      this.begin(answer.status, headersBesideBody(answer));
      this.fail(new RateLimitError(answer.status, stated));
    } else {
      super.write(answer);
    }
  }
}
