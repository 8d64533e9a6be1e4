import { describe, expect, test } from 'vitest';
import { RATE_ALGORITHMS } from '../../src/algorithms/index.ts';
import { StoreLog } from '../../src/observe/store-log.ts';
import { MemoryStore } from '../../src/stores/memory/memory-store.ts';
import { admitted, limitOf } from '../support/limits.js';
import { seededDraws } from '../support/random.js';
import { cappedLimiter } from './capped-limiter.js';

const MAX_KEYS = 1000;
const ALGORITHMS = ['token-bucket', 'fixed-window', 'sliding-window', 'sliding-log'];

const setUp = (options, maxKeys = MAX_KEYS) => cappedLimiter(options, maxKeys);

describe.each(ALGORITHMS)('a full table of a %s', (algorithm) => {
  const monthly = { rate: '100/30d', algorithm };

  test('limits two new keys that take turns', () => {
    const { limiter, flood } = setUp(monthly);
    flood(MAX_KEYS, 'old', 2);
    const turns = Array.from({ length: 10_000 }, (_, i) => limiter.consume(`new${i % 2}`));
    expect(admitted(turns)).toBeLessThanOrEqual(200);
    expect(admitted(turns)).toBeGreaterThan(190);
  });

  test('admits first requests when every key is over half spent', () => {
    const { flood } = setUp(monthly);
    flood(MAX_KEYS, 'old', 60);
    expect(admitted(flood(MAX_KEYS, 'honest'))).toBe(MAX_KEYS);
  });

  test('admits ten times its size in one-off keys, and gives no key more than its limit', () => {
    const { store, limiter, flood } = setUp(monthly);
    let [oneOffs, returning] = [0, 0];
    for (let round = 0; round < 200; round++) {
      oneOffs += admitted(flood(MAX_KEYS / 20, `${round}-`));
      returning += Number(limiter.consume('returning').allowed);
    }
    expect(oneOffs).toBe(10 * MAX_KEYS);
    expect(returning).toBeLessThanOrEqual(100);
    expect(store.size).toBe(MAX_KEYS);
  });

  test('refuses on an estimate with a short wait and the cause, until the usage is back', () => {
    const { time, limiter, flood } = setUp(monthly, 1);
    flood(2, 'spent', 100);
    expect(limiter.consume('spent0')).toMatchObject({ reason: 'table-full', retryAfterMs: 5000 });
    expect(limiter.consume('spent1').reason).toBe('rate-limited');
    time.now += 60 * 86_400_000;
    expect(limiter.consume('spent0').remaining).toBe(99);
  });

  test('does not let estimates pile up under a flood that never ends', () => {
    const { time, flood } = setUp({ rate: '10/min', algorithm }, 100);
    for (let second = 0; second < 600; second++) {
      expect(admitted(flood(30, `${second}-`))).toBe(30);
      time.now += 1000;
    }
  });
});

test.each(RATE_ALGORITHMS)(
  'no key of a %s ever has more than in a table with room',
  (algorithm) => {
    const plans = ['6/min', '20/min'].map((rate) => limitOf({ rate, algorithm }));
    const [full, roomy] = [new MemoryStore(5), new MemoryStore()];
    const draw = seededDraws(24);
    let now = 1.8e15;
    for (const store of [full, roomy]) store.useClock(() => now);
    for (let step = 0; step < 10_000; step++) {
      now += draw(400_000);
      const number = draw(30);
      const charge = { limit: plans[number % 2], key: `key${number}`, cost: 1 + draw(3) };
      const [left, trulyLeft] = [full, roomy].map((store) => store.inspect(charge).remaining);
      if (left > trulyLeft) expect.fail(`step ${step}: ${left} left, and not ${trulyLeft}`);
      if (full.consume([charge]).allowed) expect(roomy.consume([charge]).allowed).toBe(true);
    }
  },
);

test('a reset of an evicted key outlasts a flood', () => {
  const { limiter, flood } = setUp({ rate: '100/30d' }, 10);
  flood(20, 'spent', 100);
  flood(20, 'before');
  for (let i = 0; i < 5; i++) limiter.reset(`spent${i}`);
  flood(100, 'after');
  expect(admitted(flood(5, 'spent'))).toBe(5);
});

test('the log says that the table is full, once and then as a count', () => {
  const { store, flood } = setUp({ rate: '100/30d' }, 10);
  const lines = [];
  const log = new StoreLog(store, {
    warn: (fields, message) => lines.push({ ...fields, message }),
  });
  flood(20, 'key');
  expect(store.size).toBe(10);
  log.close();
  const message = expect.stringContaining('the table of keys is full');
  expect(lines).toEqual([1, 9].map((count) => ({ limit: 'default', count, message })));
});
