import { hash } from 'node:crypto';
import type { Config } from '../config/config.ts';
import { SetupError } from '../core/setup-error.ts';
import type { Store } from '../core/store.ts';
import type { Logger } from '../observe/log.ts';
import { memoryStore } from '../stores/memory/memory-store.ts';
import {
  DEFAULT_PREFIX,
  parseRedisUrl,
  type RedisStoreOptions,
  type RedisUrl,
} from '../stores/redis/options.ts';

/** What `serve` adds to a policy's settings for Redis. */
interface FleetSettings
  extends Pick<RedisStoreOptions, 'rememberedNodes' | 'onNodes' | 'findsGaps'> {
  /** Called before the wait for Redis. */
  readonly onMade?: (store: Store) => void;
}

/** Stands for a fleet's Redis and prefix, without the credentials, which may change while those stay. */
export function fleetIdOf(options: RedisStoreOptions): string {
  const { url, socket, cluster, sentinel, db, prefix } = options;
  const inUrl: Partial<RedisUrl> = url === undefined ? {} : parseRedisUrl(url);
  const sentinels = [sentinel?.name, sentinel?.nodes.toSorted()];
  const servers = [inUrl.host, inUrl.port, socket, cluster?.toSorted(), ...sentinels];
  const place = [...servers, db ?? inUrl.db ?? 0, prefix ?? DEFAULT_PREFIX];
  return hash('sha256', JSON.stringify(place)).slice(0, 16);
}

/** A Redis that cannot be reached is an outage, but one that refuses the settings stops the start. */
export async function openStore(
  { store: options, maxKeys, workers }: Pick<Config, 'store'> & Partial<Config>,
  log: Logger,
  onDegraded?: (degraded: boolean) => void,
  { onMade, ...remembered }: FleetSettings = {},
): Promise<Store> {
  if (options === undefined) return memoryStore({ maxKeys });
  const { redisStore } = await import('../redis.ts');
  const store = redisStore({
    ...options,
    ...remembered,
    maxKeys,
    minNodes: Math.max(options.minNodes ?? 1, workers ?? 1),
    onStatus({ degraded, cause }) {
      onDegraded?.(degraded);
      const { onFailure = 'local' } = options;
      if (degraded)
        log.error({ cause, onFailure, nodes: store.fleetSize }, 'deciding without Redis');
      else log.info('Redis is back');
    },
    onConflict(conflict) {
      log.error(
        conflict,
        'another node defines this limit differently, so neither holds: give each its own name or prefix',
      );
    },
  });
  try {
    onMade?.(store);
    await store.ready();
  } catch (error) {
    await store.close();
    throw new SetupError([`store: ${(error as Error).message}`]);
  }
  return store;
}
