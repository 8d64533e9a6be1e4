const BUCKETS = 256;

/** One request and its response. */
export class Stream {
  /** When its headers came, on `performance.now()`. */
  readonly arrivedAt = performance.now();
  /** The request's body so far, if it comes in several frames. */
  body: Buffer | undefined = undefined;
  bodyBytes = 0;
  requestEnded = false;
  /** Whether the handler has it, and has yet to end it. */
  isHandled = false;
  isClosed = false;
  /** What the peer's windows have no room for yet, and the trailers that follow it. */
  unsent: Uint8Array | undefined = undefined;
  trailers: Buffer | undefined = undefined;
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
 * The open streams of a connection. A Map would keep ended ones reachable from the tables that it
 * has outgrown, so that every call would reach V8's old generation and bring on long collections.
 */
export class StreamTable {
  size = 0;
  private readonly buckets = new Array<Stream | undefined>(BUCKETS).fill(undefined);

  get(id: number): Stream | undefined {
    let stream = this.buckets[bucketOf(id)];
    while (stream !== undefined && stream.id !== id) stream = stream.next;
    return stream;
  }

  add(stream: Stream): void {
    stream.next = this.buckets[bucketOf(stream.id)];
    this.buckets[bucketOf(stream.id)] = stream;
    this.size++;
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

  all(): Stream[] {
    const streams: Stream[] = [];
    for (const first of this.buckets)
      for (let each = first; each; each = each.next) streams.push(each);
    return streams;
  }
}

// A client's ids are odd.
const bucketOf = (id: number): number => (id >> 1) & (BUCKETS - 1);
