export interface Waiter<Item> {
  readonly item: Item;
  /** Gets 0 if it may go, and otherwise how long its server stays closed. */
  readonly resolve: (closedMs: number) => void;
  readonly reject: (reason: unknown) => void;
  isAborted: boolean;
}

/** Waiters, with the lowest `order` first. */
export class Queue<Item extends { readonly order: number }> {
  /** Those before `head` have left. */
  private waiters: Waiter<Item>[] = [];
  private head = 0;

  /** It may count some that were aborted. */
  get size(): number {
    return this.waiters.length - this.head;
  }

  get first(): Waiter<Item> | undefined {
    while (this.waiters[this.head]?.isAborted) this.shift();
    return this.waiters[this.head];
  }

  add(waiter: Waiter<Item>): void {
    let [low, high] = [this.head, this.waiters.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.waiters[middle] as Waiter<Item>).item.order < waiter.item.order) low = middle + 1;
      else high = middle;
    }
    this.waiters.splice(low, 0, waiter);
  }

  shift(): void {
    if (++this.head * 2 < this.waiters.length) return;
    this.waiters = this.waiters.slice(this.head);
    this.head = 0;
  }

  takeAll(): Waiter<Item>[] {
    const all = this.waiters.slice(this.head);
    [this.waiters, this.head] = [[], 0];
    return all;
  }
}
