import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { createLimiter } from '../../../src/index.ts';
import { redisStore } from '../../../src/redis.ts';
import { KeyNames } from '../../../src/stores/redis/keys.ts';
import { forThisTest, PATIENT, startNode, untilDegraded } from '../../support/fleet.js';
import { admitted, repeat } from '../../support/limits.js';
import { startRedis } from '../../support/redis-servers.js';

let redis;
beforeAll(async () => {
  redis = await startRedis();
});
beforeEach(() => redis.admin.flushall());
afterAll(() => redis.stop());

const byName = (count, valueFor) =>
  Object.fromEntries(Array.from({ length: count }, (_, i) => [`limit${i}`, valueFor(i)]));

test('one request is charged to 8,000 limits, all or nothing', async () => {
  const limits = byName(8000, (i) => ({ rate: i === 7999 ? '2/h' : '5/h' }));
  const node = startNode({ url: redis.url }, { limits });
  await node.store.ready();
  const [keys, cost] = [byName(8000, () => 'k'), byName(8000, () => 1)];

  const [first, second, third] = await repeat(3, () => node.consume(keys, { cost }));
  expect(first).toMatchObject({ allowed: true, remaining: 1, degraded: false });
  expect(second).toMatchObject({ allowed: true, remaining: 0, degraded: false });
  expect(third).toMatchObject({ allowed: false, limitedBy: 'limit7999', degraded: false });
  expect(third.limits.limit0.remaining, 'the refusal charged nothing').toBe(3);
  expect(node.statuses).toEqual([]);
});

test('one script call can take more keys than Lua can unpack', async () => {
  // Concurrency limits are never split into steps, and each has two keys.
  const limits = byName(4100, () => ({ algorithm: 'concurrency', max: 2 }));
  const node = startNode({ url: redis.url }, { limits });
  const keys = byName(4100, () => 'k');
  const [first, second] = await repeat(2, () => node.consume(keys));
  expect(first).toMatchObject({ allowed: true, remaining: 1, degraded: false });
  expect(second.limits.limit4099, 'the last key was read').toMatchObject({ remaining: 0 });

  await redis.admin.hset(
    new KeyNames('weirgate').of({ limit: { id: 'limit4000:cc' }, key: 'unused' }),
    'field',
    'value',
  );
  await expect(node.consume(byName(4100, () => 'unused'))).rejects.toThrow('limit "limit4000"');
});

test('1,500 limiters share one store, and each counts for itself', async () => {
  const store = redisStore({ url: redis.url, timeout: PATIENT });
  const limiters = Array.from({ length: 1500 }, (_, i) =>
    createLimiter({ name: `limit${i}`, rate: `${i + 1}/day`, store }),
  );
  const decisions = await Promise.all(limiters.map((limiter) => limiter.consume('k')));
  expect(decisions.map(({ remaining }) => remaining)).toEqual([...limiters.keys()]);
  expect(decisions.filter(({ degraded }) => degraded)).toEqual([]);

  await Promise.all(limiters.slice(1).map((limiter) => limiter.close()));
  expect(await limiters[0].consume('k')).toMatchObject({ allowed: false, degraded: false });
  await limiters[0].close();
  await expect(store.ready()).rejects.toThrow('this store is closed');
});

test('more than 30,000 limits are refused at once, and leave the store as it was', async () => {
  const { store } = startNode({ url: redis.url }, { rate: '5/h' });
  const limits = byName(30_000, () => ({ rate: '5/h' }));
  expect(() => createLimiter({ limits, store })).toThrow(
    'a Redis store takes at most 30000 limits, but got 30001',
  );
  const limiter = createLimiter({ name: 'limit0', rate: '5/h', store });
  onTestFinished(() => limiter.close());
  expect(await limiter.consume('k')).toMatchObject({ remaining: 4, degraded: false });
});

test('a node with too many limits to list is counted for each, so an outage admits no more', async () => {
  const own = await forThisTest(startRedis());
  const options = { url: own.url, timeout: '1s' };
  const large = startNode(options, { limits: byName(1001, () => ({ rate: '100/h' })) });
  const small = startNode(options, { name: 'limit0', rate: '100/h' });
  await expect.poll(() => [large.store.fleetSize, small.store.fleetSize]).toEqual([2, 2]);
  await own.kill();
  await untilDegraded([large, small]);

  const keys = byName(1001, () => 'k');
  expect(admitted(await repeat(60, () => small.consume('k'))), 'the small node').toBe(50);
  expect(await large.consume(keys), 'the large node').toMatchObject({ remaining: 49 });
});

test('one scan finds the spent keys of many slow limits', async () => {
  const spender = startNode({ url: redis.url }, { name: 'limit7', rate: '10/day' });
  await spender.consume('a:b', { cost: 10 });
  await spender.close();
  const notices = 'weirgate:v1:{53t}:notices';
  await redis.admin.del(notices, ...(await redis.admin.keys('*:survey.*')));

  startNode({ url: redis.url }, { limits: byName(100, () => ({ rate: '10/day' })) });
  await expect.poll(() => redis.admin.hexists(notices, '=["limit7:tb","a:b"]')).toBe(1);
  expect(await redis.admin.keys('*:survey.*')).toHaveLength(1);
});
