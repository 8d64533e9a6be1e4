import type { Limit } from '../../core/limit.ts';
import type { Store } from '../../core/store.ts';
import { fillOf } from './limit-counts.ts';
import type { Series } from './publisher.ts';

const GLOBAL_KEY = 'global';
const PATIENCE_MS = 500;

/** Asks the store how full each global limit is. Where it cannot say, there is no series. */
export async function globalFills(store: Store, limits: readonly Limit[]): Promise<Series[]> {
  let timer: NodeJS.Timeout | undefined;
  // The store's own wait may be longer than a scrape's, as may its first connection.
  const tooLate = new Promise<Series[]>((resolve) => {
    timer = setTimeout(resolve, PATIENCE_MS, []);
  });
  const fills = await Promise.all(
    limits.map((limit) => Promise.race([peekAt(store, limit).catch(() => []), tooLate])),
  );
  clearTimeout(timer);
  return fills.flat();
}

async function peekAt(store: Store, limit: Limit): Promise<Series[]> {
  const { degraded, remaining } = await store.inspect({ limit, key: GLOBAL_KEY });
  return degraded ? [] : [[{ limit: limit.name }, fillOf(remaining, limit)]];
}
