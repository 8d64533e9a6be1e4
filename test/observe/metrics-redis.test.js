import { expect, onTestFinished, test, vi } from 'vitest';
import { Metrics } from '../../src/observe/metrics.ts';
import { redisStore } from '../../src/redis.ts';
import { Leases } from '../../src/stores/fleet/sync/leases.ts';
import { forThisTest, PATIENT, startNode, storeOnClock, untilDegraded } from '../support/fleet.js';
import { admitted, limitOf, repeat, virtualTime } from '../support/limits.js';
import { scrape } from '../support/metrics.js';
import { startRedis } from '../support/redis-servers.js';

// It refills nothing within a test.
const SLOW = '1/3650d';
const FILL = 'weirgate_global_fill_ratio{limit="test"}';

const sample = (metrics, name) => async () => (await scrape(metrics))[name];
const errors = (metrics, kind) => sample(metrics, `weirgate_redis_errors_total{kind="${kind}"}`);

async function observedNode(limit, storeOptions, config) {
  const [redis, metrics] = [await forThisTest(startRedis(config)), new Metrics()];
  const node = startNode({ url: redis.url, ...storeOptions }, { ...limit, metrics });
  await node.store.ready();
  return { redis, metrics, node };
}

test('calls are timed, and the fleet is counted', async () => {
  const { redis, metrics, node } = await observedNode({ rate: '10/h' });
  await node.consume('first');
  const before = await sample(metrics, 'weirgate_redis_call_duration_seconds_count')();
  await repeat(3, (i) => node.consume(`${i}`));
  startNode({ url: redis.url }, { rate: '10/h' });
  await expect.poll(sample(metrics, 'weirgate_fleet_nodes')).toBe(2);
  const samples = await scrape(metrics);
  expect(samples).toMatchObject({
    weirgate_redis_call_duration_seconds_count: before + 3,
    weirgate_degraded: 0,
    'weirgate_keys_held{limit="test"}': 4,
  });
  expect(samples.weirgate_redis_call_duration_seconds_sum).toBeGreaterThan(0);
  expect(Object.entries(samples).filter(([name, n]) => name.includes('errors') && n)).toEqual([]);
});

test('an outage shows while it lasts, and takes only the global gauge away', async () => {
  const { redis, metrics, node } = await observedNode({ rate: '10/h' });
  metrics.useLimits([{ limit: limitOf({ rate: '10/h' }), global: true }]);
  await redis.kill();
  await untilDegraded([node]);
  await repeat(12, () => node.consume('a'));
  const samples = await scrape(metrics);
  expect(samples).toMatchObject({
    weirgate_degraded: 1,
    weirgate_degraded_decisions_total: 12,
    'weirgate_decisions_total{limit="test",outcome="refused"}': 2,
    'weirgate_bucket_fill_ratio_count{limit="test"}': 0,
  });
  expect(samples[FILL]).toBeUndefined();
  expect(await errors(metrics, 'connection')()).toBeGreaterThan(0);
  await redis.launch();
  await expect.poll(() => scrape(metrics)).toMatchObject({ weirgate_degraded: 0, [FILL]: 1 });
});

test('a scrape does not wait for a frozen Redis, though the store would', async () => {
  const { redis, metrics } = await observedNode({ rate: '10/h' }, { timeout: '1min' });
  metrics.useLimits([{ limit: limitOf({ rate: '10/h' }), global: true }]);
  redis.freeze();
  const samples = await scrape(metrics);
  redis.thaw();
  expect(samples[FILL]).toBeUndefined();
  expect(samples.weirgate_degraded).toBe(0);
});

test.each([
  ['oom', ({ admin }) => admin.config('SET', 'maxmemory', '1')],
  ['readonly', (redis) => redis.admin.replicaof('127.0.0.1', redis.port)],
  ['auth', ({ admin }) => admin.acl('SETUSER', 'default', '-@scripting')],
  ['unreadable', async ({ admin }) => admin.set((await admin.keys('*:a'))[0], 'junk')],
])('an error is told to be of the kind %s', async (kind, harm) => {
  const { redis, metrics, node } = await observedNode({ rate: '10/h' });
  await node.consume('a');
  await harm(redis);
  await node.consume('a').catch(() => {});
  await expect.poll(errors(metrics, kind)).toBeGreaterThan(0);
});

test('silence is told to be a timeout', async () => {
  const { redis, metrics, node } = await observedNode({ rate: '10/h' }, { timeout: '300ms' });
  redis.freeze();
  await node.consume('a');
  await expect.poll(errors(metrics, 'timeout')).toBeGreaterThan(0);
  redis.thaw();
});

test.each(['exact', 'leased', 'periodic'])(
  "an idle node's first scrape shows what the fleet spent of a global %s limit",
  async (sync) => {
    const options = { rate: SLOW, burst: 100, sync };
    const [redis, metrics] = [await forThisTest(startRedis()), new Metrics()];
    const store = redisStore({ url: redis.url, timeout: PATIENT });
    onTestFinished(() => store.close());
    metrics.watch(store);
    metrics.useLimits([{ limit: limitOf(options), global: true }]);
    const busy = startNode({ url: redis.url }, options);
    await busy.consume('global', { cost: 25 });
    await busy.close();
    // On a busy machine a scrape may go without the gauge, but none may have a stale one.
    expect(await vi.waitUntil(sample(metrics, FILL), 20_000)).toBe(0.75);
  },
);

test('leased tokens are wasted only if they cannot be handed back', async () => {
  const [redis, metrics] = [await forThisTest(startRedis()), new Metrics()];
  const time = virtualTime();
  const store = storeOnClock({ url: redis.url }, () => time.now * 1000);
  const { exact } = store;
  // No timer fires, so a lease is handed back only on closing.
  const timing = { now: () => 1e9, after() {}, random: Math.random };
  const limit = limitOf({ rate: SLOW, burst: 10_000, sync: 'leased' });
  const balanceOf = async (key) => (await exact.peek([{ limit, key, cost: 0 }])).remaining;
  onTestFinished(() => store.close());
  metrics.watch(store);

  async function spendAndClose(key, pauseMs) {
    const leases = new Leases(exact, timing);
    const charge = { limit, key, cost: 1 };
    // Fifty requests' demand earns a lease of fifty.
    const lease = (await repeat(50, () => leases.choose(charge, timing.now()))).at(-1);
    await repeat(10, () => lease.consume(charge, timing.now()));
    time.now += pauseMs;
    await leases.close();
    const samples = await scrape(metrics);
    return {
      leased: samples['weirgate_leased_tokens_total{limit="test"}'],
      wasted: samples['weirgate_wasted_tokens_total{limit="test"}'],
      balance: await balanceOf(key),
    };
  }
  expect(await spendAndClose('prompt', 0)).toEqual({ leased: 50, wasted: 0, balance: 9990 });
  expect(await spendAndClose('late', 2000)).toEqual({ leased: 100, wasted: 40, balance: 9950 });
});

test('periodic nodes report what they overshot, and no more', async () => {
  const [redis, metrics] = [await forThisTest(startRedis()), new Metrics()];
  const limit = { rate: SLOW, burst: 10, sync: 'periodic', syncInterval: '1min', metrics };
  const nodes = [1, 2, 3].map(() => startNode({ url: redis.url }, limit));
  await Promise.all(nodes.map(({ store }) => store.ready()));
  for (const node of nodes) expect(admitted(await repeat(8, () => node.consume('a')))).toBe(8);
  const overshot = await repeat(3, async (i) => {
    // Unlike the limiter's, the store's close leaves the metrics listening to its last report.
    await nodes[i].store.close();
    return sample(metrics, 'weirgate_overshot_tokens_total{limit="test"}')();
  });
  expect(overshot).toEqual([0, 6, 14]);
});
