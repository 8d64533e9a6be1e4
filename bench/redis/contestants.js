import { Cluster, Redis } from 'ioredis';
import { RateLimiterRedis } from 'rate-limiter-flexible';
import { createLimiter } from 'weirgate';
import { redisStore } from 'weirgate/redis';

// Large enough that every decision admits, and slow enough that every key keeps its state.
const CAPACITY = 1e9;
const LIMIT = { rate: '100/h', burst: CAPACITY };

const tenantOf = (key) => key.slice(-2);

/**
 * Each takes a store's options and 1 or 3 limits: by key, by tenant and global. It gives `decide`,
 * and `charged` to check an answer.
 */
export const contestants = {
  async weirgate(options, limits, more = {}) {
    const store = redisStore({ ...options, timeout: '5s' });
    await store.ready();
    const charged = ({ allowed, degraded, remaining }) =>
      allowed && !degraded && remaining < CAPACITY;
    if (limits === 1) {
      const limiter = createLimiter({ name: 'client', ...LIMIT, ...more, store });
      return { decide: (key) => limiter.consume(key), charged };
    }
    const limiter = createLimiter({ limits: { client: LIMIT, tenant: LIMIT, all: LIMIT }, store });
    return {
      decide: (key) => limiter.consume({ client: key, tenant: tenantOf(key), all: 'all' }),
      charged,
    };
  },

  async 'rate-limiter-flexible'({ url, cluster }, limits) {
    const storeClient = cluster
      ? new Cluster(cluster.map((node) => `redis://${node}`))
      : new Redis(url);
    await storeClient.ping();
    const [client, tenant, all] = ['client', 'tenant', 'all'].map(
      (keyPrefix) =>
        new RateLimiterRedis({ storeClient, keyPrefix, points: CAPACITY, duration: 3600 }),
    );
    const charged = ({ remainingPoints }) => remainingPoints < CAPACITY;
    if (limits === 1) return { decide: (key) => client.consume(key), charged };
    return {
      decide: (key) =>
        Promise.all([client.consume(key), tenant.consume(tenantOf(key)), all.consume('all')]),
      charged: (results) => results.every(charged),
    };
  },
};
