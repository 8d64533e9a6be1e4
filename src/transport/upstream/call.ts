import { performance } from 'node:perf_hooks';
import type { Observer } from '../../core/observer.ts';
import type { Fields, ResponseHead } from '../../http/fields.ts';
import { framingLine, linesOf } from '../http1/writer.ts';
import type { RequestBody } from '../request-body.ts';
import type { Attempt, UpstreamConnection } from './connection.ts';
import type { Pool } from './pools.ts';
import type { UpstreamServer } from './server.ts';
import type { UpstreamSettings } from './settings.ts';

const IDEMPOTENT = new Set(['GET', 'HEAD', 'OPTIONS', 'TRACE', 'PUT', 'DELETE', 'QUERY']);
const EXPECTS_BODY = new Set(['POST', 'PUT', 'PATCH', 'QUERY']);
// Some servers leave the body of these unread, and would take it for a request that no limit saw.
const MAY_IGNORE_BODY = /^(GET|HEAD|OPTIONS|TRACE|DELETE)$/i;
const MAX_KEPT_BODY_BYTES = 2 ** 16;
// Servers keep an idle connection for at least this long, so it does not close under the request.
const SURELY_OPEN_MS = 900;
const CONNECT_MS = 10_000;
const CONNECT_IN_POOL_MS = 3000;
const NOBODY: readonly UpstreamServer[] = [];

export interface UpstreamRequest {
  readonly method: string;
  readonly target: string;
  /** Undefined for the server's own. */
  readonly host: string | undefined;
  /** Names and values in turn of all other headers, but for those of the connection and the framing. */
  readonly headers: readonly string[];
  readonly framing: number | 'chunked' | undefined;
  readonly body: RequestBody | undefined;
  readonly isWebSocket: boolean;
}

export interface AnswerListener {
  onHead(head: ResponseHead): void;
  /** False asks for no more until the call is resumed. */
  onBody(piece: Buffer, isLast: boolean, trailers: Fields | undefined): boolean;
  onFailure(error: NodeJS.ErrnoException): void;
}

/** Gets one request to a server of a pool, and tries again only where that can do no harm. */
export class UpstreamCall implements Attempt {
  readonly method: string;
  readonly body: RequestBody | undefined;
  readonly isChunked: boolean;
  readonly isWebSocket: boolean;
  readonly closes: boolean;
  readonly timeoutMs: number;
  readonly idleTimeoutMs: number;
  /** Whether any of the request has gone out, so that a server may be at work on it. */
  mayBeSeen = false;
  private readonly sentAt = performance.now();
  private server: UpstreamServer | undefined = undefined;
  private connection: UpstreamConnection | undefined = undefined;
  private unreachable = NOBODY;
  private mayRepeat = false;
  private isAbandoned = false;

  constructor(
    private readonly request: UpstreamRequest,
    upstream: UpstreamSettings,
    private readonly pool: Pool,
    private readonly listener: AnswerListener,
    private readonly observer: Observer,
  ) {
    this.method = request.method;
    this.body = request.body;
    this.isChunked = request.framing === 'chunked';
    this.isWebSocket = request.isWebSocket;
    this.closes =
      this.isWebSocket || (this.body !== undefined && MAY_IGNORE_BODY.test(this.method));
    this.timeoutMs = upstream.timeoutMs;
    this.idleTimeoutMs = upstream.idleTimeoutMs;
  }

  send(): void {
    const { framing = 0, method } = this.request;
    const server = this.pool.choose(NOBODY) as UpstreamServer;
    if (!IDEMPOTENT.has(method)) {
      this.sendTo(server, SURELY_OPEN_MS);
      return;
    }
    // One that is too long to keep gets a new connection, which needs no second try.
    this.mayRepeat = framing !== 'chunked' && framing <= MAX_KEPT_BODY_BYTES;
    if (this.mayRepeat) this.body?.keep();
    this.sendTo(server, this.mayRepeat ? Number.POSITIVE_INFINITY : 0);
  }

  /** After a WebSocket's handshake. */
  sendFrames(frames: RequestBody): void {
    this.connection?.sendBody(frames);
  }

  resume(): void {
    this.connection?.resume();
  }

  /**
   * Its caller has left. It is not sent again, and the server is told if the upload was cut short.
   * One that may ignore the body is not told, since it would drop the connection and work on.
   */
  abandon(): void {
    this.isAbandoned = true;
    this.body?.stopKeeping();
    if (this.body?.isComplete === false)
      this.connection?.cutUpload(!MAY_IGNORE_BODY.test(this.method));
  }

  cancel(): void {
    this.connection?.cancel();
    this.leave();
  }

  start(): string {
    const { method, target, host = this.server?.authority, headers, framing } = this.request;
    this.mayBeSeen = true;
    const length = framingLine(framing ?? (EXPECTS_BODY.has(method) ? 0 : undefined));
    const wish = this.closes ? 'close' : 'keep-alive';
    const connection = this.isWebSocket ? 'upgrade\r\nupgrade: websocket' : wish;
    return `${method} ${target} HTTP/1.1\r\nhost: ${host}\r\nconnection: ${connection}\r\n${linesOf(headers)}${length}\r\n`;
  }

  onHead(head: ResponseHead): void {
    const { origin } = this.server as UpstreamServer;
    this.observer.upstreamAnswered?.(origin, head.status, performance.now() - this.sentAt);
    this.body?.stopKeeping();
    this.listener.onHead(head);
  }

  onSent(): void {
    if (!this.mayRepeat) this.body?.stopKeeping();
  }

  onBody(piece: Buffer, isLast: boolean, trailers: Fields | undefined): boolean {
    if (isLast) this.leave();
    return this.listener.onBody(piece, isLast, trailers);
  }

  onFailure(error: Error, stage: 'connecting' | 'unanswered' | 'failed'): void {
    const server = this.server as UpstreamServer;
    const wasReused = this.connection?.isReused;
    this.leave();
    let next: UpstreamServer | undefined;
    if (stage === 'connecting') {
      this.unreachable = [...this.unreachable, server];
      next = this.pool.choose(this.unreachable);
    } else if (stage === 'unanswered' && this.mayRepeat) {
      this.mayRepeat = false;
      const other = this.pool.choose([...this.unreachable, server]);
      next = wasReused && !other?.isUp ? server : other;
    }
    if (next === undefined || this.isAbandoned) {
      // A server that drops an upload that was cut short is not at fault.
      if (!this.isAbandoned || this.body?.isComplete !== false)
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
    this.connection = server.connection(maxIdleMs, connectMs);
    this.connection.send(this);
  }

  private leave(): void {
    if (this.connection) (this.server as UpstreamServer).inFlight--;
    this.connection = undefined;
  }
}
