import type { FrameWriter } from './frame-writer.ts';
import { ConnectionError, ErrorCode, Frame, MAX_WINDOW, words } from './frames.ts';

const PING = Buffer.from('goingawy');
const PING_WAIT_MS = 1000;

/** Tells the peer that a connection is closing, and which of its streams are still served. */
export class GoAway {
  /** The last stream that is served. */
  finalId = MAX_WINDOW;
  private onRoundTrip: (() => void) | undefined = undefined;

  constructor(private readonly writer: FrameWriter) {}

  get isFinal(): boolean {
    return this.finalId < MAX_WINDOW;
  }

  /** Calls may be on their way, so the last stream is to be named only after a round trip. */
  warn(onRoundTrip: () => void): void {
    if (this.onRoundTrip) return;
    this.onRoundTrip = onRoundTrip;
    this.writer.write(Frame.goAway, 0, 0, words(MAX_WINDOW, ErrorCode.none));
    this.writer.write(Frame.ping, 0, 0, PING);
    setTimeout(onRoundTrip, PING_WAIT_MS).unref();
  }

  onPingAck(payload: Buffer): void {
    if (payload.equals(PING)) this.onRoundTrip?.();
  }

  sendFinal(lastId: number): void {
    this.finalId = Math.min(lastId, MAX_WINDOW - 1);
    this.writer.write(Frame.goAway, 0, 0, words(lastId, ErrorCode.none));
  }

  /** The peer is told the message only if it caused the error. */
  sendError(lastId: number, error: Error): void {
    const { code, message } =
      error instanceof ConnectionError ? error : { code: ErrorCode.internal, message: '' };
    const head = words(Math.min(lastId, this.finalId), code);
    this.writer.write(Frame.goAway, 0, 0, Buffer.concat([head, Buffer.from(message)]));
  }
}
