import type { Writable } from 'node:stream';
import { FRAME_HEAD_BYTES } from './frames.ts';

// A quiet connection keeps a small slab, and a busy one soon has the largest.
const [MIN_SLAB_BYTES, MAX_SLAB_BYTES] = [1024, 32_768];

/** Gathers the frames of one turn of the event loop into one write. */
export class FrameWriter {
  private slab = Buffer.alloc(0);
  private start = 0;
  private end = 0;
  private isScheduled = false;
  private readonly flushLater = (): void => {
    this.isScheduled = false;
    this.flush();
    this.onFlushed?.();
  };

  constructor(
    private readonly socket: Writable,
    private readonly onFlushed?: () => void,
  ) {}

  get heldBytes(): number {
    return this.slab.length;
  }

  /** The payload must fit one frame. */
  write(type: number, flags: number, streamId: number, payload: Uint8Array): void {
    const { length } = payload;
    // Discarded slabs would pile up in V8's old generation, and bring on a long collection.
    if (this.start === this.end && this.socket.writableLength === 0) this.start = this.end = 0;
    if (this.end + FRAME_HEAD_BYTES + length > this.slab.length) {
      this.flush();
      const wanted = Math.max(MIN_SLAB_BYTES, 2 * this.slab.length, FRAME_HEAD_BYTES + length);
      this.slab = Buffer.allocUnsafeSlow(Math.min(wanted, MAX_SLAB_BYTES));
      this.start = this.end = 0;
    }
    const { slab, end } = this;
    slab.writeUInt32BE(length * 256 + type, end);
    slab[end + 4] = flags;
    slab.writeUInt32BE(streamId, end + 5);
    slab.set(payload, end + FRAME_HEAD_BYTES);
    this.end += FRAME_HEAD_BYTES + length;
    this.flushSoon();
  }

  flushSoon(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    process.nextTick(this.flushLater);
  }

  flush(): void {
    if (this.end > this.start && this.socket.writable) {
      this.socket.write(this.slab.subarray(this.start, this.end));
    }
    this.start = this.end;
  }
}
