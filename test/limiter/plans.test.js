import { describe, expect, test } from 'vitest';
import { createLimiter } from '../../src/index.ts';
import { forThisTest, startNode } from '../support/fleet.js';
import { startRedis } from '../support/redis-servers.js';

const plans = { pro: { rate: '5/day' }, staff: 'unlimited' };

describe.each([
  ['memory', async (options) => createLimiter(options)],
  ['Redis', async (options) => startNode({ url: (await forThisTest(startRedis())).url }, options)],
])('in %s', (_, limiterWith) => {
  test('a key has one bucket under every plan', async () => {
    const api = await limiterWith({ rate: '2/day', plans });
    const left = async (plan) => (await api.peek('a', { cost: 0, plan })).remaining;
    await api.consume('a', { cost: 2 });
    expect([await left(), await left('PRO'), await left('gold'), await left('staff')]).toEqual([
      0,
      3,
      0,
      Infinity,
    ]);
    expect((await api.wait('a', { plan: 'pro' })).remaining).toBe(2);
    await api.adjust('a', 1, { plan: 'pro' });
    await api.adjust('a', 9, { plan: 'staff' });
    expect((await api.consume('a', { plan: 'staff', cost: 99 })).allowed).toBe(true);
    expect(await left('pro')).toBe(1);
  });

  test('a plan may lift one limit of several, or open one that is closed', async () => {
    const api = await limiterWith({
      limits: {
        calls: { rate: '0/day', plans },
        busy: { algorithm: 'concurrency', max: 1, plans: { pro: { max: 9 } } },
      },
    });
    const keys = { calls: 'a', busy: 'a' };
    const decision = await api.consume(keys, { plan: 'staff' });
    expect(decision.limits).toMatchObject({
      calls: { remaining: Infinity },
      busy: { remaining: 0 },
    });
    await api.release(decision);
    const asPro = () => api.consume(keys, { plan: 'pro', cost: { calls: 5 } });
    expect((await asPro()).limits.busy.remaining).toBe(8);
    expect((await asPro()).limitedBy).toBe('calls');
    await api.reset(keys);
    expect((await asPro()).allowed).toBe(true);
  });

  test('a block holds under every plan, costs nothing, and is lifted by reset', async () => {
    const api = await limiterWith({ rate: '2/day', plans });
    await api.consume('a');
    await api.block('a', '15min');
    await api.block('a', '1s');
    for (const options of [undefined, { cost: 1 }, { plan: 'pro' }, { plan: 'staff' }]) {
      const { reason, retryAfterMs } = await api.consume('a', options);
      expect([reason, Math.ceil(retryAfterMs / 300_000)]).toEqual(['rate-limited', 3]);
    }
    expect((await api.consume('b')).allowed).toBe(true);
    const waiting = api.wait('a');
    await api.peek('a');
    await api.reset('a');
    expect((await waiting).remaining).toBe(1);
  });
});

test('a block ends when its Retry-After says', () => {
  let now = 1e12;
  const api = createLimiter({ rate: '2/day', clock: () => now });
  api.block('a', '15min');
  now += api.consume('a').retryAfterMs - 1;
  expect(api.consume('a').allowed).toBe(false);
  now += 1;
  expect(api.consume('a')).toMatchObject({ allowed: true, remaining: 1, at: 1e12 + 900_000 });
});

test('a process that has just started honours a block, and can lift one', async () => {
  const { url } = await forThisTest(startRedis());
  const start = () => startNode({ url }, { rate: '2/day', plans: { staff: 'unlimited' } });
  const first = start();
  await first.store.ready();
  await first.block('a', '1h');
  expect((await start().consume('a')).allowed).toBe(false);
  expect((await start().consume('a', { plan: 'staff' })).allowed).toBe(false);
  await start().block('a', '1s');
  expect((await start().consume('a')).retryAfterMs).toBeGreaterThan(3_000_000);
  await start().reset('a');
  await expect.poll(async () => (await first.peek('a')).allowed).toBe(true);
});

test.each([
  [{ plans: ['pro'] }, /plans: must be a map/],
  [{ plans: { pro: '9/h' } }, /plans.pro: must be 'unlimited'/],
  [{ plans: { pro: { rate: 'fast' } } }, /plans.pro.rate: /],
  [{ plans: { pro: { shadow: true } } }, /plans.pro.shadow: is not one of/],
  [{ plans: { pro: {}, Pro: {} } }, /given twice/],
  [{ algorithm: 'fixed-window', plans: { pro: { rate: '9/min' } } }, /another period/],
])('%j throws', (options, message) => {
  expect(() => createLimiter({ rate: '1/h', ...options })).toThrow(message);
});

test('a plan that was not awaited throws, and so does a block with no unit', () => {
  const api = createLimiter({ rate: '1/day', plans });
  expect(() => api.consume('a', { plan: Promise.resolve('pro') })).toThrow(/must be a string/);
  expect(() => api.block('a', 900)).toThrow(/needs a number and a unit/);
});
