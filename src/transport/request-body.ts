import { NO_BYTES } from './http1/parser.ts';

export interface BodySink {
  /** False asks for no more until `resume`. */
  take(piece: Buffer, isLast: boolean): boolean;
}

const DISCARD: BodySink = { take: () => true };

/** The body of a request, as it arrives. It is held until a sink takes it. */
export class RequestBody {
  isComplete = false;
  /** Whether anyone has asked for it, so that a caller who expects 100 Continue should get that. */
  isWanted = false;
  private held = NO_BYTES;
  private size = 0;
  private taken = 0;
  private keepsAll = false;
  private onFreed: (() => void) | undefined = undefined;
  private sink: BodySink | undefined = undefined;
  private isPaused = false;

  constructor(private readonly onDemand: () => void) {}

  get waitingBytes(): number {
    return this.size - this.taken;
  }

  add(piece: Buffer, isLast: boolean): void {
    if (piece.length === 0 && !isLast) return;
    if (this.size === 0) this.held = piece;
    else this.append(piece);
    this.size += piece.length;
    this.isComplete = isLast;
    this.flush();
  }

  /** Holds on to what sinks take, so that each later one gets the body from its start. */
  keep(onFreed?: () => void): void {
    this.keepsAll = true;
    this.onFreed ??= onFreed;
  }

  /** No later sink will come. What has been taken is dropped, and the rest once that is. */
  stopKeeping(): void {
    if (!this.keepsAll) return;
    this.keepsAll = false;
    this.held = this.taken === this.size ? NO_BYTES : this.held.subarray(this.taken, this.size);
    this.size -= this.taken;
    this.taken = 0;
    this.onFreed?.();
  }

  /** The sink is called at once, with whatever has come. */
  pipe(sink: BodySink): void {
    this.isWanted = true;
    this.sink = sink;
    this.taken = 0;
    this.resume();
  }

  /** For a body that is whole, and that no sink has. */
  replaceWith(bytes: Buffer): void {
    this.held = bytes;
    this.size = bytes.length;
  }

  unpipe(): void {
    this.sink = undefined;
  }

  resume(): void {
    this.isPaused = false;
    this.flush();
    this.onDemand();
  }

  discard(): void {
    this.stopKeeping();
    this.sink = DISCARD;
    this.resume();
  }

  /** Undefined for a body that is longer. It never settles if the caller leaves first. */
  read(maxBytes: number): Promise<Buffer | undefined> {
    this.keep();
    return new Promise((resolve) => {
      const take = (_: Buffer, isLast: boolean): boolean => {
        const fits = this.size <= maxBytes;
        if (!fits || isLast) resolve(fits ? this.held.subarray(0, this.size) : undefined);
        return fits;
      };
      this.pipe({ take });
    });
  }

  /** One buffer that doubles, since a list of tiny pieces would take many times their size. */
  private append(piece: Buffer): void {
    if (this.size + piece.length > this.held.length) {
      const larger = Buffer.allocUnsafe(Math.max(2 * this.size, this.size + piece.length));
      this.held.copy(larger, 0, 0, this.size);
      this.held = larger;
    }
    piece.copy(this.held, this.size);
  }

  private flush(): void {
    const { sink, isComplete } = this;
    if (sink === undefined || this.isPaused) return;
    const piece = this.held.subarray(this.taken, this.size);
    if (!this.keepsAll) {
      this.held = NO_BYTES;
      this.size = 0;
    }
    this.taken = this.size;
    if (isComplete) this.sink = undefined;
    this.isPaused = !sink.take(piece, isComplete);
  }
}
