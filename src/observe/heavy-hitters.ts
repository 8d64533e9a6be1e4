interface Counted {
  /** What the key has weighed since it was last taken in, so never more than the truth. */
  count: number;
  /** The count, less what evictions have taken. The key is dropped when none is left. */
  credit: number;
}

/**
 * A weighted Misra-Gries sketch of at most `capacity` keys. A key is kept if it has more than
 * 2 ÷ `capacity` of all the weight, and its count is short by no more than that share.
 */
export class HeavyHitters {
  private entries = new Map<string, Counted>();

  constructor(private readonly capacity: number) {}

  /** A negative weight takes back what was added. */
  add(key: string, weight: number): void {
    const entry = this.entries.get(key);
    if (entry !== undefined) {
      entry.count += weight;
      entry.credit += weight;
      if (entry.count <= 0) this.entries.delete(key);
    } else if (weight > 0) {
      if (this.entries.size >= this.capacity) this.evictLighterHalf();
      this.entries.set(key, { count: weight, credit: weight });
    }
  }

  counts(): [key: string, count: number][] {
    return Array.from(this.entries, ([key, { count }]) => [key, count]);
  }

  /** Making room in bulk spreads the cost of one sort over half a table of new keys. */
  private evictLighterHalf(): void {
    const credits = new Float64Array(this.entries.size);
    let i = 0;
    for (const { credit } of this.entries.values()) credits[i++] = credit;
    const median = Math.max(0, credits.sort()[credits.length >> 1] as number);
    const kept = new Map<string, Counted>();
    this.entries.forEach((entry, key) => {
      entry.credit -= median;
      if (entry.credit > 0) kept.set(key, entry);
    });
    this.entries = kept;
  }
}
