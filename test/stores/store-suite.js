import { beforeEach, describe, expect, test } from 'vitest';
import { RATE_ALGORITHMS } from '../../src/algorithms/index.ts';
import { createLimiter } from '../../src/index.ts';
import { admitted, limitOf, repeat, START } from '../support/limits.js';
import { modelSuite } from './model-suite.js';

const SECOND = 1000;
const DAY = 86_400 * SECOND;
const WINDOWS = ['fixed-window', 'sliding-log', 'sliding-window'];
const WITH_CAPACITY = ['token-bucket', ...WINDOWS];

/**
 * What every store must do. `openStore` gives an empty store that runs on the given clock, in
 * epoch microseconds. `runs` is the number of random timelines in each property test.
 */
export function storeSuite(openStore, { runs }) {
  let now;
  let store;
  const limiterOf = (options) =>
    createLimiter({ ...options, ...(options.limits ? {} : { name: 'test' }), store });
  const consume = (limit, cost = 1) => store.consume([{ limit, key: 'k', cost }]);
  const remaining = async (limit) => (await store.peek([{ limit, key: 'k', cost: 0 }])).remaining;

  beforeEach(async () => {
    now = START;
    store = await openStore(() => Math.round(now * 1000));
  });

  describe('against the exact model', () => modelSuite(openStore, runs));

  test.each(WITH_CAPACITY)('inspect gives the debt of a %s to the token', async (algorithm) => {
    const account = { limit: limitOf({ algorithm, rate: '100/min' }), key: 'k' };
    const after = async (cost) => {
      await store.adjust([{ ...account, cost }]);
      return store.inspect(account);
    };
    const unused = { remaining: 100, debt: 0, resetMs: 0, degraded: false, at: START * 1000 };
    expect(await store.inspect(account)).toEqual(unused);
    expect(await after(60)).toMatchObject({ remaining: 40, debt: 0 });
    expect(await after(40)).toMatchObject({ remaining: 0, debt: 0 });
    expect(await after(1)).toMatchObject({ remaining: 0, debt: 1 });
    expect(await store.inspect(account), 'looking changes nothing').toMatchObject({ debt: 1 });
    expect(await after(1_234_566)).toMatchObject({ remaining: 0, debt: 1_234_567 });
  });

  describe('worked examples', () => {
    test('100/s with burst 200 passes 200 of 250, and again after 2 s', async () => {
      const limiter = limiterOf({ rate: '100/s', burst: 200 });
      expect(admitted(await repeat(250, () => limiter.consume('k')))).toBe(200);
      now += 2 * SECOND;
      expect(admitted(await repeat(250, () => limiter.consume('k')))).toBe(200);
    });

    test('100/min with burst 20 tells the 21st to wait 600 ms', async () => {
      const limiter = limiterOf({ rate: '100/min', burst: 20 });
      const decisions = await repeat(21, () => limiter.consume('k'));
      expect(admitted(decisions)).toBe(20);
      expect({ ...decisions[20] }).toEqual({
        allowed: false,
        remaining: 0,
        retryAfterMs: 600,
        resetMs: 12_000,
        delayMs: 0,
        limitedBy: 'test',
        reason: 'rate-limited',
        degraded: false,
        at: START,
      });
    });

    test.each([
      ['fixed-window', 200],
      ['sliding-log', 100],
      ['sliding-window', 101],
      ['token-bucket', 103],
    ])('%s at 100/min passes %i across the edge of a minute', async (algorithm, passes) => {
      const limiter = limiterOf({ rate: '100/min', algorithm });
      now = Date.UTC(2040, 0, 1, 11, 59, 59);
      const before = await repeat(100, () => limiter.consume('k'));
      now += 2 * SECOND;
      const after = await repeat(100, () => limiter.consume('k'));
      expect(admitted([...before, ...after])).toBe(passes);
    });

    test.each([
      [{ algorithm: 'leaky-bucket', queue: 5 }, [0, 1, 2, 3, 4, 5, 'refused']],
      [{ burst: 3, queue: 3 }, [0, 0, 0, 1, 2, 3, 'refused']],
    ])('1/s with %o queues 7 at once as nginx does', async (options, waits) => {
      const limiter = limiterOf({ rate: '1/s', ...options });
      const decisions = await repeat(7, () => limiter.consume('k'));
      expect(decisions.map((d) => (d.allowed ? d.delayMs / SECOND : 'refused'))).toEqual(waits);
    });
  });

  describe('time', () => {
    test('steady traffic does not stop the refill', async () => {
      const limiter = limiterOf({ rate: '3/s' });
      const decisions = await repeat(100, (i) => {
        now = START + i * 100;
        return limiter.consume('k');
      });
      expect(admitted(decisions)).toBe(32);
    });

    test('is finer than a millisecond', async () => {
      const limiter = limiterOf({ rate: '100000/s', burst: 10 });
      const decisions = await repeat(401, (i) => {
        now = START + i * 0.005;
        return limiter.consume('k');
      });
      expect(admitted(decisions)).toBe(10 + 200);
    });

    test.each(WITH_CAPACITY)('%s holds a period of 30 days', async (algorithm) => {
      const limiter = limiterOf({ rate: '1/30d', algorithm });
      expect((await limiter.consume('k')).allowed).toBe(true);
      now += 50;
      expect((await limiter.consume('k')).allowed).toBe(false);
    });

    test.each([
      ['month', 'UTC', '2040-01-01T00:00Z', '2040-02-01T00:00Z'],
      ['month', 'Asia/Kolkata', '2040-02-10T00:00Z', '2040-02-29T18:30Z'],
      ['3months', 'UTC', '2040-05-10T00:00Z', '2040-07-01T00:00Z'],
      ['year', 'Pacific/Auckland', '2040-06-01T00:00Z', '2040-12-31T11:00Z'],
      ['week', 'UTC', '2040-01-02T00:00Z', '2040-01-09T00:00Z'],
      ['day', 'America/New_York', '2040-03-11T05:00Z', '2040-03-12T04:00Z'],
      ['day', 'America/New_York', '2040-11-04T04:00Z', '2040-11-05T05:00Z'],
    ])('a %s in %s that holds %s ends at %s', async (period, timezone, from, end) => {
      const limiter = limiterOf({ rate: `1/${period}`, algorithm: 'fixed-window', timezone });
      now = Date.parse(from);
      expect((await limiter.consume('k')).resetMs).toBe(Date.parse(end) - now);
      now = Date.parse(end) - 1;
      expect(await limiter.consume('k')).toMatchObject({ allowed: false, retryAfterMs: 1 });
      now += 1;
      expect((await limiter.consume('k')).allowed).toBe(true);
    });

    test('a bucket that starts empty begins with its first request, and outlives filling by a day', async () => {
      const limiter = limiterOf({ rate: '10/10s', start: 'empty' });
      await limiter.peek('k');
      now += 5 * SECOND;
      expect(await limiter.consume('k')).toMatchObject({ allowed: false, retryAfterMs: 1000 });
      now += 10 * SECOND + DAY - 1;
      expect((await limiter.peek('k')).remaining).toBe(9);
      now += 1;
      expect((await limiter.peek('k')).allowed).toBe(false);
    });
  });

  describe('several limits', () => {
    test('refused calls do not drain another limit', async () => {
      const algorithm = 'fixed-window';
      const limiter = limiterOf({
        limits: { second: { algorithm, rate: '10/s' }, minute: { algorithm, rate: '100/min' } },
      });
      const keys = { second: 'k', minute: 'k' };
      const burst = await Promise.all(Array.from({ length: 100 }, () => limiter.consume(keys)));
      now += 2 * SECOND;
      const last = await limiter.consume(keys);
      expect(admitted([...burst, last])).toBe(11);
      expect(last.limits.minute.remaining).toBe(89);
    });

    test('the tightest limit has the least remaining for its cost', async () => {
      const limiter = limiterOf({
        limits: { calls: { rate: '10/min' }, tokens: { rate: '3000/h' } },
      });
      const decision = await limiter.consume(
        { calls: 'k', tokens: 'k' },
        { cost: { tokens: 900 } },
      );
      expect(decision).toMatchObject({ remaining: 2100, resetMs: 1_080_000 });
      expect(decision.limits.calls.remaining).toBe(9);
    });

    test('a refusal names the limit with the longest wait', async () => {
      const limiter = limiterOf({
        limits: { a: { rate: '1/s' }, b: { rate: '1/min' }, c: { rate: '9/h' } },
      });
      const [, refusal] = await repeat(2, () => limiter.consume({ a: 'k', b: 'k', c: 'k' }));
      expect(refusal).toMatchObject({ limitedBy: 'b', retryAfterMs: 60_000 });
      expect(refusal.limits.c).toMatchObject({ allowed: true, remaining: 8 });
    });

    test('a shadow limit reports, and neither refuses nor delays', async () => {
      const limiter = limiterOf({
        limits: { trial: { rate: '1/min', queue: 1, shadow: true }, live: { rate: '5/min' } },
      });
      const decisions = await repeat(3, () => limiter.consume({ trial: 'k', live: 'k' }));
      expect(
        decisions.map(({ allowed, delayMs, remaining }) => [allowed, delayMs, remaining]),
      ).toEqual([
        [true, 0, 4],
        [true, 0, 3],
        [true, 0, 2],
      ]);
      expect(decisions.map(({ limits }) => limits.trial.allowed)).toEqual([true, true, false]);
    });

    test('one limit takes two keys in one call', async () => {
      const limit = limitOf({ rate: '2/min' });
      const charges = ['a', 'b'].map((key, i) => ({ limit, key, cost: i + 1 }));
      expect((await store.consume(charges)).outcomes.map((o) => o.remaining)).toEqual([1, 0]);
      expect((await store.consume(charges)).outcomes.map((o) => o.allowed)).toEqual([true, false]);
    });

    test('names and keys cannot run together', async () => {
      const limiter = limiterOf({ limits: { a: { rate: '1/min' }, 'a:tb': { rate: '1/min' } } });
      expect((await limiter.consume({ a: 'tb:c', 'a:tb': 'x' })).allowed).toBe(true);
      expect((await limiter.consume({ a: 'y', 'a:tb': 'c' })).allowed).toBe(true);
    });

    test('every distinct string is a key of its own', async () => {
      const limiter = limiterOf({ rate: '1/min' });
      const keys = [
        '',
        ' ',
        'a',
        'A',
        '{a}',
        '%7Ba%7D',
        '__proto__',
        'a\r\n',
        '\0',
        'é',
        '😀',
        '\ud800',
        '\udc00',
        '\ufffd',
      ];
      expect(admitted(await repeat(keys.length, (i) => limiter.consume(keys[i])))).toBe(
        keys.length,
      );
      expect(admitted(await repeat(keys.length, (i) => limiter.consume(keys[i])))).toBe(0);
    });
  });

  describe('costs', () => {
    test.each([0.5, Number.NaN, -1, 1e21, '1', null])(
      '%s is an error and no outage',
      async (cost) => {
        const limiter = limiterOf({ rate: '5/min' });
        await expect(async () => limiter.consume('k', { cost })).rejects.toThrow(
          /a cost must be a whole number of 0 or more/,
        );
        expect(await limiter.consume('k')).toMatchObject({ remaining: 4, degraded: false });
      },
    );

    test.each(RATE_ALGORITHMS)(
      '%s gives no retry time for one that can never fit',
      async (algorithm) => {
        const decision = await consume(limitOf({ rate: '5/s', algorithm }), 7);
        expect(decision).toMatchObject({
          allowed: false,
          reason: 'never-fits',
          retryAfterMs: Infinity,
        });
      },
    );

    test.each(RATE_ALGORITHMS)('%s at 0/s refuses everything', async (algorithm) => {
      const limit = limitOf({ rate: '0/s', algorithm });
      await store.adjust([{ limit, key: 'k', cost: 3 }]);
      for (const cost of [0, 1]) {
        expect(await consume(limit, cost)).toMatchObject({ reason: 'never-fits', resetMs: 0 });
      }
    });

    test.each(WINDOWS)(
      'a late refund to a %s adds nothing to the next window',
      async (algorithm) => {
        const limiter = limiterOf({ rate: '2/s', algorithm });
        const { at } = await limiter.consume('k');
        now += 2 * SECOND;
        await limiter.consume('k');
        await limiter.adjust('k', -1, { at });
        expect(admitted(await repeat(3, () => limiter.consume('k')))).toBe(1);
      },
    );

    test.each(WITH_CAPACITY)('%s stays exact under any amount of debt', async (algorithm) => {
      const limiter = limiterOf({ rate: '5/min', algorithm });
      await repeat(3, () => limiter.adjust('k', Number.MAX_SAFE_INTEGER));
      expect(await limiter.consume('k')).toMatchObject({ remaining: 0, reason: 'rate-limited' });
      await limiter.adjust('k', 2 - 1e15);
      expect((await limiter.consume('k')).remaining).toBe(2);
    });
  });

  describe.each(WITH_CAPACITY)('changing the numbers of a %s', (algorithm) => {
    const perHour = (count) => limitOf({ rate: `${count}/h`, algorithm });

    test('keeps the usage', async () => {
      await consume(perHour(5), 3);
      expect(await remaining(perHour(10))).toBe(7);
      expect((await consume(perHour(10), 4)).remaining).toBe(3);
      expect(await consume(perHour(2))).toMatchObject({ allowed: false, remaining: 0 });
      expect(await remaining(perHour(0))).toBe(0);
      expect(await remaining(perHour(10))).toBe(3);
    });

    test('leaves a key at worst empty', async () => {
      await consume(perHour(100), 100);
      await store.consume([{ limit: perHour(2), key: 'just empty', cost: 2 }]);
      const justEmpty = await store.consume([{ limit: perHour(2), key: 'just empty', cost: 1 }]);
      const { retryAfterMs } = await consume(perHour(2));
      expect(retryAfterMs).toBe(justEmpty.retryAfterMs);
      now += retryAfterMs;
      expect((await consume(perHour(2))).allowed).toBe(true);
    });

    test('frees nothing while old and new numbers take turns', async () => {
      const limits = [perHour(100), perHour(2)];
      const decisions = await repeat(400, (i) => consume(limits[i % 2]));
      expect(admitted(decisions)).toBe(100);
    });
  });

  test('a slower rate keeps usage for as long as it needs', async () => {
    await consume(limitOf({ rate: '10/s' }), 10);
    const slower = limitOf({ rate: '10/h' });
    expect((await consume(slower)).allowed).toBe(false);
    now += 60 * SECOND;
    expect((await consume(slower)).retryAfterMs).toBe(300_000);
  });

  test('a new rate keeps the part of a token that had refilled', async () => {
    await consume(limitOf({ rate: '1/s', burst: 2 }));
    now += 500;
    await consume(limitOf({ rate: '1/s', burst: 2 }));
    expect((await consume(limitOf({ rate: '1/10s', burst: 2 }))).retryAfterMs).toBe(5000);
  });

  test('a new algorithm, period or zone starts afresh', async () => {
    const variants = [
      { rate: '1/day' },
      { rate: '1/day', algorithm: 'sliding-log' },
      { rate: '1/day', algorithm: 'fixed-window' },
      { rate: '1/2day', algorithm: 'fixed-window' },
      { rate: '1/day', algorithm: 'fixed-window', timezone: 'Europe/Paris' },
    ].map((options) => limitOf(options));
    expect(admitted(await repeat(5, (i) => consume(variants[i])))).toBe(5);
    expect(admitted(await repeat(5, (i) => consume(variants[i])))).toBe(0);
  });
}
