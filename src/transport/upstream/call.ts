import { performance } from 'node:perf_hooks';
import { isGrpcType } from '../../core/grpc-status.ts';
import type { Observer } from '../../core/observer.ts';
import { type Fields, fieldValue, type ResponseHead } from '../../http/fields.ts';
import { grpcExpiryOf } from '../../http/grpc.ts';
import { STREAM_WINDOW_BYTES } from '../http2/server-stream.ts';
import type { RequestBody } from '../request-body.ts';
import {
  type Attempt,
  CALL_TIMEOUT,
  type Carrier,
  type Stage,
  type UpstreamRequest,
} from './attempt.ts';
import type { Pool } from './pools.ts';
import type { UpstreamServer } from './server.ts';
import type { UpstreamSettings } from './settings.ts';

const IDEMPOTENT = new Set(['GET', 'HEAD', 'OPTIONS', 'TRACE', 'PUT', 'DELETE', 'QUERY']);
const MAX_KEPT_BODY_BYTES = 2 ** 16;
// Servers keep an idle connection for at least this long, so it does not close under the request.
const SURELY_OPEN_MS = 900;
const CONNECT_MS = 10_000;
const CONNECT_IN_POOL_MS = 3000;
/** How often a request is sent again because a server said that it did nothing with it. */
const MOST_RESENDS = 3;
const NOBODY: readonly UpstreamServer[] = [];

export interface AnswerListener {
  onHead(head: ResponseHead): void;
  /** False asks for no more until the call is resumed. */
  onBody(piece: Buffer, isLast: boolean, trailers: Fields | undefined): boolean;
  onFailure(error: NodeJS.ErrnoException): void;
}

/** Gets one request to a server of a pool, and tries again only where that can do no harm. */
export class UpstreamCall implements Attempt {
  readonly body: RequestBody | undefined;
  readonly timeoutMs: number;
  readonly idleTimeoutMs: number;
  /** Whether any of the request has gone out, so that a server may be at work on it. */
  mayBeSeen = false;
  private readonly sentAt = performance.now();
  private server: UpstreamServer | undefined = undefined;
  private readonly usesHttp2: boolean;
  private connection: Carrier | undefined = undefined;
  private unreachable = NOBODY;
  private mayRepeat = false;
  private resendsLeft = 0;
  private isAbandoned = false;
  private expiresAt = Number.POSITIVE_INFINITY;

  constructor(
    readonly request: UpstreamRequest,
    upstream: UpstreamSettings,
    private readonly pool: Pool,
    private readonly listener: AnswerListener,
    private readonly observer: Observer,
  ) {
    this.body = request.body;
    this.usesHttp2 = request.isGrpc || (upstream.usesHttp2 && !request.isWebSocket);
    this.timeoutMs = upstream.timeoutMs;
    this.idleTimeoutMs = upstream.idleTimeoutMs;
  }

  /** How much more of the answer may arrive after it has been asked to wait. */
  get readAheadBytes(): number {
    return this.usesHttp2 ? STREAM_WINDOW_BYTES : 0;
  }

  get isExpired(): boolean {
    return this.request.isGrpc && performance.now() >= this.expiresAt;
  }

  /** A gRPC service must hear at once that its caller has left, and HTTP/2 cannot cut an upload short without a reset. */
  get canOutliveCaller(): boolean {
    return !this.request.isGrpc && !(this.usesHttp2 && this.body?.isComplete === false);
  }

  /** Most servers work on when a call is cancelled, but those of gRPC stop. */
  get stopsWhenCancelled(): boolean {
    return this.request.isGrpc && this.server?.speaksGrpc === true;
  }

  send(): void {
    const { framing = 0, method } = this.request;
    const isIdempotent = IDEMPOTENT.has(method);
    this.mayRepeat = isIdempotent && framing !== 'chunked' && framing <= MAX_KEPT_BODY_BYTES;
    this.resendsLeft = this.usesHttp2 ? MOST_RESENDS : 0;
    if (this.mayRepeat || this.usesHttp2) this.body?.keep();
    // One that is too long to keep gets a new connection, which needs no second try.
    const maxIdleMs = !isIdempotent
      ? SURELY_OPEN_MS
      : this.mayRepeat
        ? Number.POSITIVE_INFINITY
        : 0;
    this.sendTo(this.pool.choose(NOBODY) as UpstreamServer, maxIdleMs);
  }

  /** After a WebSocket's handshake. */
  sendFrames(frames: RequestBody): void {
    this.connection?.sendBody(frames);
  }

  resume(): void {
    this.connection?.resume();
  }

  /** Its caller has left. It is not sent again, and the server is told if the upload was cut short. */
  abandon(): void {
    this.isAbandoned = true;
    this.body?.stopKeeping();
    if (this.body?.isComplete === false) this.connection?.cutUpload();
  }

  cancel(): void {
    this.connection?.cancel();
    this.leave();
  }

  start(): string {
    this.mayBeSeen = true;
    if (this.request.isGrpc) this.expiresAt = grpcExpiryOf(this.request.headers, performance.now());
    return this.request.host ?? (this.server as UpstreamServer).authority;
  }

  onHead(head: ResponseHead): void {
    const server = this.server as UpstreamServer;
    if (this.request.isGrpc)
      server.speaksGrpc ||= isGrpcType(fieldValue(head.fields, 'content-type'));
    this.observer.upstreamAnswered?.(server.origin, head.status, performance.now() - this.sentAt);
    this.resendsLeft = 0;
    this.body?.stopKeeping();
    this.listener.onHead(head);
  }

  onSent(): void {
    if ((this.body?.heldBytes ?? 0) > MAX_KEPT_BODY_BYTES) this.resendsLeft = 0;
    if (!this.mayRepeat && this.resendsLeft === 0) this.body?.stopKeeping();
  }

  onBody(piece: Buffer, isLast: boolean, trailers: Fields | undefined): boolean {
    if (isLast) {
      this.leave();
      // Before the next request can take the place that this one has left.
      this.server?.stalls.redialOldest();
    }
    return this.listener.onBody(piece, isLast, trailers);
  }

  onFailure(error: NodeJS.ErrnoException, stage: Stage): void {
    const server = this.server as UpstreamServer;
    const wasReused = this.connection?.isReused;
    this.leave();
    let next: UpstreamServer | undefined;
    if (stage === 'connecting') {
      this.unreachable = [...this.unreachable, server];
      next = this.pool.choose(this.unreachable);
    } else if (stage === 'unprocessed' && this.resendsLeft > 0) {
      this.resendsLeft--;
      this.mayBeSeen = false;
      next = this.pool.choose(this.unreachable);
    } else if (stage === 'unanswered' && this.mayRepeat) {
      this.mayRepeat = false;
      const other = this.pool.choose([...this.unreachable, server]);
      next = wasReused && !other?.isUp ? server : other;
    }
    if (next === undefined || this.isAbandoned) {
      // A server that drops an upload that was cut short is not at fault.
      const isCutShort = this.isAbandoned && this.body?.isComplete === false;
      if (!isCutShort && error.code !== CALL_TIMEOUT)
        this.observer.upstreamFailed?.(server.origin, error);
      this.listener.onFailure(error);
    } else {
      this.observer.upstreamRetried?.(server.origin);
      // Whatever closed one idle connection may be closing the others.
      this.sendTo(next, 0);
    }
  }

  private sendTo(server: UpstreamServer, maxIdleMs: number): void {
    const hasOthers = this.unreachable.length + 1 < this.pool.servers.length;
    const connectMs = Math.min(this.timeoutMs, hasOthers ? CONNECT_IN_POOL_MS : CONNECT_MS);
    server.inFlight++;
    this.server = server;
    this.connection = this.usesHttp2
      ? server.stream(connectMs)
      : this.connectionTo(server, maxIdleMs, connectMs);
    this.connection.send(this);
  }

  private connectionTo(server: UpstreamServer, maxIdleMs: number, connectMs: number): Carrier {
    const connection = server.connection(maxIdleMs, connectMs);
    if (connection.isReused || !this.request.isSeated) return connection;
    const redial = (): boolean => {
      if (this.connection !== connection || performance.now() > this.sentAt + connectMs)
        return false;
      this.cancel();
      connection.close();
      this.sendTo(server, maxIdleMs);
      return true;
    };
    server.stalls.watch(connection.socket, { since: this.sentAt, redial });
    return connection;
  }

  private leave(): void {
    if (this.connection) (this.server as UpstreamServer).inFlight--;
    this.connection = undefined;
  }
}
