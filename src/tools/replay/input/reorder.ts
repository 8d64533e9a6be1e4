import TinyQueue from 'tinyqueue';
import type { Entry } from './entry.ts';
import { PLACES, SortedBatch } from './sorted-batch.ts';

interface Held {
  readonly batch: SortedBatch;
  readonly fileRank: number;
  readonly arrival: number;
}

/** Of requests at one time, those of the earlier file go first, and then those of the earlier line. */
const inOrder = (a: Held, b: Held): number =>
  a.batch.time < b.batch.time
    ? -1
    : a.batch.time > b.batch.time
      ? 1
      : a.fileRank - b.fileRank || a.arrival - b.arrival;

/** Holds batches of entries until no earlier one can come, and merges them. */
export class ReorderBuffer {
  size = 0;
  private readonly queue = new TinyQueue<Held>([], inOrder);
  private arrivals = 0;

  add(entries: Entry[], fileRank: number): void {
    for (let from = 0; from < entries.length; from += PLACES) {
      const batch = new SortedBatch(entries.slice(from, from + PLACES));
      this.queue.push({ batch, fileRank, arrival: this.arrivals++ });
    }
    this.size += entries.length;
  }

  /** Gives up the entries that are earlier than `time`. */
  release(time: number, visit: (entry: Entry) => void): void {
    const { queue } = this;
    while (queue.length > 0 && (queue.peek() as Held).batch.time < time) {
      const first = queue.pop() as Held;
      const { batch } = first;
      const second = queue.peek();
      do {
        this.size--;
        visit(batch.next());
      } while (batch.time < time && (second === undefined || inOrder(first, second) < 0));
      if (batch.time !== Number.POSITIVE_INFINITY) queue.push(first);
    }
  }
}
