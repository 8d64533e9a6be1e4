// This folder is gRPC: this server, which runs on ./http2, and a client for one streaming call.
// The server serves methods that take one message, or a stream of them. All its peers share one budget of memory.

import { once } from 'node:events';
import type { Server, Socket } from 'node:net';
import { Server as TlsServer } from 'node:tls';
import { unzipSync } from 'node:zlib';
import type { Budget } from '../../core/budget.ts';
import { GrpcStatus } from '../../core/grpc-status.ts';
import { sleep } from '../../core/sleep.ts';
import { clientKeyOf } from '../../http/address.ts';
import { readGrpcTimeout } from '../../http/grpc.ts';
import { type Endpoint, listen } from '../listen.ts';
import { peerOf } from '../peer.ts';
import { NO_BYTES } from '../request-body.ts';
import type { TimeSlices, Turns } from '../time-slices.ts';
import { Http2Connection, type Http2Service, outOfMemory } from './http2/connection.ts';
import { encodeHeaders } from './http2/hpack.ts';
import type { Stream } from './http2/streams.ts';
import type { Capacity } from './http2/wire.ts';
import { decodedBytesOf, framed, GrpcError, MAX_MESSAGE_BYTES, PREFIX_BYTES } from './messages.ts';

// What an idle connection takes.
const [SOCKET_BYTES, TLS_SOCKET_BYTES] = [16 * 1024, 48 * 1024];
const MAX_DETAIL_LENGTH = 1000;
const KEEP_ALIVE_MS = 60_000;

const HEAD = { ':status': '200', 'content-type': 'application/grpc' };
const HEADERS = encodeHeaders(HEAD);
const SUCCESS = encodeHeaders({ 'grpc-status': '0' });
const NOT_GRPC = encodeHeaders({ ':status': '415', 'content-type': 'text/plain' });
const NOT_GRPC_BODY = Buffer.from('This port serves gRPC.\n');

/** One call. Its handler must end it, with `end` or `fail`. */
export class GrpcCall implements Turns {
  private hasBegun = false;

  constructor(
    private readonly connection: Http2Connection,
    readonly stream: Stream,
  ) {}

  /** How long the caller will wait, from when the call arrived. */
  get timeoutMs(): number {
    return readGrpcTimeout(this.stream.headers.get('grpc-timeout')) ?? Number.POSITIVE_INFINITY;
  }

  inTurn<Value>(step: () => Value): Value | Promise<Value> {
    return this.connection.inTurn(() => {
      // Its memory is no longer counted, so the work must not go on.
      if (this.stream.isClosed) throw new GrpcError(GrpcStatus.CANCELLED, 'the caller has left');
      return step();
    });
  }

  send(message: Uint8Array): void {
    if (!this.hasBegun) this.connection.sendHeaders(this.stream, HEADERS);
    this.hasBegun = true;
    this.connection.sendData(this.stream, framed(message));
  }

  end(): void {
    if (this.hasBegun) this.connection.endStream(this.stream, SUCCESS);
    else this.fail(GrpcStatus.OK, '');
  }

  fail(status: number, message: string): void {
    const detail = encodeURIComponent(message.slice(0, MAX_DETAIL_LENGTH).toWellFormed());
    const trailers = { 'grpc-status': `${status}`, 'grpc-message': detail };
    this.connection.endStream(
      this.stream,
      encodeHeaders(this.hasBegun ? trailers : { ...HEAD, ...trailers }),
    );
  }
}

/** `request` is good only during the call. What it throws ends the call. */
export type GrpcMethod = (request: Buffer, call: GrpcCall) => void;

/** Gives what takes each piece of the call's messages. A piece is good only during the call. */
export type StreamingMethod = (call: GrpcCall) => (piece: Buffer, isLast: boolean) => void;

/** When a connection is asked to go away, so that new replicas get their part of the load. */
export interface ConnectionAge {
  readonly maxMs: number;
  /** How long its calls may take after that. */
  readonly graceMs: number;
}

export class GrpcServer implements Http2Service {
  readonly maxBodyBytes = MAX_MESSAGE_BYTES + PREFIX_BYTES;
  /** The methods that take a stream of messages, by their paths. */
  readonly streamingMethods = new Map<string, StreamingMethod>();
  maxHeldBytes: number | undefined = undefined;
  readonly bytes: Budget;
  readonly time: TimeSlices;
  private readonly connections = new Set<Http2Connection>();
  /** Those in a TLS handshake too. */
  private readonly sockets = new Set<Socket>();

  constructor(
    private readonly acceptor: Server,
    private readonly methods: ReadonlyMap<string, GrpcMethod>,
    private readonly age: ConnectionAge,
    readonly failed: (error: Error) => void,
    readonly refused: (cause: string) => void,
    { bytes, time }: Capacity,
  ) {
    this.bytes = bytes;
    this.time = time;
    acceptor.on('connection', (socket: Socket) => this.track(socket));
    acceptor.on(
      acceptor instanceof TlsServer ? 'secureConnection' : 'connection',
      (socket: Socket) => this.accept(socket),
    );
  }

  /** Gives the address that it got. */
  async listen(place: Endpoint | string): Promise<string> {
    const address = await listen(this.acceptor, place);
    this.acceptor.on('error', this.failed);
    return address;
  }

  /** Takes no new connections, and cuts those that are still busy after `timeoutMs`. */
  async drain(timeoutMs: number): Promise<void> {
    const closed = once(this.acceptor.close(), 'close');
    for (const connection of this.connections) connection.goAway();
    const deadline = setTimeout(() => {
      for (const socket of this.sockets) socket.destroy();
    }, timeoutMs);
    await closed;
    clearTimeout(deadline);
  }

  open(connection: Http2Connection, stream: Stream): void {
    const method =
      this.streamingMethods.size > 0 &&
      this.streamingMethods.get(stream.headers.get(':path') as string);
    if (method) stream.onPiece = method(new GrpcCall(connection, stream));
  }

  handle(connection: Http2Connection, stream: Stream, body: Buffer | undefined): void {
    const { headers } = stream;
    const isGrpc =
      headers.get(':method') === 'POST' &&
      headers.get('content-type')?.startsWith('application/grpc');
    if (!isGrpc) {
      connection.sendHeaders(stream, NOT_GRPC);
      if (headers.get(':method') !== 'HEAD') connection.sendData(stream, NOT_GRPC_BODY);
      connection.endStream(stream, NO_BYTES);
      return;
    }
    const call = new GrpcCall(connection, stream);
    try {
      const method = this.methods.get(headers.get(':path') as string);
      if (method === undefined)
        throw new GrpcError(GrpcStatus.UNIMPLEMENTED, `unknown method ${headers.get(':path')}`);
      const message = messageIn(body, headers);
      if (!connection.reserve(stream, decodedBytesOf(message.length)))
        throw new GrpcError(GrpcStatus.RESOURCE_EXHAUSTED, 'there is no room for it');
      method(message, call);
    } catch (error) {
      const status = error instanceof GrpcError ? error.status : GrpcStatus.INTERNAL;
      const cause = (error as Error).message.slice(0, MAX_DETAIL_LENGTH);
      if (status !== GrpcStatus.NOT_FOUND) this.refused(cause);
      call.fail(status, cause);
    }
  }

  private track(socket: Socket): void {
    const client = clientOf(socket);
    const claim = this.bytes.claim(client, () => {
      this.failed(outOfMemory(client));
      socket.destroy();
    });
    this.sockets.add(socket);
    socket.once('close', () => {
      this.sockets.delete(socket);
      claim.release();
    });
    socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS);
    claim.resize(this.acceptor instanceof TlsServer ? TLS_SOCKET_BYTES : SOCKET_BYTES);
  }

  private accept(socket: Socket): void {
    if (socket.destroyed) return;
    const connection = new Http2Connection(socket, clientOf(socket), this);
    const closed = new AbortController();
    this.connections.add(connection);
    socket.once('close', () => {
      this.connections.delete(connection);
      closed.abort();
    });
    if (!this.acceptor.listening) connection.goAway();
    // The jitter keeps connections that began together from ending together.
    sleep(this.age.maxMs * (0.9 + Math.random() * 0.2), closed.signal)
      .then(() => connection.goAway())
      .then(() => sleep(this.age.graceMs, closed.signal))
      .then(
        () => socket.destroy(),
        () => {},
      );
  }
}

function clientOf(socket: Socket): string {
  const peer = peerOf(socket);
  return peer ? clientKeyOf(peer) : 'a local peer';
}

function messageIn(body: Buffer | undefined, headers: Stream['headers']): Buffer {
  if (body === undefined) throw tooLarge();
  if (body.length < PREFIX_BYTES || body.readUInt32BE(1) !== body.length - PREFIX_BYTES) {
    throw new GrpcError(GrpcStatus.INTERNAL, 'a call must have one whole message');
  }
  const message = body.subarray(PREFIX_BYTES);
  if (body[0] === 0) return message;
  if (!/^(gzip|deflate)$/.test(headers.get('grpc-encoding') ?? '')) {
    throw new GrpcError(
      GrpcStatus.UNIMPLEMENTED,
      'a message may be compressed with gzip or deflate',
    );
  }
  try {
    return unzipSync(message, { maxOutputLength: MAX_MESSAGE_BYTES });
  } catch (error) {
    throw error instanceof RangeError ? tooLarge() : error;
  }
}

const tooLarge = (): GrpcError =>
  new GrpcError(GrpcStatus.RESOURCE_EXHAUSTED, 'a message may have up to 4 MiB');
