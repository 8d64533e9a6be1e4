import type { OnReadOpts, Socket } from 'node:net';
import { performance } from 'node:perf_hooks';
import { type Fields, fieldValue, isEventStream, mayHaveBody } from '../../http/fields.ts';
import { Deadline } from '../deadline.ts';
import { MalformedMessage, type ParsedResponse, parseResponse } from '../http1/parser.ts';
import { MessageReader } from '../http1/reader.ts';
import { framingLine, linesOf, MessageWriter } from '../http1/writer.ts';
import { type BodySink, NO_BYTES, type RequestBody } from '../request-body.ts';
import {
  type Attempt,
  type Carrier,
  connectTimeout,
  errorOf,
  type Progress,
  patienceOf,
  timeoutOf,
  type UpstreamRequest,
} from './attempt.ts';

export const LONGEST_IDLE_MS = 30_000;
// A server with one worker waits for a request on each connection that it accepts, and serves nobody meanwhile.
const UNUSED_IDLE_MS = 50;
const EXPECTS_BODY = new Set(['POST', 'PUT', 'PATCH', 'QUERY']);
// Some servers leave the body of these unread, and would take it for a request that no limit saw.
const MAY_IGNORE_BODY = /^(GET|HEAD|OPTIONS|TRACE|DELETE)$/i;
// Every socket reads into this. Each read is parsed at once, and only its part of a body is copied out.
const READ_BUFFER = Buffer.allocUnsafeSlow(2 ** 17);
// A caller who is behind holds one read, so it gets shorter ones.
const SHORT_READ_BUFFER = READ_BUFFER.subarray(0, 2 ** 16);

/** Where a connection comes from, and goes back to. */
export interface ConnectionPool {
  dial(onread: OnReadOpts, onReady: () => void): Socket;
  /** Gives false if it has no more use for the connection. */
  takeBack(connection: UpstreamConnection): boolean;
  forget(connection: UpstreamConnection, connectError: Error | undefined): void;
}

/** A connection of HTTP/1.1 to an upstream. It carries one request at a time, and is reused only if it is clean. */
export class UpstreamConnection implements BodySink, Carrier, Progress {
  readonly socket: Socket;
  readonly openedAt = performance.now();
  idleSince = 0;
  isReused = false;
  isPaused = false;
  mayBeQuiet = false;
  private readonly reader = new MessageReader();
  private readonly writer: MessageWriter;
  private readonly deadline = new Deadline(() => this.timeOut());
  private attempt: Attempt | undefined = undefined;
  private upload: RequestBody | undefined = undefined;
  private head: ParsedResponse | undefined = undefined;
  private isReady = false;
  private hasHeard = false;
  private ignoresWriteErrors = false;

  constructor(
    private readonly pool: ConnectionPool,
    connectTimeoutMs: number,
  ) {
    const callback = (length: number): boolean => {
      this.receive(READ_BUFFER.subarray(0, length));
      return true;
    };
    const buffer = (): Buffer => (this.isPaused ? SHORT_READ_BUFFER : READ_BUFFER);
    this.socket = pool
      .dial({ buffer, callback }, () => this.onReady())
      .on('drain', () => this.onDrain())
      .on('end', () => this.onEnd())
      .on('error', (error) => this.close(error))
      .on('close', () => this.close());
    this.writer = new MessageWriter(this.socket);
    this.deadline.set(connectTimeoutMs);
  }

  get hasHead(): boolean {
    return this.head !== undefined;
  }

  get isUploading(): boolean {
    return this.upload !== undefined;
  }

  get isUnread(): boolean {
    return this.writer.isBackedUp;
  }

  send(attempt: Attempt): void {
    this.attempt = attempt;
    if (!this.isReady) return;
    this.head = undefined;
    this.hasHeard = false;
    const { request } = attempt;
    this.writer.begin(headOf(request, attempt.start()), request.framing === 'chunked');
    if (request.body) this.sendBody(request.body);
    else this.take(NO_BYTES, true);
  }

  sendBody(body: RequestBody): void {
    if (!this.ignoresWriteErrors) keepReadingAfterWriteErrors(this.socket);
    this.ignoresWriteErrors = true;
    this.upload = body;
    body.pipe(this);
  }

  take(piece: Buffer, isLast: boolean): boolean {
    this.writer.write(piece, isLast, this.upload?.givesPieces ?? false);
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

  /** It shuts the sending side, unless the server may ignore the body, as that would drop the connection and work on. */
  cutUpload(): void {
    this.upload?.unpipe();
    this.upload = undefined;
    if (!MAY_IGNORE_BODY.test(this.attempt?.request.method ?? '')) this.socket.end();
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
    else this.rest(UNUSED_IDLE_MS);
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
      const piece = copyIfShared(reader.readBody());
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
      const fault =
        error instanceof MalformedMessage
          ? errorOf('BAD_RESPONSE', error.message)
          : (error as Error);
      // A listener that fails on the last piece has already been let go, and must still hear of it.
      if (this.attempt === attempt) this.close(fault);
      else attempt.onFailure(fault, 'failed');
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
    if (status === 101 && !(attempt.request.isWebSocket && isToWebSocket(fields))) {
      throw new MalformedMessage('it switched to a protocol that was not asked for');
    }
    const hasBody = status === 101 || mayHaveBody(attempt.request.method, status);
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
      !closesAfter(attempt.request) &&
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

  private setDeadline(): void {
    if (this.attempt) this.deadline.set(patienceOf(this.attempt, this));
  }

  private timeOut(): void {
    this.close(this.isReady ? timeoutOf(this.hasHead) : connectTimeout(), false);
  }
}

const copyIfShared = (piece: Buffer): Buffer =>
  piece.buffer === READ_BUFFER.buffer ? Buffer.from(piece) : piece;

const closesAfter = ({ method, body, isWebSocket }: UpstreamRequest): boolean =>
  isWebSocket || (body !== undefined && MAY_IGNORE_BODY.test(method));

function headOf(request: UpstreamRequest, host: string): string {
  const { method, target, headers, framing } = request;
  const length = framingLine(framing ?? (EXPECTS_BODY.has(method) ? 0 : undefined));
  const wish = closesAfter(request) ? 'close' : 'keep-alive';
  const connection = request.isWebSocket ? 'upgrade\r\nupgrade: websocket' : wish;
  return `${method} ${target} HTTP/1.1\r\nhost: ${host}\r\nconnection: ${connection}\r\n${linesOf(headers)}${length}\r\n`;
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
