import {
  type IncomingHttpHeaders,
  performServerHandshake,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from 'node:http2';
import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import type { Address } from '../../http/address.ts';
import { faultAnswer } from '../../http/answers.ts';
import { MAX_HEADER_KIB } from '../../http/request.ts';
import { Deadline } from '../deadline.ts';
import type { Holdings } from '../holdings.ts';
import { type Connection, KEEP_ALIVE_MS, type ServerState, STALL_MS } from '../incoming.ts';
import { PacedSocket } from './paced-socket.ts';
import { ServerStream, STREAM_WINDOW_BYTES, type StreamOwner } from './server-stream.ts';

const MAX_STREAMS = 128;
const MAX_HEAD_BYTES = MAX_HEADER_KIB * 1024;
/** The memory that a session takes, as a number of further HTTP/1.1 connections. */
const SESSION_WEIGHT = { plain: 4, secure: 1 };

const OPTIONS = {
  settings: {
    maxConcurrentStreams: MAX_STREAMS,
    maxHeaderListSize: MAX_HEAD_BYTES,
    initialWindowSize: STREAM_WINDOW_BYTES,
  },
  maxHeaderListPairs: 2048,
  maxSendHeaderBlockLength: 2 * MAX_HEAD_BYTES,
  // In megabytes. The budgets count what each stream holds, so Node's own limit must not come first.
  maxSessionMemory: 128,
};

/** A caller's connection of HTTP/2. Each of its streams counts in the budgets as a connection of its own. */
export class Http2ServerConnection implements Connection, StreamOwner {
  readonly isSecure: boolean;
  private readonly wire: PacedSocket;
  private readonly session: ServerHttp2Session;
  private readonly deadline = new Deadline(() => this.onDeadline());
  private awaited: 'head' | 'reading' | 'request' | 'handler' | undefined = undefined;
  private streams = 0;

  /** `received` is what has already been read from the socket. */
  constructor(
    socket: Socket,
    readonly peer: Address,
    readonly holdings: Holdings,
    readonly server: ServerState,
    received?: Buffer,
  ) {
    this.isSecure = socket instanceof TLSSocket;
    holdings.onEvicted = () => this.cut();
    holdings.addWeight(SESSION_WEIGHT[this.isSecure ? 'secure' : 'plain']);
    this.wire = new PacedSocket(socket, server.budgets.time, holdings, () => this.recount());
    this.wire.on('close', () => this.cut());
    this.session = performServerHandshake(this.wire, OPTIONS)
      .on('stream', (stream, headers, _flags, raw?: string[]) =>
        this.serve(stream, headers, raw as string[]),
      )
      .on('error', () => this.server.observer.rejected?.('BAD_REQUEST'))
      .once(
        'connect',
        () => this.session.destroyed || this.session.setLocalWindowSize(4 * STREAM_WINDOW_BYTES),
      );
    this.deadline.set(STALL_MS);
    if (received) this.wire.receive(received);
  }

  advance(): void {
    if (this.server.isDraining) this.session.close();
  }

  cut(): void {
    this.deadline.close();
    this.wire.destroy();
    this.holdings.close();
  }

  onStreamClosed(): void {
    if (--this.streams === 0) this.holdings.markIdle();
    this.recount();
  }

  private serve(stream: ServerHttp2Stream, headers: IncomingHttpHeaders, raw: string[]): void {
    const { server } = this;
    try {
      const hasRoom = this.streams++ > 0 || this.holdings.markBusy();
      const incoming = new ServerStream(stream, headers, raw, this);
      if (hasRoom && incoming.takePlace()) {
        server.handler(incoming);
      } else {
        server.observer.rejected?.('TOO_MANY_CONNECTIONS');
        incoming.send(faultAnswer('TOO_MANY_CONNECTIONS'));
      }
    } catch (error) {
      server.observer.failed?.(error);
      this.cut();
    }
    if (server.isRetiring) this.session.close();
    this.recount();
  }

  private recount(): void {
    const { wire } = this;
    this.holdings.holdBytes(wire.heldBytes + (wire.isInHead ? 2 * MAX_HEAD_BYTES : 0));
    const idle = this.streams > 0 ? 'handler' : 'request';
    const awaited = wire.isBackedUp ? 'reading' : wire.isInHead ? 'head' : idle;
    if (awaited === this.awaited) return;
    this.awaited = awaited;
    this.deadline.set(
      awaited === 'handler'
        ? Number.POSITIVE_INFINITY
        : awaited === 'request'
          ? KEEP_ALIVE_MS
          : STALL_MS,
    );
  }

  private onDeadline(): void {
    if (this.awaited === 'reading') this.server.observer.connectionCut?.('unread_response');
    if (this.awaited !== 'request' || this.session.closed) {
      this.cut();
      return;
    }
    this.session.close();
    this.deadline.set(STALL_MS);
  }
}
