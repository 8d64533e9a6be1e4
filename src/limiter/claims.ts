import { clockFrom } from '../core/clock.ts';
import { type Limit, withCompanions } from '../core/limit.ts';
import type { Observer } from '../core/observer.ts';
import type { Store } from '../core/store.ts';
import { declareLimits, takesClock } from '../core/store-roles.ts';

interface TakenNames {
  readonly names: Set<string>;
  readonly clock: (() => number) | undefined;
}

interface ClaimOptions {
  readonly clock?: (() => number) | undefined;
  readonly metrics: Observer | undefined;
}

const claimsByStore = new WeakMap<Store, TakenNames>();

/**
 * Reserves limit names on a store, so that two limiters never share buckets by accident.
 * Gives a function that frees them, and tells whether the store is then unused.
 */
export function claim(
  store: Store,
  limits: readonly Limit[],
  { clock, metrics }: ClaimOptions,
): () => boolean {
  if (metrics !== undefined && typeof metrics?.decided !== 'function') {
    throw new TypeError('metrics must be what createMetrics in weirgate/metrics gives');
  }
  if (clock !== undefined && typeof clock !== 'function') {
    throw new TypeError('clock must be a function that gives epoch milliseconds');
  }
  const names = [...new Set(limits.map(({ name }) => name))];
  const claims = claimsByStore.get(store) ?? { names: new Set(), clock };
  const taken = names.find((name) => claims.names.has(name));
  if (taken !== undefined) {
    throw new Error(`a limit named "${taken}" already uses this store: give each its own name`);
  }
  if (clock && takesClock(store)) {
    if (clock !== claims.clock) throw new Error('limiters that share a store must share a clock');
    if (claims.names.size === 0) store.useClock(clockFrom(clock));
  }
  const withdraw = declareLimits(store, withCompanions(limits));
  for (const name of names) claims.names.add(name);
  claimsByStore.set(store, claims);
  const stopWatching = metrics?.watch?.(store);

  let isHeld = true;
  return () => {
    // By now the names may be another's.
    if (!isHeld) return false;
    isHeld = false;
    withdraw();
    stopWatching?.();
    for (const name of names) claims.names.delete(name);
    if (claims.names.size === 0) claimsByStore.delete(store);
    return claims.names.size === 0;
  };
}
