import type { Store } from './core/store.ts';
import type { InFleet } from './core/store-roles.ts';
import { FleetStore } from './stores/fleet/fleet-store.ts';
import { checkOptions, type RedisClient, type RedisStoreOptions } from './stores/redis/options.ts';
import { RedisBackend } from './stores/redis/redis-backend.ts';

export type { FailureMode, LimitConflict, StoreStatus } from './stores/fleet/options.ts';
export { RedisSetupError, UnreadableStateError } from './stores/redis/errors.ts';
export type { RedisStoreOptions, TlsOptions } from './stores/redis/options.ts';

export interface RedisStore extends Store<true>, InFleet {
  /** Resolves when Redis has answered or has been given 2 s. Rejects if it refuses the settings. */
  ready(): Promise<void>;
}

/** Shares limits through Redis. Takes a URL, options, or an ioredis or node-redis client to copy settings from. */
export function redisStore(target: string | RedisStoreOptions | RedisClient): RedisStore {
  const options = optionsOf(target);
  checkOptions(options);
  return new FleetStore(options, (listener) => new RedisBackend(options, listener));
}

function optionsOf(target: string | RedisStoreOptions | RedisClient): RedisStoreOptions {
  if (typeof target === 'string') return { url: target };
  if (typeof target !== 'object' || target === null) {
    throw new TypeError(`redisStore needs a URL, options or a client, but got ${target}`);
  }
  return 'duplicate' in target || 'sendCommand' in target
    ? { client: target as RedisClient }
    : (target as RedisStoreOptions);
}
