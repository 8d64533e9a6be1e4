/** Something that a heap can find again without a search. It is in at most one heap at a time. */
export interface HeapItem {
  /** Its place in the heap, or -1 outside it. Only the heap changes this. */
  heapIndex: number;
}

/** A priority queue whose items can change their rank or leave, each in logarithmic time. */
export class Heap<Item extends HeapItem> {
  private readonly items: Item[] = [];

  constructor(private readonly isBefore: (a: Item, b: Item) => boolean) {}

  get first(): Item | undefined {
    return this.items[0];
  }

  get size(): number {
    return this.items.length;
  }

  /** Adds an item, or moves one whose rank has changed. */
  update(item: Item): void {
    if (item.heapIndex === -1) item.heapIndex = this.items.push(item) - 1;
    this.moveDown(item, this.moveUp(item, item.heapIndex));
  }

  delete(item: Item): void {
    if (item.heapIndex === -1) return;
    const last = this.items.pop() as Item;
    if (last !== item) {
      this.put(last, item.heapIndex);
      this.update(last);
    }
    item.heapIndex = -1;
  }

  private moveUp(item: Item, from: number): number {
    let index = from;
    while (index > 0) {
      const parent = this.items[(index - 1) >> 1] as Item;
      if (!this.isBefore(item, parent)) break;
      this.put(parent, index);
      index = (index - 1) >> 1;
    }
    return index;
  }

  private moveDown(item: Item, from: number): void {
    const { items } = this;
    let index = from;
    for (let left = 2 * index + 1; left < items.length; left = 2 * index + 1) {
      const right = left + 1;
      const isRight =
        right < items.length && this.isBefore(items[right] as Item, items[left] as Item);
      const child = items[isRight ? right : left] as Item;
      if (!this.isBefore(child, item)) break;
      this.put(child, index);
      index = isRight ? right : left;
    }
    this.put(item, index);
  }

  private put(item: Item, index: number): void {
    this.items[index] = item;
    item.heapIndex = index;
  }
}
