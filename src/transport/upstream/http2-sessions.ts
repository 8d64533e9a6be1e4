// The connections of HTTP/2 to one server. Each carries many requests at once.

import { type ClientHttp2Session, connect } from 'node:http2';
import type { Socket } from 'node:net';
import { performance } from 'node:perf_hooks';
import type { TLSSocket } from 'node:tls';
import { MAX_HEADER_KIB } from '../../http/request.ts';
import { Deadline } from '../deadline.ts';
import { STREAM_WINDOW_BYTES } from '../http2/server-stream.ts';
import { type Carrier, connectTimeout, errorOf } from './attempt.ts';
import { LONGEST_IDLE_MS } from './connection.ts';
import { Http2Stream, type StreamHost } from './http2-stream.ts';

/** A server that allows more still gets another connection, so that one loss takes no more than this. */
const MOST_STREAMS = 100;
/** Servers drop a connection with many resets, and its other callers' streams with it. So it is retired first. */
const MOST_RESETS = 50;

const OPTIONS = {
  settings: {
    enablePush: false,
    initialWindowSize: STREAM_WINDOW_BYTES,
    maxHeaderListSize: MAX_HEADER_KIB * 1024,
  },
  maxHeaderListPairs: 2048,
  maxSendHeaderBlockLength: 2 * MAX_HEADER_KIB * 1024,
  maxSessionMemory: 128,
};

export interface SessionSource {
  readonly isSecure: boolean;
  /** How long a connection takes new requests. */
  readonly longestUseMs: number;
  /** The sockets that may be closed when file descriptors run short. */
  readonly idleSockets: Set<Socket>;
  dial(onReady: () => void): Socket;
  onConnectError(error: Error): void;
}

export class Http2Sessions {
  wasUsed = false;
  /** Those that take new requests. */
  private readonly sessions = new Set<Session>();
  /** What the server last allowed at once on one connection. */
  private streamLimit = MOST_STREAMS;
  private isClosed = false;

  constructor(readonly source: SessionSource) {}

  stream(connectTimeoutMs: number): Carrier {
    this.wasUsed = true;
    for (const session of this.sessions) {
      if (performance.now() - session.openedAt > this.source.longestUseMs) session.retire();
      // Answers that wait for a slow caller fill a server's memory for that connection, and it then refuses others.
      else if (session.streams.size < this.streamLimit && session.paused === 0)
        return session.add();
    }
    return this.open(connectTimeoutMs).add();
  }

  open(connectTimeoutMs: number): Session {
    const session = new Session(this, connectTimeoutMs);
    if (!this.isClosed) this.sessions.add(session);
    return session;
  }

  /** Requests in flight go on, and their connections close after them. */
  close(): void {
    this.isClosed = true;
    for (const session of this.sessions) session.retire();
  }

  has(session: Session): boolean {
    return this.sessions.has(session);
  }

  forget(session: Session): void {
    this.sessions.delete(session);
  }

  /** Gives the limit that now holds. */
  noteLimit(stated = MOST_STREAMS): number {
    this.streamLimit = Math.max(1, Math.min(MOST_STREAMS, stated));
    return this.streamLimit;
  }
}

class Session implements StreamHost {
  readonly openedAt = performance.now();
  readonly streams = new Set<Http2Stream>();
  /** Set once the server has spoken HTTP/2. Nothing of a caller's is sent before, lest it be read as HTTP/1.1. */
  ready: ClientHttp2Session | undefined = undefined;
  lastProcessed = Number.POSITIVE_INFINITY;
  paused = 0;
  private readonly socket: Socket;
  private readonly deadline = new Deadline(() => this.timeOut());
  private isConnected = false;
  private resets = 0;

  constructor(
    private readonly pool: Http2Sessions,
    connectTimeoutMs: number,
  ) {
    this.socket = pool.source.dial(() => this.begin());
    this.socket.on('error', (error) => this.fail(error)).on('close', () => this.fail());
    this.deadline.set(connectTimeoutMs);
  }

  get scheme(): string {
    return this.pool.source.isSecure ? 'https' : 'http';
  }

  add(): Http2Stream {
    const stream = new Http2Stream(this);
    if (this.streams.size === 0) this.pool.source.idleSockets.delete(this.socket);
    if (this.streams.size === 0 && this.ready) this.deadline.set(Number.POSITIVE_INFINITY);
    this.streams.add(stream);
    return stream;
  }

  remove(stream: Http2Stream, wasReset: boolean): void {
    this.streams.delete(stream);
    if (wasReset && ++this.resets >= MOST_RESETS) this.pool.forget(this);
    this.restIfIdle();
  }

  retire(): void {
    this.pool.forget(this);
    this.restIfIdle();
  }

  private restIfIdle(): void {
    if (this.streams.size > 0 || this.socket.destroyed || !this.ready) return;
    this.pool.source.idleSockets.add(this.socket);
    this.deadline.set(LONGEST_IDLE_MS);
    if (!this.pool.has(this)) this.ready.close();
  }

  private begin(): void {
    const { socket } = this;
    this.isConnected = true;
    if (this.pool.source.isSecure && (socket as TLSSocket).alpnProtocol !== 'h2') {
      this.fail();
      return;
    }
    const session = connect(`${this.scheme}://upstream`, {
      ...OPTIONS,
      createConnection: () => socket,
    });
    session
      .on('error', (error) => this.fail(error))
      .on('goaway', (_code, lastStreamId) => {
        this.lastProcessed = lastStreamId;
        this.pool.forget(this);
      })
      .on('remoteSettings', ({ maxConcurrentStreams }) =>
        this.useSettings(session, maxConcurrentStreams),
      );
  }

  private useSettings(session: ClientHttp2Session, mostStreams: number | undefined): void {
    const limit = this.pool.noteLimit(mostStreams);
    if (this.ready || session.destroyed) return;
    this.ready = session;
    session.setLocalWindowSize(16 * STREAM_WINDOW_BYTES);
    this.deadline.set(Number.POSITIVE_INFINITY);
    for (const [i, stream] of [...this.streams].entries()) {
      if (i < limit) stream.start();
      else stream.fail(errorOf('REFUSED_STREAM', 'it takes no more streams'), 'unprocessed');
    }
    this.restIfIdle();
  }

  private timeOut(): void {
    if (this.ready && !this.ready.closed) this.retire();
    else this.fail(this.isConnected ? undefined : connectTimeout());
  }

  /** The connection is lost. Streams that have begun hear of that from Node. */
  private fail(error?: NodeJS.ErrnoException): void {
    const { pool, ready, isConnected } = this;
    pool.forget(this);
    this.deadline.close();
    if (ready) {
      ready.destroy();
      return;
    }
    this.socket.destroy();
    if (!isConnected && error) pool.source.onConnectError(error);
    // Under TLS 1.3, a server refuses our certificate only after the handshake seems done.
    const lacksHttp2 = isConnected && !error?.code?.startsWith('ERR_SSL_');
    const cause = lacksHttp2
      ? errorOf('NO_HTTP2', 'it did not answer in HTTP/2')
      : (error ?? errorOf('ECONNRESET', 'it closed the connection'));
    for (const stream of [...this.streams]) stream.fail(cause, 'connecting');
  }
}
