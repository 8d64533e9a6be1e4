// What was spent of a limit that takes over an hour to recover, through each fault of Redis.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import {
  atOnce,
  balanceOf,
  forThisTest,
  startFleet,
  startNode,
  untilDegraded,
  usageKeys,
} from '../../support/fleet.js';
import { admitted, repeat } from '../../support/limits.js';
import { NO_INFO, startCluster, startRedis, startReplicaOf } from '../../support/redis-servers.js';
import { startRelay } from '../../support/relay.js';

const timeout = '1s';
const QUOTA = { rate: '100/3650d', algorithm: 'fixed-window' };
const ALGORITHMS = ['token-bucket', 'fixed-window', 'sliding-window', 'sliding-log'];

const spendAll = async (node, key = 'k') => admitted(await repeat(120, () => node.consume(key)));

/** What Redis itself holds, read by a node that remembers nothing and is in no fleet's way. */
async function inRedis(options, limit, key) {
  const node = startNode({ ...options, onFailure: 'deny' }, limit);
  node.store.exact.node.repairs.heard = () => {};
  const { degraded, remaining } = await node.peek(key, { cost: 0 });
  await node.close();
  return degraded || remaining;
}

/** Waits until a node has heard that a key has no more than this left. */
const untilKnown = ({ store }, balance, key = 'k') =>
  expect
    .poll(() => {
      const [id] = [...store.exact.node.seen.store.entries()].at(0) ?? [];
      return store.exact.node.seen.store.storedUsage(id, key)?.available();
    })
    .toBeLessThanOrEqual(balance);

async function restartEmpty(redis) {
  await redis.kill();
  await redis.launch();
}

/** Has Redis evict every key that can expire. */
async function evictAll({ admin }) {
  await admin.config('SET', 'maxmemory-policy', 'volatile-lru');
  await admin.multi().config('SET', 'maxmemory', 1).config('SET', 'maxmemory', 0).exec();
  await admin.pipeline().config('SET', 'maxmemory', 1).ping().config('SET', 'maxmemory', 0).exec();
}

describe('in an outage, a spent key gets nothing', () => {
  test.each(ALGORITHMS)('from a node that never served it, under a %s', async (algorithm) => {
    const redis = await forThisTest(startRedis());
    const [a, b] = await startFleet(2, { url: redis.url, timeout }, { ...QUOTA, algorithm });
    expect(await spendAll(a)).toBe(100);
    await untilKnown(b, 0);
    redis.freeze();
    expect([await spendAll(b), await spendAll(b, 'unused')]).toEqual([0, 50]);
    expect((await b.consume('k')).retryAfterMs).toBeGreaterThan(3_600_000);
  });

  test.each([
    ['that started after it was spent', []],
    ['that may not subscribe', ['rename-command SUBSCRIBE ""']],
  ])('from a node %s', async (_, config) => {
    const redis = await forThisTest(startRedis(config));
    const a = startNode({ url: redis.url, timeout }, QUOTA);
    const early = config.length > 0 && startNode({ url: redis.url, timeout }, QUOTA);
    await atOnce(1000, (i) => a.consume(`k${i}`, { cost: 100 }));
    await a.close();
    const b = early || startNode({ url: redis.url, timeout }, QUOTA);
    await repeat(1000, (i) => untilKnown(b, 0, `k${i}`));
    await redis.kill();
    expect(admitted(await atOnce(1000, (i) => b.consume(`k${i}`)))).toBe(0);
  });

  test('on a Cluster, and however long it is', async () => {
    const { shards, options } = await forThisTest(startCluster());
    const [a, b] = await startFleet(2, { ...options, timeout }, QUOTA);
    const keys = [`\ud800\t\n${'x'.repeat(1000)}`, 'k'];
    for (const key of keys) await a.consume(key, { cost: 100 });
    await untilKnown(b, 0);
    for (const shard of shards) await shard.kill();
    expect(await repeat(2, (i) => spendAll(b, keys[i]))).toEqual([0, 0]);
  });

  test('but one that was reset gets its share, and so does one of another database', async () => {
    const redis = await forThisTest(startRedis());
    const [a, b] = await startFleet(2, { url: redis.url, timeout }, QUOTA);
    const stranger = startNode({ url: redis.url, db: 1, timeout }, QUOTA);
    await stranger.store.ready();
    await a.consume('forgiven', { cost: 100 });
    await a.reset('forgiven');
    await a.consume('k', { cost: 100 });
    await untilKnown(b, 0);
    await redis.kill();
    expect([await spendAll(b, 'forgiven'), await spendAll(stranger)]).toEqual([50, 100]);
  });
});

test('no node believes in more than twice the balance, for a handful of notices', async () => {
  const redis = await forThisTest(startRedis());
  const [a, b] = await startFleet(2, { url: redis.url }, { ...QUOTA, rate: '1000/3650d' });
  await repeat(900, () => a.consume('k'));
  await untilKnown(b, 200);
  expect(await redis.calls('publish')).toBe(3);
});

test('the log of notices keeps one for each key, however often it is told of', async () => {
  const redis = await forThisTest(startRedis());
  const node = startNode({ url: redis.url }, QUOTA);
  await node.consume('k', { cost: 100 });
  await repeat(1000, () => node.reset('busy'));
  await node.close();
  const [first, last, count] = await redis.admin.hmget(
    'weirgate:v1:{53t}:notices',
    'first',
    'last',
    'count',
  );
  expect([Number(count), last - first < 300]).toEqual([2, true]);
  await untilKnown(startNode({ url: redis.url }, QUOTA), 0);
});

describe.each([
  ['restarts empty', [], restartEmpty],
  ['restarts empty, and has no INFO', NO_INFO, restartEmpty],
  ['evicts', [], evictAll],
  ['evicts, and has no INFO', NO_INFO, evictAll],
])('when Redis %s', (_, server, lose) => {
  test.each(ALGORITHMS)('the most that any node saw of a %s is put back', async (algorithm) => {
    const redis = await forThisTest(startRedis(...server));
    const [options, limit] = [{ url: redis.url }, { ...QUOTA, algorithm }];
    const [a, b] = await startFleet(2, options, limit);
    const long = 'x'.repeat(1000);
    await a.consume('partly', { cost: 10 });
    await b.consume('partly', { cost: 30 });
    await a.consume(long, { cost: 20 });
    await b.consume('k', { cost: 100 });
    await a.consume('forgiven', { cost: 30 });
    await b.reset('forgiven');
    await b.consume('last', { cost: 100 });
    await untilKnown(a, 0, 'last');
    await lose(redis);

    const keys = ['partly', long, 'k', 'forgiven'];
    const balances = () => atOnce(4, (i) => inRedis(options, limit, keys[i]));
    await expect.poll(balances, { interval: 200 }).toEqual([60, 80, 0, 100]);
  });

  test('requests that come before that get nothing, and cost another limit nothing', async () => {
    const redis = await forThisTest(startRedis(...server));
    const limits = { quota: QUOTA, other: { ...QUOTA, rate: '1000/3650d' } };
    const node = startNode({ url: redis.url }, { limits });
    const keys = { quota: 'k', other: 'k' };
    await node.consume(keys, { cost: 100 });
    await lose(redis);
    expect(admitted((await repeat(5, () => atOnce(200, () => node.consume(keys)))).flat())).toBe(0);
    await expect
      .poll(async () => {
        const decision = await node.peek(keys, { cost: 0 });
        return [
          decision.degraded,
          decision.limits.quota.remaining,
          decision.limits.other.remaining,
        ];
      })
      .toEqual([false, 0, 900]);
  });
});

test('what nodes spent in the outage goes on top of what another puts back', async () => {
  const redis = await forThisTest(startRedis());
  const [a, b] = await startFleet(2, { url: redis.url, timeout }, QUOTA);
  await a.consume('k', { cost: 40 });
  await redis.kill();
  await untilDegraded([a, b]);
  for (const node of [a, b]) await node.consume('k', { cost: 10 });
  await redis.launch();
  await untilDegraded([a, b], false);
  await expect.poll(() => balanceOf(b, 'k')).toBe(40);
});

test('a replica that takes over is brought up to date, and keeps what it has more of', async () => {
  const primary = await forThisTest(startRedis());
  const replica = await forThisTest(startReplicaOf(primary));
  const endpoint = await forThisTest(startRelay(primary.port));
  const node = startNode({ url: endpoint.url }, QUOTA);
  for (const key of ['behind', 'ahead']) await node.consume(key, { cost: 10 });
  await expect.poll(() => usageKeys(replica)).toHaveLength(2);
  await replica.admin.replicaof('NO', 'ONE');
  await node.consume('behind', { cost: 20 });
  const elsewhere = startNode({ url: replica.url }, QUOTA);
  await elsewhere.consume('ahead', { cost: 25 });
  await elsewhere.close();
  endpoint.target = replica.port;
  await primary.kill();

  const balances = () =>
    atOnce(2, (i) => inRedis({ url: replica.url }, QUOTA, ['behind', 'ahead'][i]));
  await expect.poll(balances, { interval: 200 }).toEqual([70, 65]);
});

test("a Cluster's replica that takes over is brought up to date", async () => {
  const { shards, replica, options } = await forThisTest(startCluster({ withReplica: true }));
  const node = startNode({ ...options, timeout }, QUOTA);
  await atOnce(30, (i) => node.consume(`k${i}`, { cost: 10 }));
  const kept = await usageKeys(shards[0]);
  await expect.poll(() => usageKeys(replica)).toHaveLength(kept.length);
  // The replica then lacks them, as it would if it had lagged.
  await Promise.all(kept.map((key) => shards[0].admin.del(key)));
  await expect.poll(() => usageKeys(replica)).toEqual([]);
  await shards[0].kill();
  await expect.poll(() => usageKeys(replica)).toHaveLength(kept.length);
});

describe('what was deleted on purpose stays deleted', () => {
  test.each([
    ['DEL', async (redis) => redis.admin.del(await usageKeys(redis))],
    ['FLUSHALL', ({ admin }) => admin.flushall()],
  ])('after %s', async (_, remove) => {
    const redis = await forThisTest(startRedis());
    const [a, b] = await startFleet(2, { url: redis.url }, QUOTA);
    await a.consume('k', { cost: 100 });
    await untilKnown(b, 0);
    await remove(redis);
    expect(await a.consume('k')).toMatchObject({ allowed: true, remaining: 99, degraded: false });
    await sleep(2500);
    expect(await balanceOf(b, 'k')).toBe(99);
  });

  test('when Redis restarts after a FLUSHALL', async () => {
    const redis = await forThisTest(startRedis());
    const node = startNode({ url: redis.url }, QUOTA);
    await node.consume('k', { cost: 100 });
    await redis.admin.flushall();
    await expect.poll(() => node.store.state().keys.size).toBe(0);
    await restartEmpty(redis);
    await untilDegraded([node], false);
    expect(await balanceOf(node, 'k')).toBe(100);
  });
});

test('a Redis that may be evicting undoes no reset, top-up or refund of another node', async () => {
  const redis = await forThisTest(startRedis(...NO_INFO));
  const [a, b] = [startNode({ url: redis.url }, QUOTA), startNode({ url: redis.url }, QUOTA)];
  const keys = ['reset', 'topped up', 'refunded'];
  const { at } = await b.consume('refunded', { cost: 30 });
  await a.consume('refunded', { cost: 5 });
  for (const key of keys.slice(0, 2)) await a.consume(key, { cost: 90 });
  await b.reset('reset');
  await b.adjust('topped up', -80);
  await b.adjust('refunded', -25, { at });
  await sleep(3000);
  expect(await repeat(3, (i) => balanceOf(a, keys[i]))).toEqual([100, 90, 90]);
});

test.each([
  ['with', []],
  ['without', NO_INFO],
])(
  '%s INFO, a key spent before its limit was lowered gets nothing in an outage',
  async (_, args) => {
    const redis = await forThisTest(startRedis(...args));
    const options = { url: redis.url, timeout, prefix: 'odd[*]' };
    const before = startNode(options, { ...QUOTA, rate: '1000/3650d' });
    await atOnce(3000, (i) => before.consume(`k${i}`, { cost: 100 }));
    await before.close();
    const nodes = await startFleet(2, options, QUOTA);
    for (const node of nodes)
      for (let i = 0; i < 3000; i += 100) await untilKnown(node, 0, `k${i}`);
    redis.freeze();
    expect(await atOnce(2, (i) => spendAll(nodes[i], 'k100'))).toEqual([0, 0]);
  },
);

test('a little usage is put back too, after another node has made the evicted key anew', async () => {
  const redis = await forThisTest(startRedis());
  const [a, b] = await startFleet(2, { url: redis.url }, QUOTA);
  await a.consume('k', { cost: 45 });
  await evictAll(redis);
  await b.consume('k');
  await expect
    .poll(() => inRedis({ url: redis.url }, QUOTA, 'k'), { interval: 200 })
    .toBeLessThanOrEqual(55);
});

test('a node that stops in an outage says what Redis never heard of', async () => {
  const redis = await forThisTest(startRedis());
  const node = startNode({ url: redis.url, timeout }, QUOTA);
  await node.store.ready();
  await redis.kill();
  await spendAll(node);
  await node.close();
  await expect.poll(() => node.statuses.at(-1).cause).toMatch(/what 1 keys spent .* is lost/);
});
