import { setTimeout as sleep } from 'node:timers/promises';
import { Cluster, Redis } from 'ioredis';
import {
  afterAll,
  beforeAll,
  beforeEach,
  describe,
  expect,
  onTestFinished,
  test,
  vi,
} from 'vitest';
import { RATE_ALGORITHMS } from '../../../src/algorithms/index.ts';
import { createLimiter } from '../../../src/index.ts';
import { redisStore } from '../../../src/redis.ts';
import { atOnce, balanceOf, startNode, usageKeys } from '../../support/fleet.js';
import { admitted, repeat } from '../../support/limits.js';
import { startRedis } from '../../support/redis-servers.js';

let redis;
let url;
beforeAll(async () => {
  redis = await startRedis();
  url = redis.url;
});
beforeEach(() => redis.admin.flushall());
afterAll(() => redis.stop());

/** How many script calls decided something while `work` ran. Each reads its keys with one MGET. */
async function callsDuring(node, work) {
  await node.store.ready();
  const before = await redis.calls('mget');
  await work();
  return (await redis.calls('mget')) - before;
}

test.each(['token-bucket', 'fixed-window', 'sliding-log', 'sliding-window'])(
  'four nodes that race on a %s admit exactly its limit',
  async (algorithm) => {
    const nodes = await repeat(4, () => startNode({ url }, { rate: '500/3650d', algorithm }));
    const decisions = await atOnce(40, (i) => repeat(50, () => nodes[i % 4].consume('k')));
    expect(admitted(decisions.flat())).toBe(500);
  },
);

test("Redis's clock decides, however wrong a node's is", async () => {
  const node = startNode(
    { url, remembersRefusals: false },
    { rate: '2/day', algorithm: 'fixed-window', timezone: 'Asia/Tokyo' },
  );
  const bucket = startNode(
    { url, remembersRefusals: false },
    { name: 'bucket', rate: '1/h', burst: 2 },
  );
  for (const { store } of [node, bucket]) await store.ready();
  const [seconds] = await redis.admin.time();
  const decisions = await repeat(3, async (i) => {
    const wrongTime = (Date.now() + (i - 1) * 3 * 86_400_000) * 1000;
    for (const { store } of [node, bucket]) store.exact.node.backend.clock.saw(wrongTime, true);
    return [await node.consume('k'), await bucket.consume('k')];
  });
  expect(decisions.map(admitted)).toEqual([2, 2, 0]);
  for (const { at } of decisions.flat()) expect(Math.abs(at / 1000 - seconds)).toBeLessThan(60);
});

describe('batching', () => {
  test('sends 1,000 decisions on different keys in about 16 calls, and on one key in 8', async () => {
    const node = startNode({ url }, { rate: '10000/h' });
    expect(await callsDuring(node, () => atOnce(1000, (i) => node.consume(`k${i}`)))).toBe(16);
    expect(await callsDuring(node, () => atOnce(1000, () => node.consume('hot')))).toBe(8);
  });

  test('sends pairs of decisions as pairs, even after a lone one', async () => {
    const node = startNode({ url }, { rate: '10000/h' });
    await node.consume('lone');
    const pair = () => atOnce(2, (i) => node.consume(`k${i}`));
    expect(await callsDuring(node, () => repeat(50, pair))).toBe(50);
  });

  test('survives a flush of the scripts, and charges each call once', async () => {
    const node = startNode({ url }, { rate: '10/h' });
    await node.consume('k');
    await redis.admin.script('FLUSH');
    expect(await node.consume('k')).toMatchObject({ remaining: 8, degraded: false });
  });
});

describe('a refusal', () => {
  const limits = { client: { rate: '5/h' }, path: { rate: '1000000/h' } };

  test.each([
    ['the same request', () => '/'],
    ['ever new keys for its other limit', (i) => `/${i}`],
  ])('keeps a flood of %s from Redis', async (_, pathOf) => {
    const node = startNode({ url }, { limits });
    const began = performance.now();
    let decisions;
    const calls = await callsDuring(node, async () => {
      decisions = await repeat(10_000, (i) => node.consume({ client: 'c', path: pathOf(i) }));
    });
    expect(admitted(decisions)).toBe(5);
    expect(decisions.at(-1)).toMatchObject({ limitedBy: 'client', degraded: false });
    expect(calls).toBeLessThanOrEqual(5 + 5 * Math.ceil((performance.now() - began) / 1000));
  });

  test('is remembered for at most a second, and not past a reset or refund made here', async () => {
    const [here, there] = await repeat(2, () => startNode({ url }, { rate: '1/h' }));
    await repeat(2, () => here.consume('k'));
    await here.adjust('k', -1);
    expect(admitted(await repeat(2, () => here.consume('k')))).toBe(1);
    await here.reset('k');
    expect(admitted(await repeat(2, () => here.consume('k')))).toBe(1);
    await there.reset('k');
    await sleep(1100);
    expect((await here.consume('k')).allowed).toBe(true);
  });

  test('of a log keeps its retry time when another cost is looked at', async () => {
    const node = startNode({ url }, { rate: '10/h', algorithm: 'sliding-log' });
    await node.consume('k', { cost: 5 });
    await sleep(300);
    await node.consume('k', { cost: 5 });
    const { retryAfterMs } = await node.consume('k');
    await node.peek('k', { cost: 8 });
    expect((await node.consume('k')).retryAfterMs).toBeLessThanOrEqual(retryAfterMs + 100);
  });

  test('does not stand for a smaller cost, or hide a longer wait in another limit', async () => {
    const [here, there] = await repeat(2, () => startNode({ url }, { limits }));
    const keys = { client: 'c', path: '/' };
    expect(admitted(await repeat(2, () => here.consume(keys, { cost: 3 })))).toBe(1);
    expect((await here.consume(keys, { cost: 2 })).allowed).toBe(true);
    await here.consume(keys);
    await there.adjust({ path: '/other' }, 5_000_000);
    expect((await here.consume({ ...keys, path: '/other' })).limitedBy).toBe('path');
  });
});

describe('keys', () => {
  test('have the documented name and bytes', async () => {
    await startNode({ url, prefix: 'app:' }, { name: 'a:b', rate: '100/min', burst: 20 }).consume(
      '{alice}',
      { cost: 20 },
    );
    const [key] = await usageKeys(redis);
    expect(key).toMatchInlineSnapshot(`"app:v1:{0kP}:a%3Ab:tb:{alice}"`);
    const state = await redis.admin.getBuffer(key);
    const numbers = [1, 2, 3, 4, 5, 6].map((i) => state.readDoubleLE(i * 8));
    expect([state.length, ...numbers, state[56]]).toEqual([57, 20, 0, 0, 20, 1, 600_000, 1]);
  });

  test.each(RATE_ALGORITHMS)('of a %s all expire, when their state does', async (algorithm) => {
    const lifeMs =
      { 'sliding-window': 400, 'token-bucket': 1200, 'leaky-bucket': 1205 }[algorithm] ?? 200;
    const limit = { rate: '50/200ms', algorithm };
    const [plain, pair] = [
      startNode({ url }, limit),
      startNode({ url }, { limits: { a: limit, b: limit } }),
    ];
    await atOnce(8, (worker) =>
      repeat(60, async (i) => {
        const key = `k${(worker + i) % 5}`;
        await Promise.all([plain.consume(key), pair.consume({ a: key, b: 'all' }), sleep(8)]);
        if (i % 20 === 0) await plain.adjust(key, -1);
      }),
    );
    for (const key of await usageKeys(redis)) {
      const ttl = await redis.admin.pttl(key);
      expect(ttl).not.toBe(-1);
      expect(ttl).toBeLessThanOrEqual(lifeMs + 2);
    }
    await Promise.all([plain.close(), pair.close()]);
    // These last for a minute, which is too long to wait.
    for (const key of await redis.admin.keys('*:definitions.*')) {
      const lifeMs = await redis.admin.pttl(key);
      expect(lifeMs).toBeGreaterThan(0);
      expect(lifeMs).toBeLessThanOrEqual(60_000);
      await redis.admin.del(key);
    }
    await expect.poll(() => redis.admin.keys('*')).toEqual([]);
  });

  test.each(RATE_ALGORITHMS)('of a %s live as long as their state', async (algorithm) => {
    const node = startNode(
      { url },
      { rate: '100/h', algorithm, ...(algorithm.endsWith('bucket') && { queue: 50 }) },
    );
    const decisions = await repeat(3, () => atOnce(2, (i) => node.consume(`k${i}`, { cost: 7 })));
    const { at, resetMs } = decisions[2][0];
    for (const key of await usageKeys(redis)) {
      const expiry = await redis.admin.eval(
        "local t = redis.call('TIME') return t[1] * 1000 + t[2] / 1000 + redis.call('PTTL', KEYS[1])",
        1,
        key,
      );
      expect(expiry - (at + resetMs)).toBeGreaterThan(-100);
      expect(expiry - (at + resetMs)).toBeLessThan(1100);
    }
  });
});

describe.each(['token-bucket', 'sliding-log'])('state of a %s that cannot be read', (algorithm) => {
  test.each([
    ['text', (admin, key) => admin.set(key, 'from a later version')],
    ['bytes of the right length', (admin, key) => admin.set(key, Buffer.alloc(57, 255))],
    ['a list', (admin, key) => admin.multi().del(key).rpush(key, 'x').exec()],
    ['another hash', (admin, key) => admin.multi().del(key).hset(key, 'x', 1).exec()],
    [
      'a log that has lost a block',
      (admin, key) => (algorithm === 'sliding-log' ? admin.hdel(key, 1) : admin.append(key, 'x')),
    ],
  ])('fails that key alone, until it is reset: %s', async (_, spoil) => {
    const node = startNode({ url }, { rate: '5/h', algorithm });
    await node.consume('bad');
    await spoil(redis.admin, (await usageKeys(redis))[0]);
    const [before, bad, after] = await Promise.allSettled(
      ['good', 'bad', 'good'].map((key) => node.consume(key)),
    );
    expect(bad.reason.message).toMatch(/cannot read, for the key "bad" of the limit "test"/);
    expect([before.value, after.value]).toMatchObject([
      { remaining: 4 },
      { remaining: 3, degraded: false },
    ]);
    await node.reset('bad');
    expect(await balanceOf(node, 'bad')).toBe(5);
    expect(node.statuses).toEqual([]);
  });
});

describe('redisStore', () => {
  test("copies a caller's client, keeps its key prefix, and leaves it open", async () => {
    const client = new Redis(url, { keyPrefix: 'mine:', db: 3, lazyConnect: true });
    onTestFinished(() => client.disconnect());
    const limiter = createLimiter({
      name: 'a',
      rate: '5/h',
      store: redisStore({ client, timeout: '20s' }),
    });
    await limiter.consume('k');
    await limiter.close();
    expect(await client.keys('*')).toEqual([expect.stringMatching(/^mine:weirgate:v1:.*:k$/)]);
  });

  test('takes a client on its own, and warns by default when Redis is away', async () => {
    const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const gone = await startRedis();
    await gone.stop();
    for (const client of [
      new Redis(gone.url, { lazyConnect: true }),
      new Cluster([gone.url], { lazyConnect: true }),
    ]) {
      const limiter = createLimiter({ name: 'a', rate: '5/h', store: redisStore(client) });
      expect(await limiter.consume('k')).toMatchObject({ allowed: true, degraded: true });
      await limiter.close();
    }
    expect(warn.mock.calls.flat()).toEqual(
      [1, 2].map(() => expect.stringMatching(/without Redis.*ECONNREFUSED/)),
    );
  });

  test('closes with the last of its limiters, once their calls are answered', async () => {
    const store = redisStore({ url, timeout: '20s' });
    const [a, b] = ['a', 'b'].map((name) => createLimiter({ name, rate: '5/h', store }));
    expect(() => createLimiter({ rate: '5/h', store })).toThrow(/needs a name/);
    await a.close();
    const last = b.consume('k');
    await b.close();
    expect((await last).degraded).toBe(false);
    await expect.poll(() => redis.stat('clients', 'connected_clients')).toBe('1');
  });

  test('throws once it has closed, and does not limit on this node alone', async () => {
    const store = redisStore({ url, timeout: '20s' });
    await createLimiter({ name: 'a', rate: '5/h', store }).close();
    expect(() => createLimiter({ name: 'a', rate: '5/h', store })).toThrow(/store is closed/);

    const node = startNode({ url }, { rate: '5/h' });
    await node.store.close();
    await expect(node.consume('k')).rejects.toThrow(/store is closed/);
  });

  test.each([
    [undefined, /needs a URL/],
    ['localhost:6379', /must be a URL such as/],
    ['redis://:100%@host', /write it as %25/],
    ['redis://:hunter2#x@host', /^(?!.*hunter2).*percent-encoded/],
    [{}, /exactly one of/],
    [{ url: 'redis://a', cluster: ['a:1'] }, /exactly one of/],
    [{ cluster: ['a'] }, /host:port/],
    [{ sentinel: { nodes: ['a:1'] } }, /primary's name/],
    [{ url: 'redis://a', prefix: '{a}' }, /cannot hold/],
    [{ url: 'redis://a', timeout: 100 }, /needs a number and a unit/],
    [{ url: 'redis://a', onFailure: 'open' }, /not one of local, allow, deny/],
    [{ url: 'redis://a', timeoutMs: 5 }, /timeoutMs: is not one of/],
  ])('explains what is wrong with %j', (target, message) => {
    expect(() => redisStore(target)).toThrow(message);
  });
});
