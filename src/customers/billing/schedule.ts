import { Heap, type HeapItem } from '../../core/heap.ts';

interface DueRecord extends HeapItem {
  readonly id: string;
  readonly at: number;
}

/** Records that fall due, each at its own time. */
export class Schedule {
  private readonly byId = new Map<string, DueRecord>();
  private readonly heap = new Heap<DueRecord>((a, b) => a.at < b.at);

  add(id: string, at: number): void {
    const due = { id, at, heapIndex: -1 };
    this.byId.set(id, due);
    this.heap.update(due);
  }

  delete(id: string): void {
    const due = this.byId.get(id);
    if (due) this.heap.delete(due);
    this.byId.delete(id);
  }

  /** The earliest first. It ends early if one is still there when the next is asked for. */
  *dueAt(now: number): Generator<string> {
    for (let last: DueRecord | undefined; ; ) {
      const { first } = this.heap;
      if (first === undefined || first === last || first.at > now) return;
      last = first;
      yield first.id;
    }
  }
}
