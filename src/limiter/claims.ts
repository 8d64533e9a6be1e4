import { clockFrom } from '../core/clock.ts';
import { type Limit, withCompanions } from '../core/limit.ts';
import type { Observer } from '../core/observer.ts';
import type { Store } from '../core/store.ts';
import { declareLimits, takesClock } from '../core/store-roles.ts';
import { Origin } from './origin.ts';

interface Holder {
  readonly origin: Origin;
  /** Frees its names for its successor after a hot reload. */
  giveWay(): void;
}

interface TakenNames {
  readonly names: Map<string, Holder>;
  readonly clock: (() => number) | undefined;
}

interface ClaimOptions {
  readonly clock?: (() => number) | undefined;
  readonly metrics: Observer | undefined;
  readonly origin?: Origin;
  /** Set if the limiter opened the store, which then cannot be another module's. */
  readonly ownsStore?: boolean;
  /** Called when a hot reload has given the names to a successor. */
  readonly onReplaced?: () => void;
}

const claimsByStore = new WeakMap<Store, TakenNames>();

/**
 * Reserves limit names on a store, so that two limiters never share buckets by accident.
 * Gives a function that frees them, and tells whether the store should then be closed.
 */
export function claim(
  store: Store,
  limits: readonly Limit[],
  { clock, metrics, origin = new Origin(), ownsStore = false, onReplaced }: ClaimOptions,
): () => boolean {
  if (metrics !== undefined && typeof metrics?.decided !== 'function') {
    throw new TypeError('metrics must be what createMetrics in weirgate/metrics gives');
  }
  if (clock !== undefined && typeof clock !== 'function') {
    throw new TypeError('clock must be a function that gives epoch milliseconds');
  }
  const names = [...new Set(limits.map(({ name }) => name))];
  const holderOf = (name: string): Holder | undefined => claimsByStore.get(store)?.names.get(name);
  const taken = names.find((name) => {
    const holder = holderOf(name);
    return holder && !origin.repeats(holder.origin);
  });
  if (taken !== undefined) {
    throw new Error(`a limit named "${taken}" already uses this store: give each its own name`);
  }
  for (const name of names) holderOf(name)?.giveWay();
  const claims = claimsByStore.get(store) ?? { names: new Map(), clock };
  if (clock && takesClock(store)) {
    if (clock !== claims.clock) throw new Error('limiters that share a store must share a clock');
    if (claims.names.size === 0) store.useClock(clockFrom(clock));
  }
  const withdraw = declareLimits(store, withCompanions(limits));
  const giveWay = (): void => {
    free();
    onReplaced?.();
  };
  for (const name of names) claims.names.set(name, { origin, giveWay });
  claimsByStore.set(store, claims);
  const stopWatching = metrics?.watch?.(store);

  let isHeld = true;
  function free(): boolean {
    // By now the names may be another's.
    if (!isHeld) return false;
    isHeld = false;
    withdraw();
    stopWatching?.();
    for (const name of names) claims.names.delete(name);
    if (claims.names.size === 0) claimsByStore.delete(store);
    return claims.names.size === 0;
  }
  // A module that Vite is replacing closes its limiter, and its successor needs the same store.
  return () => free() && (ownsStore || !new Origin().isUnderVite);
}
