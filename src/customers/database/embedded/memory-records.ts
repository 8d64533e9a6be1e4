// Stands in for the state folder's records under `state: none`.

import type { KeyValues } from '../../../stores/disk/key-values.ts';

const byBytes = (a: string, b: string): number => Buffer.compare(Buffer.from(a), Buffer.from(b));

export class MemoryRecords implements KeyValues {
  private readonly values = new Map<string, string>();
  /** Undefined once a key has come or gone. */
  private sorted: string[] | undefined = undefined;

  get<Value>(key: string): { value: Value } | undefined {
    const json = this.values.get(key);
    return json === undefined ? undefined : { value: JSON.parse(json) };
  }

  range<Value>(start: string, end: string, count: number): { key: string; value: Value }[] {
    this.sorted ??= [...this.values.keys()].sort(byBytes);
    const { sorted } = this;
    let first = 0;
    for (let step = 2 ** 30; step >= 1; step /= 2)
      if (first + step <= sorted.length && byBytes(sorted[first + step - 1] as string, start) < 0)
        first += step;
    return sorted
      .slice(first, first + count)
      .filter((key) => byBytes(key, end) < 0)
      .map((key) => ({ key, value: JSON.parse(this.values.get(key) as string) }));
  }

  async put(
    values: readonly [key: string, value: unknown][],
    removals: readonly string[] = [],
  ): Promise<void> {
    if (removals.length > 0 || values.some(([key]) => !this.values.has(key)))
      this.sorted = undefined;
    for (const [key, value] of values) this.values.set(key, JSON.stringify(value));
    for (const key of removals) this.values.delete(key);
  }
}
