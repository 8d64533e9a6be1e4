// Each gives a function that makes one call within the shared limits.
import Bottleneck from 'bottleneck';
import { createFetch } from '../../dist/client.js';
import { createLimiter } from '../../dist/index.js';
import { redisStore } from '../../dist/redis.js';

export const [PER_SECOND, AT_ONCE] = [20, 4];
const rate = `${PER_SECOND}/s`;

const read = async (send, url) => (await send(url)).text();

async function storeAt(address) {
  const store = redisStore({ url: `redis://${address}`, timeout: '1s' });
  await store.ready();
  return store;
}

export const contestants = {
  async run(address, name) {
    const limits = {
      // `run` cannot know when a call arrives, so one token is left for the network's jitter.
      [`${name}-rate`]: { rate, burst: PER_SECOND - 1 },
      [`${name}-slots`]: { algorithm: 'concurrency', max: AT_ONCE },
    };
    const limiter = createLimiter({ limits, store: await storeAt(address) });
    const keys = Object.fromEntries(Object.keys(limits).map((limit) => [limit, 'vendor']));
    return (url) => limiter.run(keys, () => read(fetch, url));
  },

  async createFetch(address, name) {
    const store = await storeAt(address);
    const paced = createFetch({ rate, concurrency: AT_ONCE, store, name });
    return (url) => read(paced, url);
  },

  async Bottleneck(address, id) {
    const [host, port] = address.split(':');
    const limiter = new Bottleneck({
      id,
      datastore: 'ioredis',
      clientOptions: { host, port: Number(port) },
      minTime: 1000 / PER_SECOND,
      maxConcurrent: AT_ONCE,
    });
    await limiter.ready();
    return (url) => limiter.schedule(() => read(fetch, url));
  },
};
