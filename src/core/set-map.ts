/** Several values for each key, oldest first. A key is forgotten with its last value. */
export class SetMap<Key, Value> {
  private readonly sets = new Map<Key, Set<Value>>();

  /** A copy, so that values may come and go while it is read. */
  get(key: Key): Value[] {
    return [...(this.sets.get(key) ?? [])];
  }

  values(): Set<Value> {
    return new Set([...this.sets.values()].flatMap((set) => [...set]));
  }

  add(key: Key, value: Value): void {
    this.sets.set(key, (this.sets.get(key) ?? new Set<Value>()).add(value));
  }

  delete(key: Key, value: Value): void {
    const set = this.sets.get(key);
    if (set?.delete(value) && set.size === 0) this.sets.delete(key);
  }
}
