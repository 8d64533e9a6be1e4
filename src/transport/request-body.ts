export const NO_BYTES: Buffer = Buffer.alloc(0);

// Pieces under this size are joined, since a list of tiny ones would take many times their size.
const SMALL_PIECE_BYTES = 4096;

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
  /** How much has come that the sink has not taken. */
  waitingBytes = 0;
  private keptBytes = 0;
  private waiting: Buffer[] = [];
  /** What the sink has taken, while a later sink may need it too. */
  private kept: Buffer[] | undefined = undefined;
  private sink: BodySink | undefined = undefined;
  private isPaused = false;

  constructor(
    /** Called when it may hold less than before, or want more. */
    private readonly onChange: () => void,
    /** Whether its source holds on to none of the pieces that it adds. */
    private readonly ownsPieces = false,
  ) {}

  /** Whether the sink is the only holder of a piece that it takes now. */
  get givesPieces(): boolean {
    return this.ownsPieces && this.kept === undefined;
  }

  get heldBytes(): number {
    return this.waitingBytes + this.keptBytes;
  }

  /** What has come that no sink has taken. */
  get pieces(): readonly Buffer[] {
    return this.waiting;
  }

  add(piece: Buffer, isLast: boolean): void {
    if (piece.length === 0 && !isLast) return;
    append(this.waiting, piece);
    this.waitingBytes += piece.length;
    this.isComplete = isLast;
    this.flush();
  }

  /** Holds on to what sinks take, so that each later one gets the body from its start. */
  keep(): void {
    this.kept ??= [];
  }

  /** No later sink will come, so what has been taken is dropped. */
  stopKeeping(): void {
    if (this.kept === undefined) return;
    this.kept = undefined;
    this.keptBytes = 0;
    this.onChange();
  }

  /** The sink is called at once, with whatever has come. */
  pipe(sink: BodySink): void {
    if (this.kept) {
      this.waiting.unshift(...this.kept.splice(0));
      this.waitingBytes += this.keptBytes;
      this.keptBytes = 0;
    }
    this.isWanted = true;
    this.sink = sink;
    this.resume();
  }

  /** Puts other bytes in the place of those that wait. */
  replaceWith(pieces: readonly Buffer[]): void {
    this.waiting = [...pieces];
    this.waitingBytes = pieces.reduce((sum, { length }) => sum + length, 0);
  }

  unpipe(): void {
    this.sink = undefined;
  }

  resume(): void {
    this.isPaused = false;
    this.flush();
    this.onChange();
  }

  discard(): void {
    this.kept = undefined;
    this.keptBytes = 0;
    this.sink = DISCARD;
    this.resume();
  }

  /** Undefined for a body that is longer. It never settles if the caller leaves first. */
  read(maxBytes: number): Promise<Buffer | undefined> {
    this.keep();
    return new Promise((resolve) => {
      const take = (_: Buffer, isLast: boolean): boolean => {
        const fits = this.keptBytes <= maxBytes;
        if (!fits || isLast) resolve(fits ? Buffer.concat(this.kept ?? []) : undefined);
        return fits;
      };
      this.pipe({ take });
    });
  }

  private flush(): void {
    while (this.sink !== undefined && !this.isPaused) {
      const { sink, kept } = this;
      const piece = this.waiting.shift() ?? NO_BYTES;
      const isAll = this.waiting.length === 0;
      this.waitingBytes -= piece.length;
      if (kept) {
        append(kept, piece);
        this.keptBytes += piece.length;
      }
      if (isAll && this.isComplete) this.sink = undefined;
      this.isPaused = !sink.take(piece, isAll && this.isComplete);
      if (isAll) return;
    }
  }
}

function append(pieces: Buffer[], piece: Buffer): void {
  const last = pieces.at(-1);
  if (last !== undefined && last.length < SMALL_PIECE_BYTES) {
    pieces[pieces.length - 1] = Buffer.concat([last, piece]);
    return;
  }
  // A small part of a large read would keep all of that read in memory.
  const isSliver = piece.buffer.byteLength > 2 * (piece.length + SMALL_PIECE_BYTES);
  pieces.push(isSliver ? Buffer.from(piece) : piece);
}
