// This folder is an HTTP/2 server for gRPC's small messages. It never holds a sender back, so it cannot proxy.
// Node's own makes a stream object for each call, and collecting those stalls the process.
// This file keeps the state of each stream. wire.ts reads the socket, frame-reader.ts checks each
// frame's shape, hpack.ts decodes headers, flow-control.ts holds back what the peer has no room for,
// and go-away.ts announces the close.

import type { Duplex } from 'node:stream';
import { NO_BYTES } from '../../request-body.ts';
import { FlowControl, type FlowListener } from './flow-control.ts';
import { FrameCredit } from './frame-credit.ts';
import type { FrameWriter } from './frame-writer.ts';
import { demand, ErrorCode, Flag, Frame, MAX_FRAME_BYTES, MAX_WINDOW, words } from './frames.ts';
import { GoAway } from './go-away.ts';
import type { HeaderBlock } from './header-blocks.ts';
import { MAX_STREAMS, OUR_SETTINGS, readSettings, STREAM_WINDOW } from './settings.ts';
import { Stream, StreamTable } from './streams.ts';
import { type Capacity, Wire, type WireListener } from './wire.ts';

/** How long a peer may take to send a whole request and to take its answer. */
export const STREAM_TIMEOUT_MS = 10_000;
const SETTINGS_TIMEOUT_MS = 10_000;
const EMPTY_TABLE = Buffer.of(0x20);
const NO_ROOM = 'there is no room for it';

/** What the connections of one server share. */
export interface Http2Service extends Capacity {
  readonly maxBodyBytes: number;
  /** What the streams of one connection may hold together. */
  readonly maxHeldBytes?: number | undefined;
  /** A stream has begun. If this sets its `onPiece`, it takes the place of `handle`. */
  open?(connection: Http2Connection, stream: Stream): void;
  /** `body` is good only during the call, and undefined if it is too large. It must end the stream. */
  handle(connection: Http2Connection, stream: Stream, body: Buffer | undefined): void;
  /** A connection was ended, because of its peer or of an error that nothing expected. */
  failed(error: Error): void;
  /** A request went unserved, on a connection that lives on. */
  refused(cause: string): void;
}

export const outOfMemory = (client: string): Error =>
  new Error(`memory has run out, and ${client} holds the most`);

/** The server's side of one HTTP/2 connection. */
export class Http2Connection implements WireListener, FlowListener {
  private readonly wire: Wire;
  private readonly writer: FrameWriter;
  private readonly flow: FlowControl;
  private readonly closing: GoAway;
  private readonly streams: StreamTable;
  private readonly credit = new FrameCredit();
  /** Streams that the peer has reset, and the handler still works on. They count as open. */
  private abandoned = 0;
  private lastId = 0;
  private mustResizeTable = false;
  private hasEnded = false;
  private readonly handshake: NodeJS.Timeout;
  /** One timer serves all the streams, since one for each call would be slow. */
  private stallCheck: NodeJS.Timeout | undefined = undefined;

  /** `client` is the peer's address. Connections from one address share their part of the server. */
  constructor(
    socket: Duplex,
    private readonly client: string,
    private readonly service: Http2Service,
  ) {
    this.streams = new StreamTable(service.maxHeldBytes);
    this.wire = new Wire(socket, client, service, this);
    this.writer = this.wire.writer;
    this.writer.write(Frame.settings, 0, 0, OUR_SETTINGS);
    this.flow = new FlowControl(this.writer, this.streams, this);
    this.closing = new GoAway(this.writer);
    this.handshake = setTimeout(() => socket.destroy(), SETTINGS_TIMEOUT_MS).unref();
  }

  get heldBytes(): number {
    return this.streams.heldBytes;
  }

  inTurn<Value>(step: () => Value): Value | Promise<Value> {
    return this.service.time.run(this.client, step);
  }

  /** Counts what the handler will hold until it ends the stream. Gives false if there is no room. */
  reserve(stream: Stream, bytes: number): boolean {
    return this.streams.reserve(stream, bytes);
  }

  sendHeaders(stream: Stream, block: Buffer, flags = 0): void {
    if (stream.isClosed) return;
    // We never index a field, but a peer that has shrunk its table must hear that we know.
    const whole = this.mustResizeTable ? Buffer.concat([EMPTY_TABLE, block]) : block;
    this.mustResizeTable = false;
    this.writer.write(Frame.headers, flags | Flag.endHeaders, stream.id, whole);
  }

  sendData(stream: Stream, data: Uint8Array): void {
    if (!stream.isClosed) this.flow.send(stream, data);
  }

  /** Ends a response with its trailers, or with its only headers. */
  endStream(stream: Stream, block: Buffer): void {
    if (!stream.isHandled) return;
    stream.isHandled = false;
    this.credit.earnForCall();
    if (stream.isClosed) {
      this.abandoned--;
      this.streams.giveBack(stream, stream.heldBytes);
      this.writer.flushSoon();
    } else if (stream.unsent) {
      stream.trailers = block;
    } else {
      this.finish(stream, block);
    }
  }

  /** Asks the peer to go elsewhere, and closes when the calls that it had sent are answered. */
  goAway(): void {
    this.closing.warn(() => this.stopTakingStreams());
  }

  onHeaders(id: number, ends: boolean, block: HeaderBlock | undefined): void {
    const open = id <= this.lastId ? this.streams.get(id) : undefined;
    if (open) {
      if (open.requestEnded) this.reset(id, ErrorCode.streamClosed);
      else if (!ends || block?.fits !== 'trailers') this.reset(id, ErrorCode.protocol);
      else this.endRequest(open, open.body?.subarray(0, open.bodyBytes) ?? NO_BYTES);
      return;
    }
    demand(id > this.lastId, ErrorCode.streamClosed, 'a stream id was used before');
    this.lastId = id;
    if (block?.fits !== 'request') {
      this.refuse(id, ErrorCode.protocol, 'its headers are malformed');
    } else if (id > this.closing.finalId) {
      this.reset(id, ErrorCode.refusedStream);
    } else if (this.streams.size + this.abandoned >= MAX_STREAMS) {
      this.refuse(id, ErrorCode.refusedStream, 'its connection has too many calls in flight');
    } else {
      const stream = new Stream(id, block.fields, this.flow.initialWindow);
      this.stallCheck ??= setInterval(() => this.dropStalled(), STREAM_TIMEOUT_MS / 10).unref();
      if (!this.streams.add(stream, block.bytes)) this.refuse(id, ErrorCode.refusedStream, NO_ROOM);
      else if (ends) this.endRequest(stream, NO_BYTES);
      else this.offer(stream);
    }
  }

  onData(
    id: number,
    ends: boolean,
    source: Buffer,
    start: number,
    end: number,
    counted: number,
  ): void {
    demand(id <= this.lastId, ErrorCode.protocol, 'DATA came before HEADERS');
    this.flow.received(counted);
    const { maxBodyBytes } = this.service;
    const stream = this.streams.get(id);
    if (stream === undefined || stream.requestEnded) {
      this.reset(id, ErrorCode.streamClosed);
    } else if (stream.onPiece) {
      if (start === end && !ends) this.credit.spend();
      this.passPiece(stream, source.subarray(start, end), ends, counted);
    } else if (ends && stream.body === undefined) {
      this.endRequest(stream, source.subarray(start, end));
    } else if (stream.bodyBytes + counted > maxBodyBytes + MAX_FRAME_BYTES) {
      this.handOver(stream, undefined);
    } else {
      if (start === end && !ends) this.credit.spend();
      const body = this.streams.appendToBody(stream, source.subarray(start, end), maxBodyBytes);
      if (body === undefined) this.refuse(id, ErrorCode.refusedStream, NO_ROOM);
      else if (ends) this.endRequest(stream, body.subarray(0, stream.bodyBytes));
    }
  }

  onControl(type: number, flags: number, id: number, payload: Buffer): void {
    this.credit.spend();
    const isAck = (flags & Flag.ack) !== 0;
    if (type === Frame.reset || type === Frame.windowUpdate) {
      const isIdle = id > this.lastId || (id > 0 && id % 2 === 0);
      demand(!isIdle, ErrorCode.protocol, 'a frame names a stream that was never opened');
    }
    if (type === Frame.settings) {
      if (isAck) demand(payload.length === 0, ErrorCode.frameSize, 'SETTINGS has the wrong size');
      else this.onSettings(payload);
    } else if (type === Frame.windowUpdate) {
      this.onWindowUpdate(id, payload.readUInt32BE(0) & MAX_WINDOW);
    } else if (type === Frame.reset) {
      this.cancel(this.streams.get(id));
    } else if (type === Frame.ping) {
      if (!isAck) this.writer.write(type, Flag.ack, 0, payload);
      else this.closing.onPingAck(payload);
    } else if (type === Frame.priority) {
      const parent = payload.readUInt32BE(0) & MAX_WINDOW;
      demand(parent !== id, ErrorCode.protocol, 'a stream depends on itself');
    }
  }

  onSent(stream: Stream): void {
    if (stream.trailers) this.finish(stream, stream.trailers);
  }

  onOverflow(stream: Stream): void {
    this.drop(stream, 'there is no room for its answer');
  }

  onError(error: Error): void {
    this.closing.sendError(this.lastId, error);
    this.service.failed(error);
    this.end();
  }

  onEvicted(): void {
    this.service.failed(outOfMemory(this.client));
    this.end();
  }

  onClose(): void {
    this.end();
  }

  private onSettings(payload: Buffer): void {
    const { initialWindow, headerTableSize } = readSettings(payload);
    clearTimeout(this.handshake);
    if (headerTableSize !== undefined) this.mustResizeTable = true;
    this.writer.write(Frame.settings, Flag.ack, 0, NO_BYTES);
    if (initialWindow !== undefined) this.flow.setInitialWindow(initialWindow);
  }

  private onWindowUpdate(id: number, increment: number): void {
    if (id === 0) this.flow.growConnectionWindow(increment);
    const stream = this.streams.get(id);
    const errorCode = stream && this.flow.growStreamWindow(stream, increment);
    if (errorCode !== undefined) this.reset(id, errorCode);
  }

  private offer(stream: Stream): void {
    this.service.open?.(this, stream);
    stream.isHandled = stream.onPiece !== undefined;
  }

  private passPiece(stream: Stream, piece: Buffer, isLast: boolean, counted: number): void {
    stream.requestEnded = isLast;
    stream.arrivedAt = performance.now();
    stream.bodyBytes += counted;
    if (stream.bodyBytes >= STREAM_WINDOW / 2) {
      this.writer.write(Frame.windowUpdate, 0, stream.id, words(stream.bodyBytes));
      stream.bodyBytes = 0;
    }
    stream.onPiece?.(piece, isLast);
  }

  private endRequest(stream: Stream, body: Buffer): void {
    stream.requestEnded = true;
    if (stream.onPiece) {
      stream.onPiece(NO_BYTES, true);
      return;
    }
    const stated = stream.headers.get('content-length');
    if (stated !== undefined && Number(stated) !== body.length)
      this.reset(stream.id, ErrorCode.protocol);
    else this.handOver(stream, body.length > this.service.maxBodyBytes ? undefined : body);
  }

  private handOver(stream: Stream, body: Buffer | undefined): void {
    this.streams.dropBody(stream);
    stream.isHandled = true;
    this.service.handle(this, stream, body);
  }

  /** A stream that waits for its handler is left alone, as a health watch may last for ever. */
  private dropStalled(): void {
    const now = performance.now();
    for (const stream of this.streams.all()) {
      const waitsForPeer = !stream.isHandled || stream.unsent !== undefined;
      if (waitsForPeer && now - stream.arrivedAt >= STREAM_TIMEOUT_MS)
        this.drop(stream, 'its peer has stalled');
    }
    if (this.streams.size > 0) return;
    clearInterval(this.stallCheck);
    this.stallCheck = undefined;
  }

  private finish(stream: Stream, trailers: Buffer): void {
    this.sendHeaders(stream, trailers, Flag.endStream);
    if (!stream.requestEnded) this.writer.write(Frame.reset, 0, stream.id, words(ErrorCode.none));
    this.close(stream);
  }

  /** Gives up on a stream that we had accepted. */
  private drop(stream: Stream, cause: string): void {
    this.service.refused(cause);
    this.writer.write(Frame.reset, 0, stream.id, words(ErrorCode.enhanceYourCalm));
    this.cancel(stream);
  }

  private refuse(id: number, code: number, cause: string): void {
    this.service.refused(cause);
    this.reset(id, code);
  }

  private reset(id: number, code: number): void {
    this.credit.spend();
    this.writer.write(Frame.reset, 0, id, words(code));
    this.cancel(this.streams.get(id));
  }

  private cancel(stream: Stream | undefined): void {
    if (stream === undefined) return;
    if (stream.isHandled) this.abandoned++;
    this.streams.dropBody(stream);
    this.flow.takeUnsent(stream);
    this.close(stream);
    stream.onCancel?.();
  }

  private close(stream: Stream): void {
    stream.isClosed = true;
    this.streams.delete(stream);
    if (!stream.isHandled) this.streams.giveBack(stream, stream.heldBytes);
    if (this.closing.isFinal && this.streams.size === 0) this.end();
  }

  private stopTakingStreams(): void {
    if (this.closing.isFinal || this.hasEnded) return;
    this.closing.sendFinal(this.lastId);
    if (this.streams.size === 0) this.end();
  }

  private end(): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    clearTimeout(this.handshake);
    clearInterval(this.stallCheck);
    for (const stream of this.streams.all()) this.cancel(stream);
    this.wire.close();
  }
}
