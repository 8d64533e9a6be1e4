import type { IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import type { FaultCode } from '../../core/observer.ts';
import { type Address, clientKeyOf } from '../../http/address.ts';
import { faultAnswer, type HttpAnswer } from '../../http/answers.ts';
import { type Fields, type HeaderList, mayHaveBody } from '../../http/fields.ts';
import type { HttpRequest } from '../../http/request.ts';
import { Deadline } from '../deadline.ts';
import { CallOpening } from '../grpc/call-opening.ts';
import { Holdings } from '../holdings.ts';
import { type Incoming, type ResponseSource, type ServerState, STALL_MS } from '../incoming.ts';
import { NO_BYTES, RequestBody } from '../request-body.ts';
import { fieldsOf } from './fields.ts';
import { streamRequestOf } from './sent-request.ts';
import { StreamResponse } from './stream-response.ts';

/** How much a peer may send on one stream before it is read. */
export const STREAM_WINDOW_BYTES = 2 ** 18;
const RESET = new Error('the stream was reset');
const MAX_UNREAD_BYTES = 2 ** 17;
const BYTES_PER_STRING = 64;
/** How often to look whether an answer has gone out, so that the rest of its upload can be refused. */
const LAST_FRAME_MS = 20;

/** What a stream needs of the connection that it came on. */
export interface StreamOwner {
  readonly peer: Address;
  readonly isSecure: boolean;
  readonly holdings: Holdings;
  readonly server: ServerState;
  onStreamClosed(): void;
}

/** One request that has come over HTTP/2, and its response. */
export class ServerStream implements Incoming {
  readonly version = '2';
  readonly request: HttpRequest;
  readonly fields: Fields;
  readonly body: RequestBody | undefined;
  gone = false;
  isOver = false;
  hasBegun = false;
  status = 0;
  source: ResponseSource | undefined = undefined;
  private readonly holdings: Holdings;
  private readonly headBytes: number;
  private listener: (() => void) | undefined = undefined;
  private response: StreamResponse | undefined = undefined;
  private receivedBytes = 0;
  private readonly opening: CallOpening | undefined;
  private awaitsContinue: boolean;
  private awaited: 'upload' | 'reading' | undefined = undefined;
  private deadline: Deadline | undefined = undefined;

  constructor(
    private readonly stream: ServerHttp2Stream,
    headers: IncomingHttpHeaders,
    raw: readonly string[],
    private readonly owner: StreamOwner,
  ) {
    this.fields = fieldsOf(raw, stream.endAfterHeaders);
    this.request = streamRequestOf(headers, this.fields, owner.peer);
    this.body = this.fields.framing ? new RequestBody(() => this.pace()) : undefined;
    this.opening = this.request.isGrpc ? new CallOpening() : undefined;
    this.awaitsContinue = this.body !== undefined && headers.expect !== undefined;
    this.headBytes = raw.reduce((sum, text) => sum + 2 * text.length + BYTES_PER_STRING, 0);
    this.holdings = new Holdings(owner.server.budgets, owner.holdings.client, (cause) =>
      this.onEvicted(cause),
    );
    stream.on('error', () => {}).on('close', () => this.onClose());
    // Node reports a reset at once, but the close only after all that came has been read.
    stream.on('aborted', () => stream.destroy());
    if (this.body)
      stream.on('data', (piece: Buffer) => this.receive(piece)).on('end', () => this.receiveEnd());
    else stream.resume();
    if (stream.closed || stream.destroyed) this.abandon();
    if (stream.closed) stream.destroy();
  }

  get isSecure(): boolean {
    return this.owner.isSecure;
  }

  get isBackedUp(): boolean {
    return !this.isOver && this.stream.writableNeedDrain;
  }

  /** The status that its response gave a gRPC call, for its span. */
  get grpcStatus(): number | undefined {
    return this.response?.grpcStatus;
  }

  /** Gives false if the budgets have no room for it. */
  takePlace(): boolean {
    const hasPlace = this.holdings.markBusy();
    if (hasPlace) this.pace();
    else this.holdings.close();
    return hasPlace;
  }

  send({ status, headers, body }: HttpAnswer): void {
    if (this.isOver) return;
    if (this.hasBegun) {
      this.reset();
      return;
    }
    this.begin(status, '', headers, body === '' ? undefined : body.length);
    this.write(Buffer.from(body, 'latin1'), true);
  }

  begin(status: number, _reason: string, headers: HeaderList, length: number | undefined): void {
    if (this.isOver) return;
    // Node refuses a status that HTTP does not define.
    this.status = status > 599 ? 502 : status;
    this.response = new StreamResponse(this.status, headers, length);
  }

  write(piece: Buffer, isLast: boolean, trailers?: HeaderList): boolean {
    const { stream } = this;
    if (stream.closed || stream.destroyed) this.abandon();
    if (this.isOver) return true;
    const response = this.response as StreamResponse;
    response.trailers = trailers;
    if (!this.hasBegun) {
      const isWhole = isLast && !trailers?.length;
      const isEmpty =
        (isWhole && piece.length === 0) || !mayHaveBody(this.request.method, this.status);
      this.hasBegun = true;
      response.sendHead(stream, isEmpty, !isWhole);
    }
    if (!stream.writableEnded) {
      if (isLast) stream.end(piece);
      else if (piece.length > 0 && !stream.write(piece) && this.awaited !== 'reading')
        stream.once('drain', () => this.onDrain());
    }
    if (isLast) this.finish();
    this.pace();
    return !this.isBackedUp;
  }

  onEnd(listener: () => void): void {
    if (this.isOver) listener();
    else this.listener = listener;
  }

  /** Over HTTP/2 a caller's reset arrives even while its body is unread, so nothing needs to be read here. */
  async isStillThere(): Promise<boolean> {
    return !this.gone;
  }

  attributeTo(client: Address): void {
    if (client !== this.request.peer && !this.isOver)
      this.holdings.attributeTo(clientKeyOf(client));
  }

  evict(): void {
    this.holdings.evict('TOO_MANY_WAITING');
  }

  outliveCaller(onEvicted: () => void): () => void {
    return this.holdings.keep(onEvicted);
  }

  private receive(piece: Buffer): void {
    const { body } = this;
    if (this.opening?.accepts(piece) === false) {
      this.owner.server.observer.rejected?.('BAD_REQUEST');
      this.reset();
    }
    this.receivedBytes += piece.length;
    if (this.awaited === 'upload') this.awaited = undefined;
    if (!this.isOver && !body?.isComplete)
      body?.add(piece, this.receivedBytes === this.fields.framing);
    this.pace();
  }

  /** Node also ends a stream that was reset, whose body must not pass for a whole one. */
  private receiveEnd(): void {
    if (this.isOver || this.stream.closed || this.fields.framing !== 'chunked') return;
    this.body?.add(NO_BYTES, true);
    this.pace();
  }

  private onDrain(): void {
    this.awaited = undefined;
    if (!this.isOver) this.source?.resume();
    this.pace();
  }

  /** Decides whether to read on, counts what it holds, and times the caller. */
  private pace(): void {
    const { stream, body } = this;
    if (stream.destroyed) return;
    if (this.awaitsContinue && body?.isWanted && !this.hasBegun && !stream.closed) {
      this.awaitsContinue = false;
      stream.additionalHeaders({ ':status': 100 });
    }
    const isUploading = body?.isComplete === false;
    const isFull = isUploading && (this.isOver || body.waitingBytes >= MAX_UNREAD_BYTES);
    if (body && isFull !== stream.isPaused()) stream[isFull ? 'pause' : 'resume']();

    const { isBackedUp } = this;
    const input =
      (body?.heldBytes ?? 0) +
      (isFull && !this.isOver ? STREAM_WINDOW_BYTES : stream.readableLength);
    const output = stream.writableLength + (isBackedUp ? (this.source?.readAheadBytes ?? 0) : 0);
    this.holdings.holdBytes(this.headBytes + input + output);

    if (this.isOver) return;
    // A streaming call may be quiet for as long as it likes.
    const mustSend = isUploading && !isFull && !this.awaitsContinue && !this.request.isGrpc;
    const awaited = isBackedUp ? 'reading' : mustSend ? 'upload' : undefined;
    if (awaited !== this.awaited)
      this.waitFor(
        awaited === undefined
          ? Number.POSITIVE_INFINITY
          : (isBackedUp && this.source?.stallMs) || STALL_MS,
      );
    this.awaited = awaited;
  }

  private waitFor(ms: number): void {
    this.deadline ??= new Deadline(() => this.onDeadline());
    this.deadline.set(ms);
  }

  private onDeadline(): void {
    const { stream } = this;
    if (this.isOver && stream.state.localClose) {
      stream.close();
      stream.destroy();
    } else if (this.isOver && this.awaited !== 'reading') {
      this.awaited = 'reading';
      this.waitFor(STALL_MS);
    } else {
      this.owner.server.observer.connectionCut?.(
        this.awaited === 'upload' ? 'silent_upload' : 'unread_response',
      );
      this.reset();
    }
  }

  /** A budget has run out, and this stream's client holds the most of it. */
  private onEvicted(cause: FaultCode): void {
    if (this.stream.destroyed) return;
    const { observer } = this.owner.server;
    if (cause === 'TOO_MANY_WAITING') observer.connectionCut?.('over_buffered');
    if (this.hasBegun || this.isOver) {
      this.reset();
      return;
    }
    observer.rejected?.(cause);
    this.gone = true;
    this.send(faultAnswer(cause));
  }

  /** This uses `destroy`, since `close` would end the answer as if it were whole, or wait for a caller who never reads. */
  private reset(): void {
    this.stream.destroy(RESET);
    this.abandon();
  }

  private finish(): void {
    const { stream } = this;
    const isUploading = this.body?.isComplete === false;
    this.end();
    this.body?.discard();
    this.awaited = undefined;
    // Nearly every stream closes in this turn, and needs no timer.
    setImmediate(() => stream.destroyed || this.waitFor(isUploading ? LAST_FRAME_MS : STALL_MS));
  }

  private onClose(): void {
    this.abandon();
    this.deadline?.close();
    this.holdings.close();
    this.owner.onStreamClosed();
  }

  private abandon(): void {
    if (this.isOver) return;
    this.gone = true;
    this.end();
    this.body?.stopKeeping();
  }

  private end(): void {
    const { listener } = this;
    this.isOver = true;
    this.listener = undefined;
    listener?.();
  }
}
