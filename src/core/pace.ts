const SLICE_MS = 2;

export type Pause = () => Promise<void>;

/**
 * Gives a function to await between small steps of long work, which lets traffic in every 2 ms.
 * One step in each turn would fall behind when a turn serves thousands of requests.
 */
export function pace(): Pause {
  let untilMs = performance.now() + SLICE_MS;
  return async () => {
    if (performance.now() < untilMs) return;
    await new Promise((resolve) => (globalThis.setImmediate ?? setTimeout)(resolve));
    untilMs = performance.now() + SLICE_MS;
  };
}

/** Visits each of many items, and lets traffic in meanwhile. */
export async function forEachPaced<Item>(
  items: Iterable<Item>,
  visit: (item: Item) => void,
): Promise<void> {
  const pause = pace();
  let count = 0;
  for (const item of items) {
    visit(item);
    if (++count % 64 === 0) await pause();
  }
}

/** Gives many items in lists of `size`, and lets traffic in between those. */
export async function* inPages<Item>(items: Iterable<Item>, size: number): AsyncGenerator<Item[]> {
  const pause = pace();
  let page: Item[] = [];
  for (const item of items) {
    if (page.push(item) < size) continue;
    yield page;
    page = [];
    await pause();
  }
  if (page.length > 0) yield page;
}
