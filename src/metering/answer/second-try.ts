import type { Fields, ResponseHead } from '../../http/fields.ts';
import { NO_BYTES } from '../../transport/request-body.ts';
import type { AnswerListener } from '../../transport/upstream/call.ts';

/** An error that is longer than this is not about one unknown field. */
const LONGEST_ERROR_BYTES = 2 ** 14;

/**
 * Some servers refuse `stream_options`, which the gateway added. This holds back an error until it
 * knows whether that was the cause, in which case the caller's own request is sent instead.
 */
export class SecondTry implements AnswerListener {
  private error: ResponseHead | undefined = undefined;
  private held = NO_BYTES;

  constructor(
    private readonly next: AnswerListener,
    /** Is called once, with whether to try again. It gives whether it does. */
    private readonly decide: (isRefused: boolean) => boolean,
  ) {}

  onHead(head: ResponseHead): void {
    if (head.status === 400 || head.status === 422) {
      this.error = head;
      return;
    }
    this.decide(false);
    this.next.onHead(head);
  }

  onBody(piece: Buffer, isLast: boolean, trailers: Fields | undefined): boolean {
    const { error, next } = this;
    if (error === undefined) return next.onBody(piece, isLast, trailers);
    const body = Buffer.concat([this.held, piece]);
    this.held = body;
    if (!isLast && body.length <= LONGEST_ERROR_BYTES) return true;
    this.error = undefined;
    if (this.decide(isLast && (body.includes('stream_options') || body.includes('include_usage'))))
      return true;
    next.onHead(error);
    return next.onBody(body, isLast, trailers);
  }

  onFailure(error: NodeJS.ErrnoException): void {
    this.next.onFailure(error);
  }
}
