import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createFetch } from '../../src/client.ts';
import { memoryStore } from '../../src/index.ts';
import { redisStore } from '../../src/redis.ts';
import { atOnce, forThisTest, PATIENT } from '../support/fleet.js';
import { startGateway } from '../support/gateway.js';
import { startUpstream } from '../support/http.js';
import { start } from '../support/processes.js';
import { startRedis } from '../support/redis-servers.js';

function storeOn(redis, timeout = PATIENT) {
  const store = redisStore({ url: `redis://${redis.address}`, timeout });
  onTestFinished(() => store.close());
  return store;
}

function refusingOnce(headers) {
  const times = [];
  const starting = startUpstream((_, response) => {
    times.push(performance.now());
    response.writeHead(...(times.length === 1 ? [429, headers] : [200])).end();
  });
  return starting.then(({ url }) => ({ url, times }));
}

test('three processes make 300 calls at 50/s with at most 3 refusals', async () => {
  const [redis, upstream] = [await forThisTest(startRedis()), await startUpstream()];
  const limits = { client: { rate: '50/s' } };
  const { url } = await startGateway({ upstream: upstream.url, limits });
  const args = [join(import.meta.dirname, 'caller.js'), `redis://${redis.address}`, url, '100'];
  const callers = [1, 2, 3].map(() => start(process.execPath, args));
  await expect.poll(() => callers.map(({ lines }) => lines[0])).toEqual(Array(3).fill('ready'));
  for (const { child } of callers) child.stdin.end();
  expect(await Promise.all(callers.map(({ exit }) => exit))).toEqual([0, 0, 0]);
  const total = (name) => callers.reduce((sum, { lines }) => sum + JSON.parse(lines[1])[name], 0);
  expect(total('succeeded')).toBe(300);
  expect(total('refusals')).toBeLessThanOrEqual(3);
});

test.each([{}, { 'x-ratelimit-limit': '5', 'x-ratelimit-remaining': '0' }])(
  'a process that starts after a 429 with %j sits out its wait',
  async (quota) => {
    const redis = await forThisTest(startRedis());
    const { url, times } = await refusingOnce({ 'retry-after': '2', ...quota });
    const first = storeOn(redis);
    await createFetch({ rate: '50/s', store: first, retries: 0 })(url);
    await first.replicatedMap('bans').remote.catchUp();
    expect((await createFetch({ rate: '50/s', store: storeOn(redis) })(url)).status).toBe(200);
    // The two clocks agree only as well as each knows the time on Redis.
    expect(times[1] - times[0]).toBeGreaterThan(1500);
  },
);

test('a long wait refuses the same name and key elsewhere, and Redis never sees the key', async () => {
  const redis = await forThisTest(startRedis());
  const { url, times } = await refusingOnce({ 'retry-after': '3600' });
  const [here, there] = [storeOn(redis), storeOn(redis)];
  const status = async (store, name, key) =>
    (await createFetch({ store, name, key: () => key })(url)).status;
  expect(await status(here, 'api', 'secret')).toBe(429);
  const bans = there.replicatedMap('bans');
  await expect.poll(() => bans.entries.size).toBe(1);
  expect([...bans.entries.keys()].join()).not.toContain('secret');
  expect([await status(there, 'api', 'secret'), times.length]).toEqual([429, 1]);
  expect([await status(there, 'api', 'other'), await status(there, 'b', 'secret')]).toEqual([
    200, 200,
  ]);
});

test('calls go on while Redis is away, and fail once the store is closed', async () => {
  const [redis, { url }] = [await startRedis(), await startUpstream()];
  const store = storeOn(redis, '100ms');
  const fetch = createFetch({ rate: '20/s', burst: 2, store });
  await fetch(url);
  await redis.stop();
  const began = performance.now();
  expect(await atOnce(12, async () => (await fetch(url)).status)).toEqual(Array(12).fill(200));
  expect(performance.now() - began).toBeGreaterThan(400);
  await store.close();
  await expect(fetch(url)).rejects.toThrow('closed');
});

test('an abort ends a wait for the shared pace', async () => {
  const [{ url, requests }, store] = [await startUpstream(), memoryStore()];
  await createFetch({ rate: '1/h', store })(url);
  const held = createFetch({ rate: '1/h', store })(url, { signal: AbortSignal.timeout(50) });
  await expect(held).rejects.toThrow(/timeout/);
  expect(requests).toHaveLength(1);
});

test('a store or a name that cannot work is refused', () => {
  expect(() => createFetch({ store: 'redis://cache' })).toThrow('store must be a store');
  expect(() => createFetch({ name: 'api' })).toThrow('without a store');
  expect(() => createFetch({ name: 7, store: memoryStore() })).toThrow('name must be');
});
