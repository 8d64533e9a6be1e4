// HTTP/2's windows: how much DATA each side may send before the other says that it has room for more.

import type { FrameWriter } from './frame-writer.ts';
import {
  demand,
  ErrorCode,
  FIRST_WINDOW,
  Frame,
  MAX_FRAME_BYTES,
  MAX_WINDOW,
  words,
} from './frames.ts';
import type { Stream, StreamTable } from './streams.ts';

const OUR_WINDOW = 16 * 2 ** 20;

export interface FlowListener {
  /** All that waited on this stream has gone out. */
  onSent(stream: Stream): void;
  /** The rest of its data can neither go out nor be kept. */
  onOverflow(stream: Stream): void;
}

/** Sends what the peer's windows have room for, keeps the rest, and keeps our own window open. */
export class FlowControl {
  /** The window that each new stream starts with. */
  initialWindow = FIRST_WINDOW;
  private window = FIRST_WINDOW;
  private unacknowledged = 0;
  private readonly blocked = new Set<Stream>();

  constructor(
    private readonly writer: FrameWriter,
    private readonly streams: StreamTable,
    private readonly listener: FlowListener,
  ) {
    writer.write(Frame.windowUpdate, 0, 0, words(OUR_WINDOW - FIRST_WINDOW));
  }

  received(bytes: number): void {
    this.unacknowledged += bytes;
    if (this.unacknowledged < OUR_WINDOW / 2) return;
    this.writer.write(Frame.windowUpdate, 0, 0, words(this.unacknowledged));
    this.unacknowledged = 0;
  }

  send(stream: Stream, data: Uint8Array): void {
    const earlier = this.takeUnsent(stream);
    this.sendWhatFits(stream, earlier ? Buffer.concat([earlier, data]) : data);
  }

  /** Takes away what waits on this stream, if anything does. */
  takeUnsent(stream: Stream): Uint8Array | undefined {
    const { unsent } = stream;
    if (unsent === undefined) return undefined;
    this.streams.giveBack(stream, unsent.buffer.byteLength);
    this.blocked.delete(stream);
    stream.unsent = undefined;
    return unsent;
  }

  /** Open streams gain or lose the difference. */
  setInitialWindow(size: number): void {
    const change = size - this.initialWindow;
    if (change === 0) return;
    this.initialWindow = size;
    for (const stream of this.streams.all()) {
      stream.window += change;
      demand(stream.window <= MAX_WINDOW, ErrorCode.flowControl, 'a window is too large');
    }
    this.unblock(this.blocked);
  }

  growConnectionWindow(increment: number): void {
    this.window += increment;
    demand(increment > 0, ErrorCode.protocol, 'a window cannot grow by 0');
    demand(this.window <= MAX_WINDOW, ErrorCode.flowControl, 'a window is too large');
    this.unblock(this.blocked);
  }

  /** Gives the code to reset the stream with, if the increment breaks a rule. */
  growStreamWindow(stream: Stream, increment: number): number | undefined {
    if (increment === 0) return ErrorCode.protocol;
    stream.window += increment;
    if (stream.window > MAX_WINDOW) return ErrorCode.flowControl;
    this.unblock([stream]);
    return undefined;
  }

  private unblock(streams: Iterable<Stream>): void {
    for (const stream of [...streams]) {
      if (this.window <= 0) return;
      const unsent = stream.window > 0 ? this.takeUnsent(stream) : undefined;
      if (unsent && this.sendWhatFits(stream, unsent)) this.listener.onSent(stream);
    }
  }

  /** Gives true if all of it went out. */
  private sendWhatFits(stream: Stream, data: Uint8Array): boolean {
    let sent = 0;
    while (sent < data.length) {
      const bytes = Math.min(data.length - sent, this.window, stream.window, MAX_FRAME_BYTES);
      if (bytes <= 0) break;
      const payload = bytes === data.length ? data : data.subarray(sent, sent + bytes);
      this.writer.write(Frame.data, 0, stream.id, payload);
      this.window -= bytes;
      stream.window -= bytes;
      sent += bytes;
    }
    if (sent === data.length) return true;
    // A part of a buffer keeps all of it in memory.
    if (this.streams.reserve(stream, data.buffer.byteLength)) {
      stream.unsent = data.subarray(sent);
      this.blocked.add(stream);
    } else {
      this.listener.onOverflow(stream);
    }
    return false;
  }
}
