import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { createLimiter, memoryStore } from '../../src/index.ts';
import { lapsing } from '../../src/stores/fleet/slots/slot-session.ts';
import {
  atOnce,
  balanceOf,
  forThisTest,
  startFleet,
  startNode,
  storeOnClock,
  untilDegraded,
  usageKeys,
} from '../support/fleet.js';
import { admitted, limitOf, repeat, START, virtualTime } from '../support/limits.js';
import { startCluster, startRedis } from '../support/redis-servers.js';
import { startRelay } from '../support/relay.js';
import { check } from '../support/timelines.js';

const slots = (max) => ({ algorithm: 'concurrency', max });

let [redis, cluster] = [];
let prefixes = 0;
beforeAll(async () => {
  [redis, cluster] = await Promise.all([startRedis(), startCluster()]);
});
afterAll(() => Promise.all([redis.stop(), cluster.stop()]));

describe.each([
  ['memory', (options) => createLimiter(options)],
  ['Redis', (options) => startNode({ url: redis.url, prefix: `p${prefixes++}` }, options)],
  ['a Cluster', (options) => startNode({ ...cluster.options, prefix: `p${prefixes++}` }, options)],
])('on %s', (_, limiterOf) => {
  test('max requests are in flight, and a release frees one slot once', async () => {
    const limiter = limiterOf(slots(3));
    const decisions = await atOnce(10, () => limiter.consume('k', { cost: 50 }));
    expect(admitted(decisions)).toBe(3);
    expect(decisions[9]).toMatchObject({ reason: 'rate-limited', retryAfterMs: 1000 });
    for (const i of [0, 0, 9]) await limiter.release(decisions[i]);
    await limiter.reset('k');
    await limiter.adjust('k', -3);
    expect(admitted(await repeat(3, () => limiter.consume('k')))).toBe(1);
  });

  test('a request that another limit refuses takes no slot, nor the other way round', async () => {
    const limiter = limiterOf({ limits: { busy: slots(1), tokens: { rate: '10/day' } } });
    const keys = { busy: 'a', tokens: 'b' };
    const first = await limiter.consume(keys, { cost: 6 });
    expect((await limiter.consume(keys)).limitedBy).toBe('busy');
    await limiter.release(first);
    expect((await limiter.consume(keys, { cost: 6 })).limitedBy).toBe('tokens');
    expect((await limiter.consume(keys, { cost: 4 })).allowed).toBe(true);
  });

  test('waiters take turns as slots are freed', async () => {
    const limiter = limiterOf(slots(2));
    let [inFlight, most] = [0, 0];
    // At one retry a second, these would outlast the test.
    await atOnce(300, async () => {
      const decision = await limiter.wait('k');
      most = Math.max(most, ++inFlight);
      await sleep(3);
      inFlight--;
      await limiter.release(decision);
    });
    expect(most).toBeLessThanOrEqual(2);
  });
});

test('in memory, a slot outlasts any time and any flood of keys', () => {
  const time = virtualTime();
  const limiter = createLimiter({
    ...slots(3),
    clock: time.clock,
    store: memoryStore({ maxKeys: 2 }),
  });
  limiter.consume('held');
  for (let i = 0; i < 1000; i++) {
    time.now += 86_400_000;
    limiter.release(limiter.consume(`key ${i}`));
  }
  expect(limiter.peek('held', { cost: 0 }).remaining).toBe(2);
});

test('an abort after admission frees the slot', async () => {
  const limiter = createLimiter({
    limits: { busy: slots(2), pace: { rate: '1/h', queue: 5, burst: 1 } },
  });
  const keys = { busy: 'k', pace: 'k' };
  limiter.consume(keys);
  await expect(limiter.wait(keys, { signal: AbortSignal.timeout(10) })).rejects.toThrow();
  await expect.poll(() => limiter.peek(keys, { cost: 0 }).limits.busy.remaining).toBe(1);
});

test('Redis counts the slots of this window and the last, while max changes', async () => {
  const step = fc.record({
    waitMs: fc.constantFrom(0, 0, 1, 2500, 5000),
    free: fc.nat(5),
    max: fc.integer({ min: 1, max: 4 }),
  });
  let now = START * 1000;
  const store = storeOnClock({ url: redis.url, prefix: 'model' }, () => now);
  onTestFinished(() => store.close());
  const windowOf = (time) => Math.floor(time / 5e6);
  await check(50, fc.array(step, { minLength: 30, maxLength: 60 }), async (steps) => {
    const [key, taken] = [`k${prefixes++}`, []];
    for (const { waitMs, free, max } of steps) {
      now += waitMs * 1000;
      const charge = lapsing({ limit: limitOf(slots(max)), key, cost: 1 });
      for (const at of taken.splice(free, 1)) await store.adjust([{ ...charge, cost: -1 }], at);
      const live = taken.filter((at) => windowOf(at) >= windowOf(now) - 1).length;
      expect((await store.consume([charge])).allowed).toBe(live < max);
      if (live < max) taken.push(now);
    }
  });
});

test('closing frees the slots, and leaves no key', async () => {
  const own = await forThisTest(startRedis());
  const node = startNode({ url: own.url }, slots(2));
  await node.consume('k');
  expect(await usageKeys(own)).toHaveLength(1);
  await node.close();
  expect(await usageKeys(own)).toEqual([]);
});

test('without Redis each node keeps to its share, which Redis learns of on its return', async () => {
  const own = await forThisTest(startRedis());
  const nodes = await startFleet(2, { url: own.url, timeout: '1s' }, slots(6));
  await own.admin.config('SET', 'maxmemory', '1');
  await untilDegraded(nodes);
  const decisions = await repeat(6, () => nodes[0].consume('k'));
  expect(admitted(decisions)).toBe(3);
  await nodes[0].release(decisions[0]);
  expect(admitted(await repeat(2, () => nodes[0].consume('k')))).toBe(1);

  await own.admin.config('SET', 'maxmemory', '0');
  const left = async () => {
    const { degraded, remaining } = await nodes[1].peek('k', { cost: 0 });
    return degraded || remaining;
  };
  await expect.poll(left).toBe(3);
  await nodes[0].release(decisions[1]);
  expect(await left()).toBe(4);
});

test('a Redis that has lost its slots is told of them again, and frees none twice', async () => {
  const own = await forThisTest(startRedis());
  const node = startNode({ url: own.url }, slots(3));
  const left = async () => {
    const { degraded, remaining } = await node.peek('k', { cost: 0 });
    return degraded || remaining;
  };
  const [old] = await repeat(2, () => node.consume('k'));
  await own.admin.multi().flushall().client('KILL', 'TYPE', 'normal').exec();
  await untilDegraded([node], false);
  await node.consume('k');
  await node.release(old);
  expect(await left()).toBeLessThanOrEqual(2);
  await expect.poll(left).toBe(1);
});

describe.each([
  ['come late', ({ redis }) => redis.freeze(), ({ redis }) => redis.thaw()],
  [
    'are lost',
    ({ relay }) => Object.assign(relay, { onReply: () => false }),
    ({ relay }) => {
      relay.onReply = () => true;
      for (const socket of relay.sockets) socket.destroy();
    },
  ],
])('when replies %s', (_, fail, mend) => {
  test('only the slots of requests in flight are taken once Redis is back', async () => {
    const own = await forThisTest(startRedis());
    const relay = await forThisTest(startRelay(own.port));
    // Time stands still in Redis, so no slot can come back by lapsing.
    const options = { timeout: '300ms', fixedTime: () => START * 1000 };
    const node = startNode({ url: relay.url, ...options }, slots(10));
    const other = startNode({ url: own.url, ...options, timeout: '20s' }, slots(10));
    const [kept, freed] = await repeat(2, () => node.consume('k'));
    await other.consume('k');

    await fail({ redis: own, relay });
    const [, ...decisions] = await Promise.all([
      node.release(freed),
      ...Array.from({ length: 20 }, () => node.consume('k')),
    ]);
    const [alsoKept, ...ended] = decisions.filter(({ allowed }) => allowed);
    for (const decision of ended) await node.release(decision);
    await mend({ redis: own, relay });

    await expect.poll(() => balanceOf(other, 'k')).toBe(7);
    for (const decision of [kept, alsoKept]) await node.release(decision);
    await expect.poll(() => balanceOf(other, 'k')).toBe(9);
  });
});
