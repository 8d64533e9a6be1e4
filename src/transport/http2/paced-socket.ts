import type { Socket } from 'node:net';
import { Duplex } from 'node:stream';
import type { Holdings } from '../holdings.ts';
import type { TimeSlices } from '../time-slices.ts';

const PREFACE_BYTES = 24;
const FRAME_HEAD_BYTES = 9;
const [HEADERS, CONTINUATION] = [1, 9];
const END_HEADERS = 4;
/** Up to this many frames are no more work than one HTTP/1.1 request, so they wait for no turn. */
const LIGHT_FRAMES = 6;
const FRAMES_PER_STEP = 32;

const { stackTraceLimit } = Error;
const skipStacks = (): unknown => Object.assign(Error, { stackTraceLimit: 0 });
const takeStacks = (): unknown => Object.assign(Error, { stackTraceLimit });

/**
 * A caller's socket, as node:http2 sees it. Given the socket itself, Node would read and act on all that a
 * caller sends, however many streams that opens. This hands it a few frames at a time, in its client's turn.
 */
export class PacedSocket extends Duplex {
  /** Whether a block of headers has begun and not ended. */
  isInHead = false;
  private unread: Buffer | undefined = undefined;
  /** How many bytes are left of the present frame's payload, or of the preface. */
  private left = PREFACE_BYTES;
  /** The head of the next frame, as far as it has come. */
  private readonly frameHead = Buffer.alloc(FRAME_HEAD_BYTES);
  private frameHeadBytes = 0;
  private endsHead = false;
  private cancelTurn: (() => void) | undefined = undefined;

  constructor(
    private readonly socket: Socket,
    private readonly time: TimeSlices,
    private readonly holdings: Holdings,
    /** Is called when it may hold another amount than before. */
    private readonly onChange: () => void,
  ) {
    super();
    socket
      .on('data', (bytes: Buffer) => this.receive(bytes))
      .on('end', () => this.destroy())
      .on('error', () => this.destroy())
      .on('close', () => this.destroy());
  }

  get heldBytes(): number {
    return (this.unread?.length ?? 0) + this.readableLength + this.socket.writableLength;
  }

  /** Whether the caller has left some of what was sent unread. */
  get isBackedUp(): boolean {
    return this.socket.writableLength > 0;
  }

  receive(bytes: Buffer): void {
    this.unread = this.unread ? Buffer.concat([this.unread, bytes]) : bytes;
    const isLight = !(this.time.isContended && this.holdings.isOneOfMany);
    if (this.cancelTurn === undefined && isLight) this.pass(LIGHT_FRAMES);
    this.advance();
  }

  override _read(): void {}

  /** Node calls this only for bytes that it had left waiting, so there may now be room for more. */
  override read(size?: number): unknown {
    const bytes = super.read(size);
    if (bytes !== null && !this.isFull) process.nextTick(() => this.advance());
    return bytes;
  }

  override _write(bytes: Buffer, _: string, done: () => void): void {
    this._writev([{ chunk: bytes }], done);
  }

  override _writev(pieces: { chunk: Buffer }[], done: () => void): void {
    const { socket } = this;
    const onSent = (): void => {
      this.onChange();
      // Node finishes the write in the next immediate, and there makes an unused Error for each stream that has closed.
      setImmediate(skipStacks);
      done();
      setImmediate(takeStacks);
    };
    socket.cork();
    for (const [i, { chunk }] of pieces.entries())
      socket.write(chunk, i === pieces.length - 1 ? onSent : undefined);
    socket.uncork();
    if (socket.writableLength > 0) this.onChange();
  }

  override _final(done: () => void): void {
    this.socket.end(done);
  }

  override _destroy(_: unknown, done: () => void): void {
    this.cancelTurn?.();
    this.unread = undefined;
    this.socket.destroy();
    done();
  }

  /** Node stops reading while its own writes are held up. */
  private get isFull(): boolean {
    return this.readableLength > 0;
  }

  private advance(): void {
    while (this.unread && !this.isFull && this.cancelTurn === undefined) {
      if (this.time.hasTime()) this.pass(FRAMES_PER_STEP);
      else this.cancelTurn = this.time.later(this.holdings.client, () => this.takeTurn());
    }
    if (this.unread || this.isFull) this.socket.pause();
    else this.socket.resume();
    this.onChange();
  }

  private takeTurn(): void {
    this.cancelTurn = undefined;
    this.pass(FRAMES_PER_STEP);
    this.advance();
  }

  /** Passes on the unread bytes, up to the end of so many frames. */
  private pass(frames: number): void {
    const { unread, frameHead } = this;
    if (unread === undefined) return;
    let at = 0;
    for (let begun = 0; at < unread.length && (begun < frames || this.left > 0); ) {
      if (this.left > 0) {
        const length = Math.min(this.left, unread.length - at);
        at += length;
        this.left -= length;
      } else {
        frameHead[this.frameHeadBytes++] = unread[at++] as number;
        if (this.frameHeadBytes === FRAME_HEAD_BYTES) begun += this.beginFrame();
      }
    }
    if (this.endsHead && this.left === 0) this.isInHead = false;
    this.unread = at < unread.length ? unread.subarray(at) : undefined;
    this.push(at < unread.length ? unread.subarray(0, at) : unread);
  }

  /** Gives how many frames it counts as. A large block of headers is as much work as many small ones. */
  private beginFrame(): number {
    const { frameHead } = this;
    const isHead = frameHead[3] === HEADERS || frameHead[3] === CONTINUATION;
    this.frameHeadBytes = 0;
    this.left = frameHead.readUIntBE(0, 3);
    this.isInHead = isHead;
    this.endsHead = ((frameHead[4] as number) & END_HEADERS) !== 0;
    return isHead ? 1 + (this.left >> 9) : 1;
  }
}
