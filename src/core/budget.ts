import { Heap, type HeapItem } from './heap.ts';

/** A part of a budget that one request or connection holds. */
export interface Claim {
  /** Sets how much it holds. That may evict any claim, this one too, before it returns. */
  resize(size: number): void;
  /** Gives it all back for good. Later calls of either method do nothing. */
  release(): void;
}

interface Holding extends HeapItem {
  size: number;
  /** Counts up, so that the newer of two equal holdings is evicted first. */
  readonly serial: number;
  readonly evict: () => void;
}

/** All that one client holds. */
interface Share extends HeapItem {
  size: number;
  readonly holdings: Heap<Holding>;
}

const isEvictedBefore = (a: Holding, b: Holding): boolean =>
  a.size > b.size || (a.size === b.size && a.serial > b.serial);

/**
 * An amount of something, such as bytes, that all clients share. When it runs out, the client
 * that holds the most loses its largest claim. So no client can take it from the others.
 */
export class Budget {
  used = 0;
  private claimsMade = 0;
  private readonly shares = new Map<string, Share>();
  private readonly bySize = new Heap<Share>((a, b) => a.size > b.size);

  constructor(public capacity: number) {}

  /** Makes an empty claim. `onEvicted` must free what it stands for, as it is no longer counted. */
  claim(client: string, onEvicted: () => void): Claim {
    let isReleased = false;
    const release = (): void => {
      isReleased = true;
      this.setSize(client, holding, 0);
    };
    const evict = (): void => {
      release();
      onEvicted();
    };
    const holding: Holding = { size: 0, serial: this.claimsMade++, heapIndex: -1, evict };
    const resize = (size: number): void => {
      if (isReleased) return;
      const grows = size > holding.size;
      this.setSize(client, holding, size);
      if (grows) this.makeRoomFor(client);
    };
    return { resize, release };
  }

  private makeRoomFor(client: string): void {
    while (this.used > this.capacity) {
      const [own, largest] = [this.shares.get(client), this.bySize.first as Share];
      // Between equals, whoever came first keeps its place.
      (own?.size === largest.size ? own : largest).holdings.first?.evict();
    }
  }

  private setSize(client: string, holding: Holding, size: number): void {
    const change = size - holding.size;
    if (change === 0) return;
    const share = this.shares.get(client) ?? this.addShare(client);
    holding.size = size;
    share.size += change;
    this.used += change;
    if (size > 0) share.holdings.update(holding);
    else share.holdings.delete(holding);
    if (share.size > 0) {
      this.bySize.update(share);
    } else {
      this.bySize.delete(share);
      this.shares.delete(client);
    }
  }

  private addShare(client: string): Share {
    const share = { size: 0, heapIndex: -1, holdings: new Heap(isEvictedBefore) };
    this.shares.set(client, share);
    return share;
  }
}
