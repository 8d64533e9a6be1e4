import type { IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import type { FaultCode } from '../../core/observer.ts';
import { type Address, clientKeyOf } from '../../http/address.ts';
import { faultAnswer, type HttpAnswer } from '../../http/answers.ts';
import { type Fields, type HeaderList, mayHaveBody } from '../../http/fields.ts';
import { mayStartCall, TELLING_BYTES } from '../../http/grpc.ts';
import { valuesOfHeader } from '../../http/headers.ts';
import type { HttpRequest } from '../../http/request.ts';
import { Deadline } from '../deadline.ts';
import { Holdings } from '../holdings.ts';
import { type Incoming, type ResponseSource, type ServerState, STALL_MS } from '../incoming.ts';
import { NO_BYTES, RequestBody } from '../request-body.ts';
import { fieldsOf, outgoingHeaders } from './fields.ts';
import { streamRequestOf } from './sent-request.ts';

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
  /** The head that goes with the first piece. */
  private head: { headers: HeaderList; length: number | undefined } | undefined = undefined;
  private trailers: HeaderList | undefined = undefined;
  private receivedBytes = 0;
  /** The first bytes of a gRPC call. */
  private opening = NO_BYTES;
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
    this.awaitsContinue = this.body !== undefined && headers.expect !== undefined;
    this.headBytes = raw.reduce((sum, text) => sum + 2 * text.length + BYTES_PER_STRING, 0);
    this.holdings = new Holdings(owner.server.budgets, owner.holdings.client, (cause) =>
      this.giveWay(cause),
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
    const [code] = valuesOfHeader(
      [...(this.trailers ?? []), ...(this.head?.headers ?? [])],
      'grpc-status',
    );
    return code === undefined ? undefined : Number(code);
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
    this.head = { headers, length };
  }

  write(piece: Buffer, isLast: boolean, trailers?: HeaderList): boolean {
    const { stream } = this;
    if (stream.closed || stream.destroyed) this.abandon();
    if (this.isOver) return true;
    this.trailers = trailers;
    if (!this.hasBegun)
      this.respond(isLast && piece.length === 0 && !trailers?.length, isLast && !trailers?.length);
    if (!stream.writableEnded) {
      if (isLast) stream.end(piece);
      else if (piece.length > 0 && !stream.write(piece) && this.awaited !== 'reading')
        stream.once('drain', () => this.catchUp());
    }
    if (isLast) this.finish();
    this.pace();
    return !this.isBackedUp;
  }

  onEnd(listener: () => void): void {
    if (this.isOver) listener();
    else this.listener = listener;
  }

  /** A reset does not wait behind the body, as a hang-up does. */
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

  private respond(isEmpty: boolean, lacksTrailers: boolean): void {
    const { stream, status } = this;
    const { headers: list, length } = this.head as NonNullable<ServerStream['head']>;
    const headers = outgoingHeaders(list);
    headers[':status'] = status;
    if (length !== undefined) headers['content-length'] = `${length}`;
    const endStream = isEmpty || !mayHaveBody(this.request.method, status);
    const waitForTrailers = !endStream && !lacksTrailers;
    this.hasBegun = true;
    stream.respond(headers, { endStream, waitForTrailers });
    if (waitForTrailers)
      stream.once(
        'wantTrailers',
        () => stream.closed || stream.sendTrailers(outgoingHeaders(this.trailers ?? [])),
      );
  }

  private receive(piece: Buffer): void {
    const { body } = this;
    if (this.request.isGrpc && this.receivedBytes < TELLING_BYTES) this.checkOpening(piece);
    this.receivedBytes += piece.length;
    if (this.awaited === 'upload') this.awaited = undefined;
    if (!this.isOver && !body?.isComplete)
      body?.add(piece, this.receivedBytes === this.fields.framing);
    this.pace();
  }

  private checkOpening(piece: Buffer): void {
    this.opening = Buffer.concat([this.opening, piece.subarray(0, TELLING_BYTES)]);
    if (mayStartCall(this.opening)) return;
    this.owner.server.observer.rejected?.('BAD_REQUEST');
    this.reset();
  }

  /** Node also ends a stream that was reset, whose body must not pass for a whole one. */
  private receiveEnd(): void {
    if (this.isOver || this.stream.closed || this.fields.framing !== 'chunked') return;
    this.body?.add(NO_BYTES, true);
    this.pace();
  }

  private catchUp(): void {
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
    this.deadline ??= new Deadline(() => this.giveUp());
    this.deadline.set(ms);
  }

  private giveUp(): void {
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
  private giveWay(cause: FaultCode): void {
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

  /** `close` would first end the stream as if its answer were whole, or wait for a caller who never reads. */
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
