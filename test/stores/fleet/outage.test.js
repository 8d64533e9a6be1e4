import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import {
  atOnce,
  balanceOf,
  forThisTest,
  startFleet,
  startNode,
  untilDegraded,
} from '../../support/fleet.js';
import { admitted, repeat } from '../../support/limits.js';
import { startRedis, startReplicaOf, startSentinel } from '../../support/redis-servers.js';
import { startRelay } from '../../support/relay.js';

// Short enough to wait out, and long enough that a busy machine does not pass for an outage.
const timeout = '1s';
const HUNDRED = { rate: '1/day', burst: 100 };

const spendAll = async (node, key = 'k') => admitted(await repeat(120, () => node.consume(key)));
const untilBack = (nodes) => untilDegraded(nodes, false);

test('a late answer on a connection that is being closed does not invite write-backs', async () => {
  const redis = await forThisTest(startRedis());
  const node = startNode({ url: redis.url, timeout }, HUNDRED);
  await node.consume('k');
  const [shard] = node.store.exact.node.backend.topology.shards;
  // A socket takes a moment to close, and this draws that moment out.
  const closing = vi.spyOn(shard.client, 'disconnect').mockImplementation(() => {});
  redis.freeze();
  await expect.poll(() => closing.mock.calls.length).toBeGreaterThan(0);
  redis.thaw();
  await expect.poll(() => shard.connection.unanswered).toBe(0);
  closing.mockRestore();
  expect(shard.reach).toBe('down');
});

describe.each([
  ['frozen', (redis) => redis.freeze(), (redis) => redis.thaw()],
  ['killed and restarted empty', (redis) => redis.kill(), (redis) => redis.launch()],
  [
    'out of memory',
    ({ admin }) => admin.config('SET', 'maxmemory', 1),
    ({ admin }) => admin.config('SET', 'maxmemory', 0),
  ],
])('with Redis %s', (_, fail, mend) => {
  test('each node keeps to its share, and writes its usage back', async () => {
    const redis = await forThisTest(startRedis());
    const nodes = await startFleet(4, { url: redis.url, timeout }, HUNDRED);
    await nodes[0].consume('seen', { cost: 40 });
    await fail(redis);
    await untilDegraded(nodes);

    expect(await nodes[0].consume('seen')).toMatchObject({
      allowed: true,
      degraded: true,
      remaining: 14,
    });
    expect(await spendAll(nodes[0], 'seen')).toBe(14);
    expect(await repeat(3, (i) => spendAll(nodes[i], 'unseen'))).toEqual([25, 25, 25]);

    await mend(redis);
    await untilBack(nodes);
    await expect.poll(() => balanceOf(nodes[3], 'unseen')).toBe(25);
    await expect.poll(() => balanceOf(nodes[3], 'seen')).toBe(100 - 40 - 15);
    expect(await spendAll(nodes[1], 'unseen')).toBe(25);
    for (const { statuses } of nodes)
      expect(statuses).toEqual([
        { degraded: true, cause: expect.any(String) },
        { degraded: false },
      ]);
  });
});

/** Nodes of the same fleet, each with a limit of its own. */
async function startFleetBeside(node, count, options) {
  for (let i = 0; i < count; i++) startNode(options, { name: `other ${i}`, ...HUNDRED });
  await expect.poll(() => node.store.fleetSize).toBe(count + 1);
}

describe('shares', () => {
  async function fleetWithoutRedis(size, limit, options) {
    const redis = await forThisTest(startRedis());
    const nodes = await startFleet(size, { url: redis.url, timeout, ...options }, limit);
    await redis.kill();
    await untilDegraded(nodes);
    return { redis, nodes };
  }

  test('survive repeated outages, and the count of nodes does too', async () => {
    const { redis, nodes } = await fleetWithoutRedis(2, HUNDRED);
    expect(await spendAll(nodes[0])).toBe(50);
    await redis.launch();
    await expect.poll(() => redis.admin.keys('*:k')).toHaveLength(1);
    await untilBack([nodes[0]]);
    await redis.kill();
    await untilDegraded([nodes[0]]);
    expect([await spendAll(nodes[0]), await spendAll(nodes[0], 'other')]).toEqual([0, 50]);
  });

  test('fit one request each, and still keep to the rate', async () => {
    const { nodes } = await fleetWithoutRedis(3, { rate: '1/2s' });
    const [first, second] = await repeat(2, () => nodes[0].consume('k'));
    await sleep(2100);
    const third = await nodes[0].consume('k');
    expect([first.allowed, second.allowed, third.allowed]).toEqual([true, false, false]);
  });

  test('ask for a retry within 5 s, unless the whole limit is spent', async () => {
    const { nodes } = await fleetWithoutRedis(4, HUNDRED);
    expect(await spendAll(nodes[0])).toBe(25);
    expect((await nodes[0].consume('k')).retryAfterMs).toBe(5000);
    expect((await nodes[0].consume('k', { cost: 76 })).retryAfterMs).toBeGreaterThan(80_000_000);
  });

  test('count only the nodes that have the limit', async () => {
    const redis = await forThisTest(startRedis());
    const options = { url: redis.url, timeout };
    const node = startNode(options, HUNDRED);
    await startFleetBeside(node, 9, options);
    await redis.kill();
    await untilDegraded([node]);
    expect(await spendAll(node)).toBe(100);
  });

  test('are not renewed when the link comes back for a moment', async () => {
    const redis = await forThisTest(startRedis());
    const relay = await forThisTest(startRelay(redis.port));
    const [flapping] = await startFleet(
      2,
      { url: relay.url, timeout },
      { ...HUNDRED, rate: '100/h' },
    );
    const passed = await repeat(3, async () => {
      relay.onReply = (_, socket) => !socket.destroy();
      await expect.poll(async () => (await flapping.peek('k')).degraded).toBe(true);
      const spent = await spendAll(flapping);
      relay.onReply = () => true;
      await expect.poll(async () => (await flapping.peek('k')).degraded).toBe(false);
      return spent;
    });
    expect(passed).toEqual([50, 0, 0]);
  });

  test.each(['fixed-window', 'sliding-log', 'sliding-window'])(
    'hold for a %s, all or nothing',
    async (algorithm) => {
      const limits = {
        small: { algorithm, rate: '10/3650d' },
        large: { algorithm, rate: '100/3650d' },
      };
      const { redis, nodes } = await fleetWithoutRedis(2, { limits });
      const keys = { small: 'k', large: 'k' };
      expect(admitted(await repeat(20, () => nodes[0].consume(keys)))).toBe(5);
      await redis.launch();
      await untilBack(nodes);
      await expect
        .poll(async () => (await nodes[1].peek(keys, { cost: 0 })).limits.large.remaining)
        .toBe(95);
    },
  );

  test('write back the whole of a cost that was larger than a share', async () => {
    const { redis, nodes } = await fleetWithoutRedis(4, HUNDRED);
    expect((await nodes[0].consume('k', { cost: 90 })).allowed).toBe(true);
    await redis.launch();
    await untilBack(nodes);
    await expect.poll(() => balanceOf(nodes[1], 'k')).toBe(10);
  });

  test.each([
    [{ minNodes: 4 }, { rate: '100/h' }, 25],
    [{ rememberedNodes: { test: 5, other: 50 } }, { rate: '100/h' }, 20],
    [{}, { rate: '2400/day' }, 100],
    [{ minNodes: 4 }, { rate: '2400/day' }, 25],
    [{}, { rate: '30/day' }, 1],
    [{}, { rate: '100/month', algorithm: 'fixed-window' }, 1],
  ])(
    'of a node that never reached Redis, with %j and %j, are %i',
    async (options, limit, share) => {
      const gone = await startRedis();
      await gone.stop();
      const node = startNode({ url: gone.url, ...options }, limit);
      expect(await spendAll(node)).toBe(share);
      expect((await node.consume('k')).retryAfterMs).toBeLessThanOrEqual(5000);
      expect((await node.consume('other', { cost: 20 })).allowed).toBe(true);
    },
  );

  test('follow nodes that join, leave and die', async () => {
    const redis = await forThisTest(startRedis());
    const relay = await forThisTest(startRelay(redis.port));
    const [stays, leaves] = await startFleet(2, { url: redis.url }, HUNDRED);
    startNode({ url: relay.url }, HUNDRED);
    await expect.poll(() => stays.store.fleetSize).toBe(3);
    await leaves.close();
    relay.stop();
    await expect.poll(() => stays.store.fleetSize).toBe(1);
  });

  test('are written back without what has refilled, never into debt, and after a reset', async () => {
    const redis = await forThisTest(startRedis());
    const relay = await forThisTest(startRelay(redis.port));
    const limits = { slow: HUNDRED, quick: { rate: '100/200ms', algorithm: 'sliding-log' } };
    const [cutOff, connected] = [relay, redis].map(({ url }) =>
      startNode({ url, timeout }, { limits }),
    );
    await expect.poll(() => cutOff.store.fleetSize).toBe(2);
    await connected.adjust({ slow: 'forgiven' }, 70);
    relay.onReply = (_, socket) => !socket.destroy();
    await untilDegraded([cutOff]);
    const keys = { slow: 'k', quick: 'k' };
    await cutOff.consume(keys, { cost: 50 });
    await cutOff.reset({ slow: 'forgiven' });
    await connected.adjust({ slow: 'k' }, 80);
    await sleep(250);
    relay.onReply = () => true;
    await untilBack([cutOff]);
    const { limits: after } = await cutOff.peek(keys, { cost: 0 });
    expect(after).toMatchObject({
      slow: { allowed: true, remaining: 0 },
      quick: { remaining: 100 },
    });
    await expect.poll(() => balanceOf(connected, { slow: 'forgiven', quick: 'x' })).toBe(100);
  });

  test.each([
    ['allow', { allowed: true }],
    ['deny', { allowed: false, reason: 'store-unavailable', retryAfterMs: 1000 }],
  ])('give way to onFailure: %s', async (onFailure, expected) => {
    const { nodes } = await fleetWithoutRedis(1, { rate: '1/h' }, { onFailure });
    for (const decision of await repeat(3, () => nodes[0].consume('k'))) {
      expect(decision).toMatchObject({ ...expected, degraded: true });
    }
    expect((await nodes[0].consume('k', { cost: 2 })).reason).toBe('never-fits');
  });
});

describe('a call that is not answered', () => {
  async function nodeBehindRelay(options) {
    const redis = await forThisTest(startRedis());
    const relay = await forThisTest(startRelay(redis.port));
    const node = startNode({ url: relay.url, timeout, ...options }, HUNDRED);
    await node.consume('k');
    return { redis, relay, node };
  }

  test.each([
    ['the connection stays open', () => false],
    ['the connection is cut', (_, socket) => !socket.destroy()],
  ])('is decided here, and charged once, when %s', async (_, loseReply) => {
    const { relay, node } = await nodeBehindRelay();
    const lost = new Set(relay.sockets);
    relay.onReply = (bytes, socket) => !lost.has(socket) || loseReply(bytes, socket);
    expect(await node.consume('k')).toMatchObject({ allowed: true, degraded: true, remaining: 98 });
    await untilBack([node]);
    expect(await balanceOf(node, 'k')).toBe(98);
  });

  test('is charged all the same if it never arrived', async () => {
    const { relay, node } = await nodeBehindRelay();
    relay.onRequest = (_, socket) => !socket.destroy();
    expect(await node.consume('k', { cost: 9 })).toMatchObject({ allowed: true, degraded: true });
    relay.onRequest = () => true;
    await untilBack([node]);
    expect(await balanceOf(node, 'k')).toBe(90);
  });

  test('is refunded if Redis turns out to have charged what was refused here', async () => {
    const { redis, node } = await nodeBehindRelay({ timeout: '300ms', onFailure: 'deny' });
    redis.freeze();
    expect((await node.consume('k', { cost: 9 })).allowed).toBe(false);
    redis.thaw();
    await untilBack([node]);
    await expect.poll(() => balanceOf(node, 'k')).toBe(99);
  });

  test('loses no refund of what Redis had charged', async () => {
    const { redis, node } = await nodeBehindRelay();
    const { at } = await node.consume('k', { cost: 29 });
    await redis.admin.config('SET', 'maxmemory', 1);
    await untilDegraded([node]);
    await node.adjust('k', -20, { at });
    await redis.admin.config('SET', 'maxmemory', 0);
    await untilBack([node]);
    expect(await balanceOf(node, 'k')).toBe(90);
  });

  test('because it waits behind our own is no outage, and admits nothing extra', async () => {
    const redis = await forThisTest(startRedis());
    const limit = { rate: '1/h' };
    const spender = startNode({ url: redis.url }, limit);
    await spender.store.ready();
    await atOnce(100_000, (i) => spender.consume(`k${i}`));
    // All of these take far longer than this to answer.
    const node = startNode({ url: redis.url, timeout: '1s' }, limit);
    await node.store.ready();
    const decisions = await atOnce(300_000, (i) => node.consume(`k${i % 100_000}`));
    expect([admitted(decisions), node.statuses]).toEqual([0, []]);
  });

  test.each([
    ['before', () => {}],
    ['after', () => new Promise(process.nextTick)],
  ])('because this process is busy just %s it dials is no outage', async (_, untilBusy) => {
    const redis = await forThisTest(startRedis());
    const node = startNode({ url: redis.url }, HUNDRED);
    await untilBusy();
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2100);
    expect([(await node.consume('k')).degraded, node.statuses]).toEqual([false, []]);
  });

  test('opens the breaker, so that the next ones wait for nothing', async () => {
    const { redis, node } = await nodeBehindRelay();
    redis.freeze();
    await node.consume('k');
    const next = await Promise.race([
      node.consume('k'),
      new Promise((resolve) => setImmediate(resolve, 'it waited')),
    ]);
    expect(next).toMatchObject({ degraded: true });
  });

  test('because this process stood still opens nothing', async () => {
    const redis = await forThisTest(startRedis());
    const direct = startNode({ url: redis.url, timeout: '300ms' }, HUNDRED);
    await expect.poll(async () => (await direct.consume('warm')).degraded).toBe(false);
    direct.statuses.length = 0;
    const answers = atOnce(100, (i) => direct.consume(`k${i}`));
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2500);
    expect((await answers).filter(({ degraded }) => degraded)).toEqual([]);
    await sleep(300);
    expect(direct.statuses).toEqual([]);
  });

  test('by a Redis that is slower than the timeout makes one outage, not many', async () => {
    const { relay, node } = await nodeBehindRelay({ timeout: '300ms' });
    node.statuses.length = 0;
    relay.delayMs = 450;
    await repeat(40, () => Promise.all([node.consume('other'), sleep(50)]));
    expect(node.statuses).toMatchObject([{ degraded: true }]);
    relay.delayMs = 0;
    await untilBack([node]);
  });
});

test('a Redis that starts late is an outage until it is there', async () => {
  const redis = await forThisTest(startRedis());
  await redis.kill();
  const node = startNode({ url: redis.url, timeout }, HUNDRED);
  await node.store.ready();
  expect(await spendAll(node)).toBe(1);
  await redis.launch();
  await untilBack([node]);
  expect(await node.consume('k')).toMatchObject({ remaining: 98, degraded: false });
});

test('a Redis that comes back with another password is reported for that', async () => {
  const redis = await forThisTest(startRedis(['requirepass new'], { admin: { password: 'new' } }));
  await redis.kill();
  const node = startNode({ url: redis.url, password: 'old' }, HUNDRED);
  await node.store.ready();
  await redis.launch();
  await expect
    .poll(() => node.statuses.map(({ cause }) => cause))
    .toEqual([
      expect.stringMatching(/ECONNREFUSED/),
      expect.stringMatching(/check the user name and password/),
    ]);
});

test('a Redis that is full on and off is one outage', async () => {
  const redis = await forThisTest(startRedis());
  const node = startNode({ url: redis.url }, HUNDRED);
  await node.store.ready();
  for (const maxmemory of [1, 0, 1, 0, 1, 0]) {
    await redis.admin.config('SET', 'maxmemory', maxmemory);
    await expect
      .poll(async () => (await node.consume(`k${Math.random()}`)).degraded)
      .toBe(maxmemory === 1);
  }
  await untilBack([node]);
  expect(node.statuses).toHaveLength(2);
});

test('a Redis that is silent from the start is given up on', async () => {
  const redis = await forThisTest(startRedis());
  redis.freeze();
  const node = startNode({ url: redis.url, timeout }, HUNDRED);
  expect((await node.consume('k')).degraded).toBe(true);
  redis.thaw();
  await untilBack([node]);
});

describe('a failover', () => {
  test('that leaves the sockets open is noticed by READONLY, and the address is tried anew', async () => {
    const primary = await forThisTest(startRedis());
    const replica = await forThisTest(startReplicaOf(primary));
    const endpoint = await forThisTest(startRelay(primary.port));
    const node = startNode({ url: endpoint.url }, HUNDRED);
    await node.consume('k', { cost: 10 });
    endpoint.target = replica.port;
    await expect.poll(() => replica.admin.keys('*:k')).toHaveLength(1);
    await replica.admin.replicaof('NO', 'ONE');
    await primary.admin.replicaof('127.0.0.1', replica.port);
    expect((await node.consume('k')).allowed).toBe(true);
    await untilBack([node]);
    expect(node.statuses[0].cause).toMatch(/READONLY/);
    expect(await node.consume('k')).toMatchObject({ degraded: false, remaining: 88 });
  });

  test.each([
    ['killed', ({ primary }) => primary.kill()],
    ['frozen', ({ primary }) => primary.freeze()],
    ['demoted', ({ sentinel }) => sentinel.admin.call('SENTINEL', 'FAILOVER', 'main')],
  ])('by Sentinel is followed when the primary is %s', async (_, fail) => {
    const servers = await forThisTest(startSentinel());
    const node = startNode({ ...servers.options, timeout }, HUNDRED);
    await node.consume('k', { cost: 10 });
    await expect.poll(() => servers.replica.admin.keys('*:k')).toHaveLength(1);
    await fail(servers);
    await expect
      .poll(async () => {
        await node.consume('probe', { cost: 1 });
        await node.reset('probe');
        return servers.replica.calls('mget');
      })
      .toBeGreaterThan(1);
    await expect.poll(() => node.peek('k')).toMatchObject({ degraded: false, remaining: 89 });
  });
});
