import type { OnReadOpts, Socket } from 'node:net';
import { performance } from 'node:perf_hooks';
import {
  type Fields,
  fieldValue,
  isEventStream,
  mayHaveBody,
  type ResponseHead,
} from '../../http/fields.ts';
import { Deadline } from '../deadline.ts';
import {
  MalformedMessage,
  MessageReader,
  type ParsedResponse,
  parseResponse,
} from '../http1/parser.ts';
import { MessageWriter } from '../http1/writer.ts';
import { type BodySink, NO_BYTES, type RequestBody } from '../request-body.ts';

const LONGEST_IDLE_MS = 30_000;
// Every socket reads into this, and its bytes are copied out at once.
const READ_BUFFER = Buffer.allocUnsafeSlow(2 ** 16);

/** One sending of a request, as its connection sees it. */
export interface Attempt {
  readonly method: string;
  readonly body: RequestBody | undefined;
  readonly isChunked: boolean;
  readonly isWebSocket: boolean;
  /** Whether the connection must not be used again. */
  readonly closes: boolean;
  readonly timeoutMs: number;
  readonly idleTimeoutMs: number;
  /** There is a connection. Gives the head to send on it. */
  start(): string;
  /** The socket has taken all of the body that has come so far. */
  onSent(): void;
  onHead(head: ResponseHead): void;
  /** False asks for no more until `resume`. */
  onBody(piece: Buffer, isLast: boolean, trailers: Fields | undefined): boolean;
  onFailure(error: Error, stage: 'connecting' | 'unanswered' | 'failed'): void;
}

/** Where a connection comes from, and goes back to. */
export interface ConnectionPool {
  dial(onread: OnReadOpts, onReady: () => void): Socket;
  /** Gives false if it has no more use for the connection. */
  takeBack(connection: UpstreamConnection): boolean;
  forget(connection: UpstreamConnection, connectError: Error | undefined): void;
}

const errorOf = (code: string, message: string): Error =>
  Object.assign(new Error(message), { code });

/** A connection to an upstream. It carries one request at a time, and is reused only if it is clean. */
export class UpstreamConnection implements BodySink {
  readonly socket: Socket;
  readonly openedAt = performance.now();
  idleSince = 0;
  isReused = false;
  private readonly reader = new MessageReader();
  private readonly writer: MessageWriter;
  private readonly deadline = new Deadline(() => this.timeOut());
  private attempt: Attempt | undefined = undefined;
  private upload: RequestBody | undefined = undefined;
  private head: ParsedResponse | undefined = undefined;
  private isReady = false;
  private hasHeard = false;
  private isPaused = false;
  private mayBeQuiet = false;
  private ignoresWriteErrors = false;

  constructor(
    private readonly pool: ConnectionPool,
    connectTimeoutMs: number,
  ) {
    const callback = (length: number): boolean => {
      const bytes = Buffer.allocUnsafe(length);
      READ_BUFFER.copy(bytes, 0, 0, length);
      this.receive(bytes);
      return true;
    };
    this.socket = pool
      .dial({ buffer: READ_BUFFER, callback }, () => this.onReady())
      .on('drain', () => this.onDrain())
      .on('end', () => this.onEnd())
      .on('error', (error) => this.close(error))
      .on('close', () => this.close());
    this.writer = new MessageWriter(this.socket);
    this.deadline.set(connectTimeoutMs);
  }

  send(attempt: Attempt): void {
    this.attempt = attempt;
    if (!this.isReady) return;
    this.head = undefined;
    this.hasHeard = false;
    this.writer.begin(attempt.start(), attempt.isChunked);
    if (attempt.body) this.sendBody(attempt.body);
    else this.take(NO_BYTES, true);
  }

  sendBody(body: RequestBody): void {
    if (!this.ignoresWriteErrors) keepReadingAfterWriteErrors(this.socket);
    this.ignoresWriteErrors = true;
    this.upload = body;
    body.pipe(this);
  }

  take(piece: Buffer, isLast: boolean): boolean {
    this.writer.write(piece, isLast);
    if (isLast) this.upload = undefined;
    if (isLast && this.head?.status === 101) this.socket.end();
    if (!this.writer.isBackedUp) this.attempt?.onSent();
    this.setDeadline();
    return !this.writer.isBackedUp;
  }

  resume(): void {
    if (!this.isPaused) return;
    this.isPaused = false;
    this.socket.resume();
    this.setDeadline();
  }

  /** No more of the body will come. It tells the server so by shutting the sending side. */
  cutUpload(tellsServer: boolean): void {
    this.upload?.unpipe();
    this.upload = undefined;
    if (tellsServer) this.socket.end();
    this.setDeadline();
  }

  /** A connection that is still being made goes on, to show whether the upstream is there. */
  cancel(): void {
    this.attempt = undefined;
    if (this.isReady) this.close();
  }

  close(error?: Error, isBreak = true): void {
    const { attempt, isReady } = this;
    this.attempt = undefined;
    this.upload?.unpipe();
    this.upload = undefined;
    this.socket.destroy();
    this.deadline.close();
    this.pool.forget(this, isReady ? undefined : error);
    attempt?.onFailure(
      error ?? errorOf('ECONNRESET', 'it closed the connection'),
      !isReady ? 'connecting' : isBreak && !this.hasHeard ? 'unanswered' : 'failed',
    );
  }

  private onReady(): void {
    this.isReady = true;
    if (this.attempt) this.send(this.attempt);
    else this.rest(LONGEST_IDLE_MS);
  }

  private onDrain(): void {
    this.attempt?.onSent();
    this.upload?.resume();
  }

  private receive(bytes: Buffer): void {
    const { attempt, reader } = this;
    // Bytes that answer no request would be taken for the next one's answer.
    if (attempt === undefined) {
      this.close();
      return;
    }
    this.hasHeard = true;
    reader.add(bytes);
    try {
      if (this.head === undefined && !this.readHead(attempt)) return;
      const piece = reader.readBody();
      if (!reader.isInBody) {
        this.finish(attempt, piece);
      } else if (attempt.onBody(piece, false, undefined)) {
        this.setDeadline();
      } else if (this.attempt === attempt) {
        this.isPaused = true;
        this.socket.pause();
        this.setDeadline();
      }
    } catch (error) {
      const isTheirs = error instanceof MalformedMessage;
      this.close(isTheirs ? errorOf('BAD_RESPONSE', error.message) : (error as Error));
    }
  }

  /** Skips informational answers. Gives whether the attempt has its head, and goes on. */
  private readHead(attempt: Attempt): boolean {
    let head: ParsedResponse;
    do {
      const text = this.reader.readHead();
      if (text === undefined) return false;
      head = parseResponse(text);
    } while (head.status < 200 && head.status !== 101);
    const { status, fields } = head;
    if (status === 101 && !(attempt.isWebSocket && isToWebSocket(fields))) {
      throw new MalformedMessage('it switched to a protocol that was not asked for');
    }
    const hasBody = status === 101 || mayHaveBody(attempt.method, status);
    const framing = status === 101 ? undefined : fields.framing;
    this.reader.expectBody(hasBody ? (framing ?? Number.POSITIVE_INFINITY) : 0);
    this.mayBeQuiet = status === 101 || (typeof framing !== 'number' && isEventStream(fields));
    this.head = head;
    attempt.onHead(head);
    return this.attempt === attempt;
  }

  private onEnd(): void {
    if (this.attempt && this.reader.isEndless) this.finish(this.attempt, NO_BYTES);
    else this.close();
  }

  private finish(attempt: Attempt, piece: Buffer): void {
    const { reader } = this;
    const { keepsAlive, status, fields } = this.head as ParsedResponse;
    const isClean =
      keepsAlive &&
      !attempt.closes &&
      !reader.isInBody &&
      reader.unreadBytes === 0 &&
      this.upload === undefined &&
      !this.socket.writableEnded &&
      this.socket.writableLength === 0 &&
      // The body that such a 204 should not have may yet come.
      !(status === 204 && fields.framing);
    this.attempt = undefined;
    if (isClean) this.rest(idleMsOf(fields));
    else this.close();
    attempt.onBody(piece, true, reader.trailers);
  }

  private rest(idleMs: number): void {
    this.resume();
    this.isReused = true;
    this.idleSince = performance.now();
    if (idleMs > 0 && this.pool.takeBack(this)) this.deadline.set(idleMs);
    else this.close();
  }

  /** A wait that the caller causes is for the caller's connection to time. */
  private setDeadline(): void {
    const { attempt } = this;
    if (attempt === undefined) return;
    const isUnread = this.writer.isBackedUp;
    const awaitsCaller = this.isPaused || (this.upload !== undefined && !isUnread);
    if (awaitsCaller || (this.head && this.mayBeQuiet && !isUnread)) {
      this.deadline.set(Number.POSITIVE_INFINITY);
    } else {
      this.deadline.set(this.head ? attempt.idleTimeoutMs : attempt.timeoutMs);
    }
  }

  private timeOut(): void {
    if (!this.isReady) this.close(errorOf('CONNECT_TIMEOUT', 'it took too long to connect'));
    else if (this.head) this.close(errorOf('IDLE_TIMEOUT', 'its answer stopped moving'), false);
    else this.close(errorOf('ANSWER_TIMEOUT', 'its answer did not begin in time'), false);
  }
}

const isToWebSocket = (fields: Fields): boolean =>
  fieldValue(fields, 'upgrade')?.toLowerCase() === 'websocket';

/** Stays a second short of the time that the upstream says it keeps a connection. */
function idleMsOf(fields: Fields): number {
  const stated = fieldValue(fields, 'keep-alive')?.match(/timeout=(\d+)/)?.[1];
  if (stated === undefined) return LONGEST_IDLE_MS;
  return Math.min(LONGEST_IDLE_MS, Math.max(Number(stated) * 1000 - 1000, Number(stated) * 500));
}

/**
 * An upstream that refuses an upload may answer and close while we still write. The write's error
 * would destroy the socket with that answer unread, so the end is left for reading to find.
 */
function keepReadingAfterWriteErrors(socket: Socket): void {
  const { _write, _writev } = socket;
  socket._write = (chunk, encoding, done) => _write.call(socket, chunk, encoding, () => done());
  socket._writev = (chunks, done) => _writev?.call(socket, chunks, () => done());
}
