import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { HeavyHitters } from '../../src/observe/heavy-hitters.ts';
import { TopKeys } from '../../src/observe/top-keys.ts';
import { limitOf } from '../support/limits.js';

test('the sketch never overcounts, and undercounts by no more than its bound', () => {
  const event = fc.tuple(fc.oneof(fc.nat(3), fc.nat(500)), fc.integer({ min: 1, max: 50 }));
  fc.assert(
    fc.property(fc.array(event, { minLength: 200, maxLength: 1000 }), (events) => {
      const sketch = new HeavyHitters(32);
      const truth = new Map();
      for (const [id, weight] of events) {
        sketch.add(`${id}`, weight);
        truth.set(`${id}`, (truth.get(`${id}`) ?? 0) + weight);
      }
      const counts = new Map(sketch.counts());
      const shortfalls = [...truth].map(([key, weight]) => weight - (counts.get(key) ?? 0));
      const total = events.reduce((sum, [, weight]) => sum + weight, 0);
      expect(counts.size).toBeLessThanOrEqual(32);
      expect(Math.min(...shortfalls)).toBeGreaterThanOrEqual(0);
      expect(Math.max(...shortfalls)).toBeLessThanOrEqual((2 * total) / 32);
    }),
  );
});

function startTopKeys() {
  const limit = limitOf({ rate: '1/s' });
  const top = new TopKeys();
  onTestFinished(() => top.close());
  top.useLimits([{ name: 'test' }]);
  const refusal = { allowed: false, outcomes: [{ allowed: false }] };
  return {
    refuse: (key) => top.decided(refusal, [{ limit, key, cost: 1 }]),
    refused: () => top.lists(undefined, Infinity).refused.map(({ key, count }) => [key, count]),
  };
}

test('a million one-off keys neither hide a heavy key nor fill the memory', () => {
  const { refuse, refused } = startTopKeys();
  for (let i = 0; i < 1e6; i++) refuse(i % 500 === 0 ? 'heavy' : `once-${i}`);
  const [first, ...rest] = refused();
  expect(first).toEqual(['heavy', 2000]);
  expect(rest.length).toBeLessThan(2048);
  expect(new Set(rest.map(([, count]) => count))).toEqual(new Set([1]));
});

test('traffic drops out after five minutes', () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const { refuse, refused } = startTopKeys();
  refuse('a');
  vi.advanceTimersByTime(299_000);
  refuse('a');
  expect(refused()).toEqual([['a', 2]]);
  vi.advanceTimersByTime(1000);
  expect(refused()).toEqual([['a', 1]]);
  vi.advanceTimersByTime(240_000);
  expect(refused()).toEqual([]);
});

test('a flood of 401s is sampled, and its caller is still counted about right', () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const top = new TopKeys();
  onTestFinished(() => top.close());
  const describe = vi.fn(() => ({ cause: 'UNKNOWN_CALLER', address: '192.0.2.1', limits: [] }));
  for (let i = 0; i < 200_000; i++) top.refused('', describe);
  const [{ count, ...caller }] = top.lists(undefined, 1).turnedAway;
  expect(caller).toEqual({ cause: 'UNKNOWN_CALLER', limit: '', key: '192.0.2.1' });
  // Both bounds are over ten standard deviations away.
  expect(Math.abs(count - 200_000)).toBeLessThan(30_000);
  expect(describe.mock.calls.length).toBeLessThan(10_000);
});
