import { Heap, type HeapItem } from '../../core/heap.ts';

interface Appointment extends HeapItem {
  readonly id: string;
  readonly at: number;
}

/** Records that fall due, each at its own time. */
export class Schedule {
  private readonly byId = new Map<string, Appointment>();
  private readonly heap = new Heap<Appointment>((a, b) => a.at < b.at);

  add(id: string, at: number): void {
    const appointment = { id, at, heapIndex: -1 };
    this.byId.set(id, appointment);
    this.heap.update(appointment);
  }

  delete(id: string): void {
    const appointment = this.byId.get(id);
    if (appointment) this.heap.delete(appointment);
    this.byId.delete(id);
  }

  /** The earliest first. It ends early if one is still there when the next is asked for. */
  *dueAt(now: number): Generator<string> {
    for (let last: Appointment | undefined; ; ) {
      const { first } = this.heap;
      if (first === undefined || first === last || first.at > now) return;
      last = first;
      yield first.id;
    }
  }
}
