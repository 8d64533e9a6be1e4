import { NO_BYTES } from '../../request-body.ts';

const BUCKETS = 256;
/** What the streams of one connection may hold together. */
const MAX_HELD_BYTES = 16 * 2 ** 20;
/** The objects of a stream and of its call, beside their headers and messages. */
const STREAM_BYTES = 1024;

/** One request and its response. */
export class Stream {
  /** When its headers came, or the latest piece of a request that is streamed, on `performance.now()`. */
  arrivedAt = performance.now();
  /** The request's body so far, if it comes in several frames. */
  body: Buffer | undefined = undefined;
  bodyBytes = 0;
  /** All the memory that is counted for it. */
  heldBytes = 0;
  requestEnded = false;
  /** Whether the handler has it, and has yet to end it. */
  isHandled = false;
  isClosed = false;
  /** What the peer's windows have no room for yet, and the trailers that follow it. */
  unsent: Uint8Array | undefined = undefined;
  trailers: Buffer | undefined = undefined;
  /** Set for a request that is handed over piece by piece. A piece is good only during the call. */
  onPiece: ((piece: Buffer, isLast: boolean) => void) | undefined = undefined;
  /** Called if the peer gives it up. */
  onCancel: (() => void) | undefined = undefined;
  /** The next in its bucket. */
  next: Stream | undefined = undefined;

  constructor(
    readonly id: number,
    readonly headers: ReadonlyMap<string, string>,
    /** How many more bytes the peer will take on it. */
    public window: number,
  ) {}
}

/**
 * The open streams of a connection, and the memory that they hold. A Map would keep ended ones
 * reachable from the tables that it has outgrown, so that every call would reach V8's old
 * generation and bring on long collections.
 */
export class StreamTable {
  size = 0;
  heldBytes = 0;
  private readonly buckets = new Array<Stream | undefined>(BUCKETS).fill(undefined);

  constructor(private readonly maxHeldBytes = MAX_HELD_BYTES) {}

  get(id: number): Stream | undefined {
    let stream = this.buckets[bucketOf(id)];
    while (stream !== undefined && stream.id !== id) stream = stream.next;
    return stream;
  }

  /** Gives false if there is no room for it. */
  add(stream: Stream, headerBytes: number): boolean {
    if (!this.reserve(stream, STREAM_BYTES + headerBytes)) return false;
    stream.next = this.buckets[bucketOf(stream.id)];
    this.buckets[bucketOf(stream.id)] = stream;
    this.size++;
    return true;
  }

  delete(stream: Stream): void {
    let before = this.buckets[bucketOf(stream.id)] as Stream;
    if (before === stream) {
      this.buckets[bucketOf(stream.id)] = stream.next;
    } else {
      while (before.next !== stream) before = before.next as Stream;
      before.next = stream.next;
    }
    stream.next = undefined;
    this.size--;
  }

  /** Gives false, and counts nothing, if there is no room. */
  reserve(stream: Stream, bytes: number): boolean {
    if (this.heldBytes + bytes > this.maxHeldBytes) return false;
    this.heldBytes += bytes;
    stream.heldBytes += bytes;
    return true;
  }

  giveBack(stream: Stream, bytes: number): void {
    this.heldBytes -= bytes;
    stream.heldBytes -= bytes;
  }

  /** Gives the buffer that has the body so far, or nothing if there is no room for it. */
  appendToBody(stream: Stream, data: Buffer, maxBodyBytes: number): Buffer | undefined {
    const { body = NO_BYTES, bodyBytes } = stream;
    if (bodyBytes + data.length > body.length) {
      const size = Math.max(bodyBytes + data.length, Math.min(body.length * 2, maxBodyBytes));
      if (!this.reserve(stream, size - body.length)) return undefined;
      // A small buffer from Node's pool would keep 8 KiB in memory.
      stream.body = Buffer.allocUnsafeSlow(size);
      body.copy(stream.body, 0, 0, bodyBytes);
    }
    stream.body ??= body;
    stream.bodyBytes += data.copy(stream.body, bodyBytes);
    return stream.body;
  }

  dropBody(stream: Stream): void {
    if (stream.body) this.giveBack(stream, stream.body.length);
    stream.body = undefined;
  }

  all(): Stream[] {
    const streams: Stream[] = [];
    for (const first of this.buckets)
      for (let each = first; each; each = each.next) streams.push(each);
    return streams;
  }
}

// A client's ids are odd.
const bucketOf = (id: number): number => (id >> 1) & (BUCKETS - 1);
