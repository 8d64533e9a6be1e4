// The library's front door. `createLimiter` reads the options, reserves the limits' names on the store,
// and gives a StoreLimiter, which has the verbs.

import { Admitter } from '../admission/admitter.ts';
import { Bans } from '../admission/bans.ts';
import { ChargeReader } from './charges.ts';
import { claim } from './claims.ts';
import { defaultStore } from './default-store.ts';
import { variantsOf } from './plans.ts';
import { readLimits } from './read-limits.ts';
import { StoreLimiter } from './store-limiter.ts';
import type { Limiter, ManyLimitsOptions, OneLimitOptions } from './types.ts';

/** Several limits, charged all or nothing. Each call gives a key for each of them. */
export function createLimiter<Name extends string, Shared extends boolean = false>(
  options: ManyLimitsOptions<Name, Shared>,
): Limiter<Record<Name, string>, Name, Shared>;
/** One limit, with a bucket for each key. */
export function createLimiter<Shared extends boolean = false>(
  options: OneLimitOptions<Shared>,
): Limiter<string, string, Shared>;
export function createLimiter(
  options: ManyLimitsOptions<string, boolean> | OneLimitOptions<boolean>,
): Limiter<unknown> {
  if (typeof options !== 'object' || options === null) {
    throw new TypeError("createLimiter needs options, such as { rate: '100/min' }");
  }
  const { store = defaultStore(), clock, metrics, ...rest } = options;
  const limits = readLimits(rest, store);
  const release = claim(store, limits.flatMap(variantsOf), {
    clock,
    metrics,
    ownsStore: store !== options.store,
  });
  return new StoreLimiter(
    new Admitter(store, metrics, Bans.of(store)),
    new ChargeReader(limits, 'limits' in rest),
    release,
  );
}
