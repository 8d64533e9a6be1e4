import type { Duplex } from 'node:stream';
import { type FrameListener, FrameReader } from './frame-reader.ts';
import { FrameWriter } from './frame-writer.ts';
import {
  ConnectionError,
  demand,
  ErrorCode,
  FIRST_WINDOW,
  Flag,
  Frame,
  MAX_FRAME_BYTES,
  MAX_WINDOW,
  Setting,
  words,
} from './frames.ts';
import { type HeaderBlock, MAX_HEADER_LIST_BYTES } from './header-blocks.ts';
import { Stream, StreamTable } from './streams.ts';

export const MAX_STREAMS = 1024;
// More than any body may have, so that a stream's window never needs an update.
const STREAM_WINDOW = 8 * 2 ** 20;
const CONNECTION_WINDOW = 16 * 2 ** 20;
const PAUSE_AT_UNREAD_BYTES = 2 ** 20;
// A stream may hold this much of a body or a response, whatever the others hold.
const FREE_BYTES = 1024;
// So that a stalled peer cannot keep the room that others need.
const MAX_HELD_BYTES = 16 * 2 ** 20;
const MAX_HOLD_MS = 10_000;

// A frame that brings no call takes one credit. Calls and time earn them.
const MAX_CREDIT = 10_000;
const CREDIT_FOR_A_CALL = 4;
const CREDIT_FOR_A_MS = 0.1;

const SETTINGS_TIMEOUT_MS = 10_000;
const GO_AWAY_PING = Buffer.from('goingawy');
const GO_AWAY_WAIT_MS = 1000;
const LINGER_MS = 1000;
const NO_BYTES = Buffer.alloc(0);
const EMPTY_TABLE = Buffer.of(0x20);

const OUR_SETTINGS = Buffer.concat(
  [
    [Setting.maxStreams, MAX_STREAMS],
    [Setting.initialWindow, STREAM_WINDOW],
    [Setting.maxHeaderListSize, MAX_HEADER_LIST_BYTES],
  ].map((setting) => words(...setting).subarray(2)),
);

/** What the connections of one server share. */
export interface Http2Service {
  readonly maxBodyBytes: number;
  /** How many more bytes its streams may hold, in all. */
  room: number;
  /** `body` is good only during the call, and undefined if it is too large. It must end the stream. */
  handle(connection: Http2Connection, stream: Stream, body: Buffer | undefined): void;
  /** A connection was ended, because of its peer or of an error that nothing expected. */
  failed(error: Error): void;
  /** A request went unserved, on a connection that lives on. */
  refused(cause: string): void;
}

/** The server's side of one HTTP/2 connection, for requests that are read whole. */
export class Http2Connection implements FrameListener {
  private readonly reader = new FrameReader(this);
  private readonly writer: FrameWriter;
  private readonly streams = new StreamTable();
  private readonly blocked = new Set<Stream>();
  /** Streams that the peer has reset, and the handler still works on. They count as open. */
  private abandoned = 0;
  private heldBytes = 0;
  private stallCheck: NodeJS.Timeout | undefined = undefined;
  private lastId = 0;
  /** After GOAWAY, the last stream that is served. */
  private finalId = MAX_WINDOW;
  private window = FIRST_WINDOW;
  private peerStreamWindow = FIRST_WINDOW;
  private unacknowledged = 0;
  private mustResizeTable = false;
  private credit = MAX_CREDIT;
  private creditedAt = performance.now();
  private isGoingAway = false;
  private hasEnded = false;
  private readonly handshake: NodeJS.Timeout;

  constructor(
    private readonly socket: Duplex,
    private readonly service: Http2Service,
  ) {
    this.writer = new FrameWriter(socket);
    this.handshake = setTimeout(() => socket.destroy(), SETTINGS_TIMEOUT_MS).unref();
    socket
      .on('data', (chunk: Buffer) => this.read(chunk))
      .on('drain', () => socket.resume())
      .on('error', () => socket.destroy())
      .on('close', () => this.end());
    this.writer.write(Frame.settings, 0, 0, OUR_SETTINGS);
    this.writer.write(Frame.windowUpdate, 0, 0, words(CONNECTION_WINDOW - FIRST_WINDOW));
  }

  sendHeaders(stream: Stream, block: Buffer, flags = 0): void {
    if (stream.isClosed) return;
    // We never index a field, but a peer that has shrunk its table must hear that we know.
    const whole = this.mustResizeTable ? Buffer.concat([EMPTY_TABLE, block]) : block;
    this.mustResizeTable = false;
    this.writer.write(Frame.headers, flags | Flag.endHeaders, stream.id, whole);
  }

  sendData(stream: Stream, data: Uint8Array): void {
    if (stream.isClosed) return;
    const { unsent } = stream;
    this.hold(stream, undefined);
    this.sendWhatFits(stream, unsent ? Buffer.concat([unsent, data]) : data);
  }

  /** Ends a response with its trailers, or with its only headers. */
  endStream(stream: Stream, block: Buffer): void {
    if (!stream.isHandled) return;
    stream.isHandled = false;
    this.credit = Math.min(MAX_CREDIT, this.credit + CREDIT_FOR_A_CALL);
    if (stream.isClosed) this.abandoned--;
    else if (stream.unsent) stream.trailers = block;
    else this.finish(stream, block);
  }

  /** Asks the peer to go elsewhere, and closes when the calls that it had sent are answered. */
  goAway(): void {
    if (this.isGoingAway) return;
    this.isGoingAway = true;
    // Calls may be on their way, so the last id is named only after a round trip.
    this.writer.write(Frame.goAway, 0, 0, words(MAX_WINDOW, ErrorCode.none));
    this.writer.write(Frame.ping, 0, 0, GO_AWAY_PING);
    setTimeout(() => this.stopTakingStreams(), GO_AWAY_WAIT_MS).unref();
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
    } else if (id > this.finalId) {
      this.reset(id, ErrorCode.refusedStream);
    } else if (this.streams.size + this.abandoned >= MAX_STREAMS) {
      this.refuse(id, ErrorCode.refusedStream, 'its connection has too many calls in flight');
    } else {
      const stream = new Stream(id, block.fields, this.peerStreamWindow);
      this.streams.add(stream);
      if (ends) this.endRequest(stream, NO_BYTES);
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
    this.unacknowledged += counted;
    if (this.unacknowledged >= CONNECTION_WINDOW / 2) {
      this.writer.write(Frame.windowUpdate, 0, 0, words(this.unacknowledged));
      this.unacknowledged = 0;
    }
    const stream = this.streams.get(id);
    if (stream === undefined || stream.requestEnded) {
      this.reset(id, ErrorCode.streamClosed);
    } else if (ends && stream.body === undefined) {
      this.endRequest(stream, source.subarray(start, end));
    } else if (stream.bodyBytes + counted > this.service.maxBodyBytes + MAX_FRAME_BYTES) {
      this.handOver(stream, undefined);
    } else {
      if (start === end && !ends) this.spendCredit();
      const body = this.append(stream, source.subarray(start, end));
      if (body === undefined) this.refuse(id, ErrorCode.refusedStream, 'there is no room for it');
      else if (ends) this.endRequest(stream, body.subarray(0, stream.bodyBytes));
    }
  }

  onControl(type: number, flags: number, id: number, payload: Buffer): void {
    this.spendCredit();
    if (type === Frame.reset || type === Frame.windowUpdate) {
      const isIdle = id > this.lastId || (id > 0 && id % 2 === 0);
      demand(!isIdle, ErrorCode.protocol, 'a frame names a stream that was never opened');
    }
    if (type === Frame.settings) this.onSettings(flags, payload);
    else if (type === Frame.windowUpdate)
      this.onWindowUpdate(id, payload.readUInt32BE(0) & MAX_WINDOW);
    else if (type === Frame.reset) this.cancel(this.streams.get(id));
    else if (type === Frame.ping && !(flags & Flag.ack))
      this.writer.write(type, Flag.ack, 0, payload);
    else if (type === Frame.ping && this.isGoingAway && payload.equals(GO_AWAY_PING))
      this.stopTakingStreams();
    else if (type === Frame.priority) {
      demand(
        (payload.readUInt32BE(0) & MAX_WINDOW) !== id,
        ErrorCode.protocol,
        'a stream depends on itself',
      );
    }
  }

  private read(chunk: Buffer): void {
    if (this.hasEnded) return;
    try {
      this.reader.read(chunk);
      if (this.socket.writableLength > PAUSE_AT_UNREAD_BYTES) this.socket.pause();
    } catch (error) {
      const isPeers = error instanceof ConnectionError;
      const head = words(
        Math.min(this.lastId, this.finalId),
        isPeers ? error.code : ErrorCode.internal,
      );
      this.writer.write(
        Frame.goAway,
        0,
        0,
        Buffer.concat([head, Buffer.from(isPeers ? error.message : '')]),
      );
      this.service.failed(error as Error);
      this.end();
    }
  }

  private onSettings(flags: number, payload: Buffer): void {
    const isAck = (flags & Flag.ack) !== 0;
    demand(
      isAck ? payload.length === 0 : payload.length % 6 === 0,
      ErrorCode.frameSize,
      'SETTINGS has the wrong size',
    );
    if (isAck) return;
    clearTimeout(this.handshake);
    const before = this.peerStreamWindow;
    for (let at = 0; at < payload.length; at += 6) {
      const [setting, value] = [payload.readUInt16BE(at), payload.readUInt32BE(at + 2)];
      if (setting === Setting.headerTableSize) this.mustResizeTable = true;
      else if (setting === Setting.enablePush)
        demand(value <= 1, ErrorCode.protocol, 'a bad ENABLE_PUSH');
      else if (setting === Setting.maxFrameSize) {
        demand(
          value >= MAX_FRAME_BYTES && value < 2 ** 24,
          ErrorCode.protocol,
          'a bad MAX_FRAME_SIZE',
        );
      } else if (setting === Setting.initialWindow) {
        demand(value <= MAX_WINDOW, ErrorCode.flowControl, 'a window is too large');
        this.peerStreamWindow = value;
      }
    }
    this.writer.write(Frame.settings, Flag.ack, 0, NO_BYTES);
    if (this.peerStreamWindow === before) return;
    for (const stream of this.streams.all()) {
      stream.window += this.peerStreamWindow - before;
      demand(stream.window <= MAX_WINDOW, ErrorCode.flowControl, 'a window is too large');
    }
    this.unblock(this.blocked);
  }

  private onWindowUpdate(id: number, increment: number): void {
    if (id === 0) {
      this.window += increment;
      demand(increment > 0, ErrorCode.protocol, 'a window cannot grow by 0');
      demand(this.window <= MAX_WINDOW, ErrorCode.flowControl, 'a window is too large');
      this.unblock(this.blocked);
      return;
    }
    const stream = this.streams.get(id);
    if (stream === undefined) return;
    stream.window += increment;
    if (increment === 0) this.reset(id, ErrorCode.protocol);
    else if (stream.window > MAX_WINDOW) this.reset(id, ErrorCode.flowControl);
    else this.unblock([stream]);
  }

  /** Gives the body so far, or nothing if the server has no room for it. */
  private append(stream: Stream, data: Buffer): Buffer | undefined {
    const { body = NO_BYTES, bodyBytes } = stream;
    if (bodyBytes + data.length > body.length) {
      const size = Math.max(
        bodyBytes + data.length,
        Math.min(body.length * 2, this.service.maxBodyBytes),
      );
      if (!this.hasRoomFor(costOf(size) - costOf(body.length))) return undefined;
      this.takeRoom(costOf(size) - costOf(body.length));
      stream.body = Buffer.allocUnsafe(size);
      body.copy(stream.body, 0, 0, bodyBytes);
    }
    stream.body ??= body;
    stream.bodyBytes += data.copy(stream.body, bodyBytes);
    return stream.body;
  }

  private endRequest(stream: Stream, body: Buffer): void {
    stream.requestEnded = true;
    const stated = stream.headers.get('content-length');
    if (stated !== undefined && Number(stated) !== body.length)
      this.reset(stream.id, ErrorCode.protocol);
    else this.handOver(stream, body.length > this.service.maxBodyBytes ? undefined : body);
  }

  private handOver(stream: Stream, body: Buffer | undefined): void {
    this.dropBody(stream);
    stream.isHandled = true;
    this.service.handle(this, stream, body);
  }

  private sendWhatFits(stream: Stream, data: Uint8Array): void {
    let sent = 0;
    while (sent < data.length) {
      const bytes = Math.min(data.length - sent, this.window, stream.window, MAX_FRAME_BYTES);
      if (bytes <= 0) break;
      this.writer.write(
        Frame.data,
        0,
        stream.id,
        bytes === data.length ? data : data.subarray(sent, sent + bytes),
      );
      this.window -= bytes;
      stream.window -= bytes;
      sent += bytes;
    }
    if (sent === data.length) return;
    if (this.hasRoomFor(costOf(data.length - sent))) {
      this.hold(stream, data.subarray(sent));
    } else {
      this.service.refused('there is no room for its answer');
      this.writer.write(Frame.reset, 0, stream.id, words(ErrorCode.enhanceYourCalm));
      this.cancel(stream);
    }
  }

  private hasRoomFor(bytes: number): boolean {
    return bytes <= Math.min(this.service.room, MAX_HELD_BYTES - this.heldBytes);
  }

  /** A negative count gives room back. */
  private takeRoom(bytes: number): void {
    this.service.room -= bytes;
    this.heldBytes += bytes;
    if (this.heldBytes === 0) {
      clearInterval(this.stallCheck);
      this.stallCheck = undefined;
    } else {
      this.stallCheck ??= setInterval(() => this.dropStalled(), MAX_HOLD_MS / 10).unref();
    }
  }

  private dropStalled(): void {
    const now = performance.now();
    for (const stream of this.streams.all()) {
      if (now - stream.arrivedAt < MAX_HOLD_MS || !(stream.body ?? stream.unsent)) continue;
      this.service.refused('its peer has stalled');
      this.writer.write(Frame.reset, 0, stream.id, words(ErrorCode.enhanceYourCalm));
      this.cancel(stream);
    }
  }

  private hold(stream: Stream, unsent: Uint8Array | undefined): void {
    if (stream.unsent === unsent) return;
    this.takeRoom(costOf(unsent?.length ?? 0) - costOf(stream.unsent?.length ?? 0));
    stream.unsent = unsent;
    if (unsent) this.blocked.add(stream);
    else this.blocked.delete(stream);
  }

  private unblock(streams: Iterable<Stream>): void {
    for (const stream of [...streams]) {
      if (this.window <= 0) return;
      const { unsent, trailers } = stream;
      if (unsent === undefined || stream.window <= 0) continue;
      this.hold(stream, undefined);
      this.sendWhatFits(stream, unsent);
      if (trailers && !stream.unsent && !stream.isClosed) this.finish(stream, trailers);
    }
  }

  private finish(stream: Stream, trailers: Buffer): void {
    this.sendHeaders(stream, trailers, Flag.endStream);
    if (!stream.requestEnded) this.writer.write(Frame.reset, 0, stream.id, words(ErrorCode.none));
    this.close(stream);
  }

  private refuse(id: number, code: number, cause: string): void {
    this.service.refused(cause);
    this.reset(id, code);
  }

  private reset(id: number, code: number): void {
    this.spendCredit();
    this.writer.write(Frame.reset, 0, id, words(code));
    this.cancel(this.streams.get(id));
  }

  private cancel(stream: Stream | undefined): void {
    if (stream === undefined) return;
    if (stream.isHandled) this.abandoned++;
    this.dropBody(stream);
    this.hold(stream, undefined);
    this.close(stream);
    stream.onCancel?.();
  }

  private close(stream: Stream): void {
    stream.isClosed = true;
    this.streams.delete(stream);
    if (this.finalId < MAX_WINDOW && this.streams.size === 0) this.end();
  }

  private dropBody(stream: Stream): void {
    if (stream.body) this.takeRoom(-costOf(stream.body.length));
    stream.body = undefined;
  }

  private spendCredit(): void {
    const now = performance.now();
    this.credit = Math.min(MAX_CREDIT, this.credit + (now - this.creditedAt) * CREDIT_FOR_A_MS) - 1;
    this.creditedAt = now;
    demand(this.credit >= 0, ErrorCode.enhanceYourCalm, 'too many frames that bring no call');
  }

  private stopTakingStreams(): void {
    if (this.finalId < MAX_WINDOW || this.hasEnded) return;
    this.finalId = Math.min(this.lastId, MAX_WINDOW - 1);
    this.writer.write(Frame.goAway, 0, 0, words(this.lastId, ErrorCode.none));
    if (this.streams.size === 0) this.end();
  }

  private end(): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    clearTimeout(this.handshake);
    for (const stream of this.streams.all()) this.cancel(stream);
    this.writer.flush();
    // Closing on unread bytes would send a reset, which may cost the peer our last frames.
    this.socket.resume().end();
    setTimeout(() => this.socket.destroy(), LINGER_MS).unref();
  }
}

const costOf = (bytes: number): number => (bytes > FREE_BYTES ? bytes : 0);
