import { STATUS_CODES } from 'node:http';
import { type ClientHttp2Session, type ClientHttp2Stream, constants } from 'node:http2';
import { addAbortSignal, PassThrough } from 'node:stream';
import { type Fields, isEventStream, mayHaveBody } from '../../http/fields.ts';
import { Deadline } from '../deadline.ts';
import { fieldsOf, outgoingHeaders } from '../http2/fields.ts';
import { type BodySink, NO_BYTES, type RequestBody } from '../request-body.ts';
import {
  type Attempt,
  CALL_TIMEOUT,
  type Carrier,
  errorOf,
  type Progress,
  patienceOf,
  type Stage,
  timeoutOf,
} from './attempt.ts';

/** Node resets a stream with CANCEL, and without first ending it, only for an AbortError of its own making. */
const CANCELLED = addAbortSignal(
  AbortSignal.abort(),
  new PassThrough().on('error', () => {}),
).errored as Error;

/**
 * Node ends a stream that was reset with NO_ERROR just as it ends one that had END_STREAM. Only the order
 * tells them apart: END_STREAM comes while the stream is still open.
 */
function onEndStream(stream: ClientHttp2Stream, listener: () => void): void {
  const { push } = stream;
  stream.push = (piece: Buffer | null): boolean => {
    if (piece === null && !stream.closed) listener();
    return push.call(stream, piece);
  };
}

/** What a stream needs of its connection. */
export interface StreamHost {
  readonly ready: ClientHttp2Session | undefined;
  readonly scheme: string;
  /** The server has said that it does nothing with streams above this. */
  readonly lastProcessed: number;
  /** How many of its streams wait for a slow caller. */
  paused: number;
  /** It takes no more requests, and closes after the last. */
  retire(): void;
  remove(stream: Http2Stream, wasReset: boolean): void;
}

/** One request to an upstream over HTTP/2. */
export class Http2Stream implements Carrier, BodySink, Progress {
  readonly isReused: boolean;
  hasHead = false;
  mayBeQuiet = false;
  isPaused = false;
  private attempt: Attempt | undefined = undefined;
  private stream: ClientHttp2Stream | undefined = undefined;
  private upload: RequestBody | undefined = undefined;
  private readonly deadline = new Deadline(() => this.fail(timeoutOf(this.hasHead), 'failed'));
  private trailers: Fields | undefined = undefined;
  /** How much of an answer of stated length is still to come. */
  private left = Number.POSITIVE_INFINITY;
  /** The end of such an answer waits for the end of its stream, so that its cost is settled first. */
  private lastPiece = NO_BYTES;
  private hasEndStream = false;

  constructor(private readonly host: StreamHost) {
    this.isReused = host.ready !== undefined;
  }

  get isUploading(): boolean {
    return this.upload !== undefined;
  }

  /** A gRPC service may leave a stream's messages unread for as long as it likes. */
  get isUnread(): boolean {
    return this.stream?.writableNeedDrain === true && !this.attempt?.request.isGrpc;
  }

  send(attempt: Attempt): void {
    this.attempt = attempt;
    if (this.host.ready) this.start();
  }

  /** Its connection is ready. */
  start(): void {
    const { attempt, host } = this;
    if (attempt === undefined) return;
    const { method, target, framing, body, isGrpc } = attempt.request;
    const headers = outgoingHeaders(attempt.request.headers);
    headers[':method'] = method;
    headers[':scheme'] = host.scheme;
    headers[':authority'] = attempt.start();
    headers[':path'] = target;
    if (typeof framing === 'number') headers['content-length'] = `${framing}`;
    if (isGrpc) headers.te = 'trailers';
    try {
      this.stream = (host.ready as ClientHttp2Session).request(headers, {
        endStream: body === undefined,
      });
    } catch (error) {
      this.fail(
        error as Error,
        host.ready?.closed || host.ready?.destroyed ? 'unprocessed' : 'failed',
      );
      return;
    }
    onEndStream(this.stream, () => {
      this.hasEndStream = true;
    });
    this.stream
      .on('response', (head, flags, raw?: string[]) =>
        this.guard(() => this.receiveHead(Number(head[':status']), flags, raw as string[])),
      )
      .on('data', (piece: Buffer) => this.guard(() => this.receive(piece)))
      .on('trailers', (_head, _flags, raw?: string[]) => {
        this.trailers = fieldsOf(raw as string[], true);
      })
      .on('end', () => this.guard(() => this.receiveEnd()))
      .on('error', (error) => this.onBreak(error))
      .on('close', () => this.onBreak());
    if (body) this.sendBody(body);
    else this.setDeadline();
  }

  sendBody(body: RequestBody): void {
    this.upload = body;
    this.stream?.on('drain', () => {
      this.upload?.resume();
      this.setDeadline();
    });
    body.pipe(this);
  }

  take(piece: Buffer, isLast: boolean): boolean {
    const stream = this.stream as ClientHttp2Stream;
    if (isLast) this.upload = undefined;
    // A server that has answered may have refused the rest.
    if (stream.writable && isLast) stream.end(piece.length > 0 ? piece : undefined);
    else if (stream.writable && piece.length > 0) stream.write(piece);
    this.attempt?.onSent();
    this.setDeadline();
    return !stream.writableNeedDrain;
  }

  resume(): void {
    if (!this.isPaused) return;
    this.setPaused(false);
    this.stream?.resume();
    this.setDeadline();
  }

  /** HTTP/2 has no way to cut a request short and still wait for its answer. */
  cutUpload(): void {
    this.fail(errorOf('ECONNRESET', 'its caller left'), 'failed');
  }

  cancel(): void {
    this.leave();
  }

  fail(error: Error, stage: Stage): void {
    this.leave()?.onFailure(error, stage);
  }

  private receiveHead(status: number, flags: number, raw: readonly string[]): void {
    const { attempt } = this;
    if (attempt === undefined) return;
    const { isGrpc, method } = attempt.request;
    const hasEnded = (flags & constants.NGHTTP2_FLAG_END_STREAM) !== 0;
    const sent = fieldsOf(raw, hasEnded);
    // Trailers go on only after a body of no stated length.
    const fields: Fields = isGrpc ? { ...sent, framing: 'chunked' } : sent;
    this.hasHead = true;
    this.mayBeQuiet = isGrpc || (typeof fields.framing !== 'number' && isEventStream(fields));
    if (typeof fields.framing === 'number' && !hasEnded)
      this.left = mayHaveBody(method, status) ? fields.framing : 0;
    attempt.onHead({ status, reason: STATUS_CODES[status] ?? '', fields });
    if (hasEnded) this.finish();
    // A unary call's message is usually right behind its head, and the two then go on together.
    else
      setImmediate(() => this.stream?.readableDidRead || this.guard(() => this.receive(NO_BYTES)));
    this.setDeadline();
  }

  private receive(piece: Buffer): void {
    this.left -= piece.length;
    if (this.left === 0) {
      this.lastPiece = piece;
    } else if (this.attempt?.onBody(piece, false, undefined) === false) {
      this.setPaused(this.attempt !== undefined);
      this.stream?.pause();
    }
    this.setDeadline();
  }

  /** Node also ends a stream that was reset, whose answer must not pass for a whole one. */
  private receiveEnd(): void {
    const isKnownWhole = this.trailers !== undefined || this.left === 0;
    const hasEnded = this.hasHead && this.hasEndStream && this.left === Number.POSITIVE_INFINITY;
    if (isKnownWhole || hasEnded) this.finish();
    else this.onBreak();
  }

  private finish(): void {
    const { attempt } = this;
    // The attempt is kept a moment longer, so that it hears if its listener fails.
    this.leave(true);
    this.attempt = attempt;
    attempt?.onBody(this.lastPiece, true, this.trailers);
    this.attempt = undefined;
  }

  private onBreak(error?: Error): void {
    if (this.attempt === undefined) return;
    const { id = Number.POSITIVE_INFINITY, rstCode } = this.stream as ClientHttp2Stream;
    const isUnprocessed =
      rstCode === constants.NGHTTP2_REFUSED_STREAM || id > this.host.lastProcessed;
    // Some servers reset a call at its deadline. As UNAVAILABLE, the work done until then could be refunded.
    if (!isUnprocessed && this.attempt.isExpired) {
      this.fail(errorOf(CALL_TIMEOUT, "it ended a call at its caller's deadline"), 'failed');
      return;
    }
    const isOverfull = rstCode === constants.NGHTTP2_ENHANCE_YOUR_CALM;
    if (isOverfull) this.host.retire();
    const isLost = isOverfull || this.host.ready?.destroyed === true;
    const stage = this.hasHead
      ? 'failed'
      : isUnprocessed
        ? 'unprocessed'
        : isLost
          ? 'unanswered'
          : 'failed';
    this.fail(
      error ?? errorOf('ECONNRESET', isLost ? 'it closed the connection' : 'it reset the stream'),
      stage,
    );
  }

  private guard(step: () => void): void {
    try {
      step();
    } catch (error) {
      this.fail(error as Error, 'failed');
    }
  }

  /** Gives the attempt that it had. */
  private leave(isAnswered = false): Attempt | undefined {
    const { attempt, stream, upload } = this;
    this.attempt = undefined;
    this.upload = undefined;
    upload?.unpipe();
    this.deadline.close();
    const mustReset =
      stream !== undefined &&
      !stream.closed &&
      !stream.destroyed &&
      (!isAnswered || upload !== undefined);
    if (mustReset) stream.destroy(CANCELLED);
    else if (!isAnswered) stream?.destroy();
    this.setPaused(false);
    this.host.remove(this, mustReset);
    return attempt;
  }

  private setPaused(isPaused: boolean): void {
    this.host.paused += Number(isPaused) - Number(this.isPaused);
    this.isPaused = isPaused;
  }

  private setDeadline(): void {
    if (this.attempt) this.deadline.set(patienceOf(this.attempt, this));
  }
}
