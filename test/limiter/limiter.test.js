import { getEventListeners } from 'node:events';
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { createLimiter, memoryStore } from '../../src/index.ts';
import { START, virtualTime } from '../support/limits.js';

const twoLimits = () => createLimiter({ limits: { user: { rate: '5/h' }, org: { rate: '50/h' } } });

test('a memory limiter answers at once, on the system clock', () => {
  const before = Date.now();
  const decision = createLimiter({ rate: '100/min', burst: 20 }).consume('alice');
  expect(decision).toMatchObject({ allowed: true, remaining: 19, resetMs: 600 });
  expect(Math.abs(decision.at - before)).toBeLessThan(60_000);
});

test('a decision does not change later, and its JSON holds each limit', () => {
  const limiter = createLimiter({ rate: '5/h', name: 'api' });
  const first = limiter.consume('k');
  limiter.consume('k');
  expect(JSON.parse(JSON.stringify(first))).toMatchObject({
    remaining: 4,
    limits: { api: { allowed: true, capacity: 5, remaining: 4 } },
  });
});

test('a lone shadow limit admits everything', () => {
  const limiter = createLimiter({ rate: '1/h', shadow: true });
  limiter.consume('k');
  const decision = limiter.consume('k');
  expect(decision).toMatchObject({ allowed: true, remaining: Infinity, retryAfterMs: 0 });
  expect(decision.limits.default.allowed).toBe(false);
});

test('a clock that steps back refills nothing twice', () => {
  const time = virtualTime();
  const limiter = createLimiter({ rate: '1/s', clock: time.clock });
  const answers = [0, 1000, 0, 1000, 2000].map((offset) => {
    time.now = START + offset;
    return limiter.consume('k').allowed;
  });
  expect(answers).toEqual([true, true, false, false, true]);
});

test('adjust and reset touch only the limits that are given keys', () => {
  const limiter = twoLimits();
  const keys = { user: 'alice', org: 'acme' };
  const balances = () =>
    Object.values(limiter.peek(keys, { cost: 0 }).limits).map((l) => l.remaining);
  limiter.adjust(keys, { user: 2, org: 20 });
  limiter.adjust({ org: 'acme' }, -5);
  expect(balances()).toEqual([3, 35]);
  limiter.reset({ user: 'alice' });
  expect(balances()).toEqual([5, 35]);
});

test.each([
  [() => createLimiter(), /needs options/],
  [
    () => createLimiter({ rate: '1/s', brust: 2 }),
    /brust: is not one of the options rate, algorithm, max/,
  ],
  [() => createLimiter({ rate: '1/s', store: 'redis://x' }), /store must be a store object/],
  [() => createLimiter({ limits: {} }), /at least one/],
  [() => createLimiter({ limits: { a: '1/s' } }), /must be an object/],
  [
    () => createLimiter({ limits: { a: { rate: '1/s' } }, burst: 2 }),
    /"burst" cannot stand beside/,
  ],
  [
    () => {
      const limiter = createLimiter({ rate: '1/s', clock: () => Number.NaN });
      onTestFinished(() => limiter.close());
      limiter.consume('k');
    },
    /milliseconds since/,
  ],
  [() => createLimiter({ rate: '1/s' }).consume(undefined), /must be a string, but is undefined/],
  [() => createLimiter({ rate: '1/s' }).consume('k'.repeat(1025)), /longer than 1024/],
  [() => createLimiter({ rate: '1/s' }).consume('k', 5), /such as \{ cost: 5 \}/],
  [() => createLimiter({ rate: '1/s' }).adjust('k', 0.5), /must be a whole number/],
  [() => createLimiter({ rate: '1/s' }).consume('k', { weight: 5 }), /"weight" is not one of/],
  [() => createLimiter({ rate: '1/s' }).consume('k', { cost: Promise.resolve(5) }), /a cost must/],
  [() => twoLimits().consume('alice'), /a key for each limit: user, org/],
  [() => twoLimits().consume({ user: 'alice' }), /key for "org" must be a string/],
  [() => twoLimits().consume({ user: 'a', org: 'b' }, { cost: { usr: 2 } }), /"usr" is not one of/],
  [() => twoLimits().reset({ usr: 'a' }), /"usr" is not one of/],
  [
    () => twoLimits().adjust({ user: 'a' }, { org: 2 }),
    /"org" is not one of the limits in this call/,
  ],
])('misuse %# throws %s', (misuse, message) => {
  expect(misuse).toThrow(message);
});

test('a name is taken until its limiter closes, and its usage stays', () => {
  const store = memoryStore();
  const first = createLimiter({ name: 'api', rate: '5/h', store });
  first.consume('k', { cost: 3 });
  expect(() => createLimiter({ limits: { api: { rate: '9/h' } }, store })).toThrow(/already uses/);
  expect(() => createLimiter({ rate: '9/h', store, clock: Date.now })).toThrow(/share a clock/);
  first.close();
  expect(() => first.consume('k')).toThrow(/closed/);
  expect(createLimiter({ name: 'api', rate: '10/h', store }).consume('k').remaining).toBe(6);
});

describe('wait', () => {
  beforeEach(() => vi.useFakeTimers({ now: START }));
  afterEach(() => vi.useRealTimers());
  const limiterOf = (options) => createLimiter({ ...options, clock: () => Date.now() });

  async function admissionTimes(waits) {
    const times = Promise.all(waits.map((wait) => wait.then(() => Date.now() - START)));
    await vi.advanceTimersByTimeAsync(10_000);
    return times;
  }

  test('admits in order of arrival, so that small costs do not starve a large one', async () => {
    const limiter = limiterOf({ rate: '1/s', burst: 3 });
    const waits = [2, 3, 1, 1].map((cost) => limiter.wait('k', { cost }));
    expect(await admissionTimes([...waits, limiter.wait('other')])).toEqual([
      0, 2000, 3000, 4000, 0,
    ]);
  });

  test('sleeps out the delay of a queue', async () => {
    const limiter = limiterOf({ rate: '2/s', algorithm: 'leaky-bucket', queue: 1 });
    const waits = Array.from({ length: 4 }, () => limiter.wait('k'));
    expect(await admissionTimes(waits)).toEqual([0, 500, 1000, 1500]);
  });

  test('asks the store about twice for each waiter, however many there are', async () => {
    const store = memoryStore();
    const consume = vi.spyOn(store, 'consume');
    const limiter = limiterOf({ rate: '100/s', burst: 1, store });
    await admissionTimes(Array.from({ length: 500 }, () => limiter.wait('k')));
    // The first has room, and takes the store's quicker path.
    expect(consume).toHaveBeenCalledTimes(2 * 499);
  });

  test('outlasts the longest timer', async () => {
    const store = memoryStore();
    const limiter = limiterOf({ rate: '1/30d', queue: 1, store });
    limiter.consume('k');
    const waiting = limiter.wait('k').then(() => Date.now() - START);
    // With the store's own timer stopped, a month passes in two steps.
    store.close();
    await vi.runAllTimersAsync();
    expect(await waiting).toBe(30 * 86_400_000);
  });

  test('rejects a cost that can never fit, and serves the next in line', async () => {
    const limiter = limiterOf({ rate: '1/s' });
    const [huge, next] = [limiter.wait('k', { cost: 1e6 }), limiter.wait('k')];
    await expect(huge).rejects.toMatchObject({
      name: 'RangeError',
      cause: { reason: 'never-fits' },
    });
    expect((await next).allowed).toBe(true);
  });

  test('an abort rejects at once, wherever in line, and spends nothing', async () => {
    const limiter = limiterOf({ rate: '1/s' });
    limiter.consume('k');
    const controller = new AbortController();
    const { signal } = controller;
    const [head, stays, behind] = [{ signal }, {}, { signal }].map((options) =>
      limiter.wait('k', options),
    );
    await vi.advanceTimersByTimeAsync(50);
    controller.abort(new Error('gave up'));
    await Promise.all([head, behind].map((wait) => expect(wait).rejects.toThrow('gave up')));
    expect(await admissionTimes([stays])).toEqual([1000]);
  });

  test('leaves no listener on a signal that lives on', async () => {
    const { signal } = new AbortController();
    await limiterOf({ rate: '1/s' }).wait('k', { signal });
    expect(getEventListeners(signal, 'abort')).toEqual([]);
  });

  test('close rejects the waiters and leaves no timer', async () => {
    const limiter = limiterOf({ rate: '1/min' });
    limiter.consume('k');
    const waiting = limiter.wait('k');
    await vi.advanceTimersByTimeAsync(50);
    limiter.close();
    await expect(waiting).rejects.toThrow(/closed/);
    expect(vi.getTimerCount()).toBe(0);
  });
});
