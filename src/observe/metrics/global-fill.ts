import { GLOBAL_KEY } from '../../core/key.ts';
import type { Limit } from '../../core/limit.ts';
import { forEachPaced } from '../../core/pace.ts';
import type { Store } from '../../core/store.ts';
import { fillOf } from './limit-counts.ts';
import type { Series } from './publisher.ts';

const PATIENCE_MS = 500;

/** Asks the store how full each global limit is. Where it cannot say, there is no series. */
export async function globalFills(store: Store, limits: readonly Limit[]): Promise<Series[]> {
  const fills: Series[] = [];
  const peeks: Promise<unknown>[] = [];
  await forEachPaced(limits, (limit) =>
    peeks.push(
      peekAt(store, limit).then(
        (series) => fills.push(...series),
        () => {},
      ),
    ),
  );
  let timer: NodeJS.Timeout | undefined;
  // The store's own wait may be longer than a scrape's, as may its first connection.
  const tooLate = new Promise((resolve) => {
    timer = setTimeout(resolve, PATIENCE_MS);
  });
  await Promise.race([Promise.all(peeks), tooLate]);
  clearTimeout(timer);
  return [...fills];
}

async function peekAt(store: Store, limit: Limit): Promise<Series[]> {
  const { degraded, remaining } = await store.inspect({ limit, key: GLOBAL_KEY });
  return degraded ? [] : [[{ limit: limit.name }, fillOf(remaining, limit)]];
}
