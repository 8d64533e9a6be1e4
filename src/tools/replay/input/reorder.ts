import TinyQueue from 'tinyqueue';
import type { Entry } from './entry.ts';

const inOrder = (a: Entry, b: Entry): number => a.time - b.time || a.fileRank - b.fileRank;

/** Holds entries until no earlier one can come. Each second has a list, so that sorts stay short. */
export class ReorderBuffer {
  size = 0;
  private readonly bySecond = new Map<number, Entry[]>();
  private readonly seconds = new TinyQueue<number>();

  add(entry: Entry): void {
    const second = Math.floor(entry.time / 1000);
    const entries = this.bySecond.get(second);
    if (entries) entries.push(entry);
    else {
      this.bySecond.set(second, [entry]);
      this.seconds.push(second);
    }
    this.size++;
  }

  /** Gives up the seconds that are over by `time`. Equal times keep the order of their lines. */
  release(time: number, visit: (entry: Entry) => void): void {
    while (this.size > 0 && ((this.seconds.peek() as number) + 1) * 1000 <= time) {
      const second = this.seconds.pop() as number;
      const entries = this.bySecond.get(second) as Entry[];
      this.bySecond.delete(second);
      this.size -= entries.length;
      for (const entry of entries.sort(inOrder)) visit(entry);
    }
  }
}
