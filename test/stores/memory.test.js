import { afterEach, describe, expect, test, vi } from 'vitest';
import { RATE_ALGORITHMS } from '../../src/algorithms/index.ts';
import { memoryStore } from '../../src/index.ts';
import { KeyTable } from '../../src/stores/memory/key-table.ts';
import { admitted, limitOf } from '../support/limits.js';
import { seededDraws } from '../support/random.js';
import { cappedLimiter } from './capped-limiter.js';
import { storeSuite } from './store-suite.js';

describe('the memory store', () => {
  storeSuite(
    (clock) => {
      const store = memoryStore();
      store.useClock(clock);
      return store;
    },
    { runs: 300 },
  );
});

describe('at its cap', () => {
  test.each(['token-bucket', 'fixed-window', 'sliding-log', 'sliding-window'])(
    'a flood of one-off keys frees nobody in a %s',
    (algorithm) => {
      const { store, limiter, flood } = cappedLimiter({ rate: '10/h', algorithm }, 200);
      flood(100, 'exhausted', 10);
      flood(99, 'some', 3);
      expect(admitted(flood(2000, 'one-off'))).toBe(2000);
      expect(store.size).toBe(200);
      expect(admitted(flood(100, 'exhausted'))).toBe(0);
      for (let i = 0; i < 99; i++)
        expect(limiter.consume(`some${i}`).remaining).toBeLessThanOrEqual(6);
    },
  );

  test('a peek or a refusal evicts nobody', () => {
    const { limiter, flood } = cappedLimiter({ rate: '10/h' }, 2);
    flood(2, 'key', 5);
    limiter.peek('other');
    limiter.consume('other', { cost: 11 });
    expect(flood(2, 'key').map(({ remaining }) => remaining)).toEqual([4, 4]);
  });

  test('a newcomer is still limited during a flood', () => {
    const { limiter, flood } = cappedLimiter({ rate: '5/h' }, 1000);
    flood(1000, 'before');
    const decisions = Array.from({ length: 50 }, (_, i) => {
      flood(3, `during${i}-`);
      return limiter.consume('abuser');
    });
    expect(admitted(decisions)).toBeLessThanOrEqual(5);
  });

  test.each([0, -1, 1.5, '10'])('maxKeys %s is refused', (maxKeys) => {
    expect(() => memoryStore({ maxKeys })).toThrow(/maxKeys must be a whole number/);
  });
});

describe('fresh keys', () => {
  afterEach(() => vi.useRealTimers());

  test.each(RATE_ALGORITHMS)('of a %s are dropped as new ones come, with no timer', (algorithm) => {
    const { time, store, flood } = cappedLimiter({ rate: '5/s', algorithm });
    for (let round = 0; round < 50; round++) {
      flood(500, `${round}-`);
      time.now += 5000;
    }
    expect(store.size).toBeLessThan(2000);
  });

  test.each(RATE_ALGORITHMS)('of a %s are dropped when idle, by one timer', (algorithm) => {
    vi.useFakeTimers();
    const { time, store, limiter, flood } = cappedLimiter({ rate: '5/min', algorithm });
    flood(10_000, 'key');
    expect(vi.getTimerCount()).toBe(1);
    vi.advanceTimersByTime(10_000);
    expect(store.size).toBe(10_000);
    time.now += 125_000;
    limiter.peek('key1');
    vi.advanceTimersByTime(1000);
    expect(store.size).toBe(0);
    expect(vi.getTimerCount()).toBe(0);
  });

  test('are not stored by a refusal', () => {
    const { store, flood } = cappedLimiter({ rate: '5/min' });
    flood(100, 'too costly', 6);
    expect(store.size).toBe(0);
  });
});

test('an abandoned store is collected', async () => {
  let collected = false;
  const registry = new FinalizationRegistry(() => {
    collected = true;
  });
  (() => {
    const { store, flood } = cappedLimiter({ rate: '5/day' });
    flood(10, 'key');
    registry.register(store);
  })();
  await expect.poll(() => globalThis.gc() ?? (registry && collected)).toBe(true);
});

test('slots agree with a Map through growth, removal and shrinking', () => {
  const [slots, map] = [new KeyTable(), new Map()];
  const usage = { limit: limitOf({ rate: '1/s' }), at: 0, used: 0, carry: 0, excess: 0 };
  const draw = seededDraws(1);
  for (let step = 0; step < 120_000; step++) {
    const random = draw(2 ** 31);
    const key = `key${random % 8000}`;
    const slot = slots.find(key);
    if (slot !== undefined) slots.read(slot, usage);
    if ((slot === undefined ? undefined : usage.used) !== map.get(key)) expect.fail(`step ${step}`);
    const growing = step % 60_000 < 30_000;
    if (slot === undefined && growing) {
      slots.add(key, { ...usage, used: step, excess: step % 2 });
      map.set(key, step);
    } else if (slot !== undefined && (!growing || step % 5 === 0)) {
      slots.remove(slot);
      map.delete(key);
    }
  }
  expect(slots.size).toBe(map.size);
  expect(new Set(Array.from(map, () => slots.next())).size).toBe(map.size);
});
