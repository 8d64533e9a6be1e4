import { NO_BYTES } from '../../request-body.ts';
import {
  demand,
  ErrorCode,
  Flag,
  FRAME_HEAD_BYTES,
  Frame,
  MAX_FRAME_BYTES,
  MAX_WINDOW,
  PREFACE,
} from './frames.ts';
import { type HeaderBlock, HeaderDecoder } from './header-blocks.ts';

const MAX_CONTINUATIONS = 16;

/** Hears each whole frame. A payload is part of `source`, and is good only during the call. */
export interface FrameListener {
  /** `counted` is what the frame takes of a window, with its padding. */
  onData(
    id: number,
    ends: boolean,
    source: Buffer,
    start: number,
    end: number,
    counted: number,
  ): void;
  /** `block` is undefined for a stream that depends on itself. */
  onHeaders(id: number, ends: boolean, block: HeaderBlock | undefined): void;
  /** Any other frame, once its size and its stream id have been checked. */
  onControl(type: number, flags: number, id: number, payload: Buffer): void;
}

/** By type: the size of a payload, where it is fixed, and whether the frame must name a stream. */
const SHAPES: Record<number, { bytes?: number; onStream?: boolean }> = {
  [Frame.priority]: { bytes: 5, onStream: true },
  [Frame.reset]: { bytes: 4, onStream: true },
  [Frame.settings]: { onStream: false },
  [Frame.ping]: { bytes: 8, onStream: false },
  [Frame.goAway]: { onStream: false },
  [Frame.windowUpdate]: { bytes: 4 },
};

/** A header block that waits for its CONTINUATION frames. */
interface OpenBlock {
  readonly id: number;
  readonly ends: boolean;
  readonly isSound: boolean;
  readonly parts: Buffer[];
}

/** Cuts a client's bytes into frames. Throws a ConnectionError at the first that is malformed. */
export class FrameReader {
  private readonly decoder = new HeaderDecoder();
  /** What has come, which is unread from `at` on. */
  private bytes: Buffer = NO_BYTES;
  private at = 0;
  private awaits: 'preface' | 'settings' | undefined = 'preface';
  private block: OpenBlock | undefined = undefined;

  constructor(private readonly listener: FrameListener) {}

  get heldBytes(): number {
    const inBlock = (this.block?.parts.length ?? 0) * MAX_FRAME_BYTES;
    return this.bytes.length + inBlock + this.decoder.heldBytes;
  }

  add(chunk: Buffer): void {
    const { bytes, at } = this;
    this.bytes = at < bytes.length ? Buffer.concat([bytes.subarray(at), chunk]) : chunk;
    this.at = 0;
  }

  /** Whether the next frame has come whole. */
  hasFrame(): boolean {
    if (this.awaits === 'preface' && !this.readPreface()) return false;
    const { bytes, at } = this;
    if (at === bytes.length) {
      this.bytes = NO_BYTES;
      this.at = 0;
    }
    if (at + FRAME_HEAD_BYTES > bytes.length) return false;
    const length = bytes.readUInt32BE(at) >>> 8;
    demand(length <= MAX_FRAME_BYTES, ErrorCode.frameSize, 'a frame is too large');
    return at + FRAME_HEAD_BYTES + length <= bytes.length;
  }

  /** Tells the listener of the frame that `hasFrame` has found. */
  readFrame(): void {
    const { bytes, at } = this;
    const start = at + FRAME_HEAD_BYTES;
    this.at = start + (bytes.readUInt32BE(at) >>> 8);
    const id = bytes.readUInt32BE(at + 5) & MAX_WINDOW;
    this.dispatch(bytes[at + 3] as number, bytes[at + 4] as number, id, bytes, start, this.at);
  }

  /** Gives false until all of it has come. */
  private readPreface(): boolean {
    const length = Math.min(this.bytes.length, PREFACE.length);
    const isRight = PREFACE.compare(this.bytes, 0, length, 0, length) === 0;
    demand(isRight, ErrorCode.protocol, 'this is not HTTP/2');
    if (length < PREFACE.length) return false;
    this.awaits = 'settings';
    this.at = length;
    return true;
  }

  private dispatch(
    type: number,
    flags: number,
    id: number,
    bytes: Buffer,
    start: number,
    end: number,
  ): void {
    if (this.awaits)
      demand(type === Frame.settings, ErrorCode.protocol, 'SETTINGS must come first');
    this.awaits = undefined;
    if (this.block || type === Frame.continuation) {
      demand(
        type === Frame.continuation && id === this.block?.id,
        ErrorCode.protocol,
        'a header block is broken',
      );
      this.continueBlock(this.block, flags, bytes.subarray(start, end));
    } else if (type === Frame.data || type === Frame.headers) {
      this.readStreamFrame(type, flags, id, bytes, start, end);
    } else {
      const { bytes: size = end - start, onStream = id !== 0 } = SHAPES[type] ?? {};
      demand(type !== Frame.pushPromise, ErrorCode.protocol, 'a client cannot push');
      demand(onStream === (id !== 0), ErrorCode.protocol, 'a frame has the wrong stream id');
      demand(size === end - start, ErrorCode.frameSize, 'a frame has the wrong size');
      this.listener.onControl(type, flags, id, bytes.subarray(start, end));
    }
  }

  private readStreamFrame(
    type: number,
    flags: number,
    id: number,
    bytes: Buffer,
    first: number,
    last: number,
  ): void {
    demand(id % 2 === 1, ErrorCode.protocol, "a client's stream has an odd id");
    const isPadded = (flags & Flag.padded) !== 0;
    const hasPriority = type === Frame.headers && (flags & Flag.priority) !== 0;
    const start = first + (isPadded ? 1 : 0) + (hasPriority ? 5 : 0);
    demand(start <= last, ErrorCode.frameSize, 'a frame is too short');
    const end = isPadded ? last - (bytes[first] as number) : last;
    demand(start <= end, ErrorCode.protocol, 'a frame has more padding than room');
    const ends = (flags & Flag.endStream) !== 0;
    if (type === Frame.data) {
      this.listener.onData(id, ends, bytes, start, end, last - first);
      return;
    }
    const isSound = !hasPriority || (bytes.readUInt32BE(start - 5) & MAX_WINDOW) !== id;
    if (flags & Flag.endHeaders) {
      const block = this.decoder.decode(bytes, start, end);
      this.listener.onHeaders(id, ends, isSound ? block : undefined);
    } else {
      this.block = { id, ends, isSound, parts: [Buffer.from(bytes.subarray(start, end))] };
    }
  }

  private continueBlock(
    { id, ends, isSound, parts }: OpenBlock,
    flags: number,
    part: Buffer,
  ): void {
    demand(
      parts.length <= MAX_CONTINUATIONS,
      ErrorCode.enhanceYourCalm,
      'too many CONTINUATION frames',
    );
    parts.push(Buffer.from(part));
    if ((flags & Flag.endHeaders) === 0) return;
    this.block = undefined;
    const whole = Buffer.concat(parts);
    const block = this.decoder.decode(whole, 0, whole.length);
    this.listener.onHeaders(id, ends, isSound ? block : undefined);
  }
}
