import { expect, onTestFinished, test, vi } from 'vitest';
import { Seat } from '../../src/admission/seat.ts';
import { SeatPools } from '../../src/admission/seat-pool.ts';
import { readLimits } from '../../src/limiter/read-limits.ts';
import { memoryStore } from '../../src/stores/memory/memory-store.ts';

const UPSTREAM = 'http://127.0.0.1:3000';

/** `load` does what a gateway does with a policy, and gives its limit. */
function setUp() {
  const store = memoryStore();
  const pools = new SeatPools({ store, observer: {} });
  const seats = [];
  onTestFinished(() => {
    for (const seat of seats) seat.release();
    store.close();
  });
  function load(options) {
    const [{ limit }] = readLimits({ algorithm: 'fair-queue', maxWait: '1min', ...options }, store);
    pools.use([limit], [UPSTREAM]);
    return limit;
  }
  const pool = () => pools.get('default', UPSTREAM);
  function ask(limit) {
    const request = { limit, key: 'a', cost: 1, upstream: UPSTREAM, priority: 'normal' };
    seats.push(new Seat(request, pool(), 10_000));
    return seats.at(-1);
  }
  const askMany = (count, limit) => Array.from({ length: count }, () => ask(limit));
  return { load, pool, ask, askMany };
}

test('a request that arrived before a reload does not bring back the old max', () => {
  const { load, pool, ask, askMany } = setUp();
  const [before, after] = [load({ max: 20 }), load({ max: 2 })];
  ask(before);
  expect(pool().state()).toMatchObject({ seats: 2, seatsTaken: 1 });
  askMany(5, after);
  ask(before);
  expect(pool().state()).toMatchObject({ seats: 2, seatsTaken: 2, waiting: 5 });
});

test("only a real queue's timer keeps the process alive, also after a reload", () => {
  const { load, askMany } = setUp();
  const started = vi.spyOn(globalThis, 'setInterval');
  const stopped = vi.spyOn(globalThis, 'clearInterval');
  onTestFinished(() => vi.restoreAllMocks());
  const holdsProcess = () =>
    started.mock.results
      .filter(({ value }) => !stopped.mock.calls.flat().includes(value))
      .map(({ value }) => value.hasRef());
  askMany(3, load({ max: 1, shadow: true }));
  expect(holdsProcess()).toEqual([false]);
  load({ max: 1 });
  expect(holdsProcess()).toEqual([true]);
  load({ max: 1, shadow: true });
  expect(holdsProcess()).toEqual([false]);
});

test('a shadow that is made real counts only the requests that still run', () => {
  const { load, pool, ask, askMany } = setUp();
  const [first, running, ...ended] = askMany(10, load({ max: 1, shadow: true }));
  for (const seat of ended) seat.release();
  const next = ask(load({ max: 1 }));
  expect(pool().state()).toMatchObject({ seatsTaken: 1, waiting: 2 });
  first.release();
  expect(next.result).toBeUndefined();
  running.release();
  expect(next.result).toBe('seated');
});

test('a shadow that is made real finds its number afresh', () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const { load, pool, askMany } = setUp();
  const shadow = load({ shadow: true });
  for (let round = 0; round < 20; round++) {
    const seats = askMany(200, shadow);
    vi.advanceTimersByTime(100);
    for (const seat of seats) seat.release();
  }
  expect(pool().state().seats).toBeGreaterThanOrEqual(200);
  askMany(200, load({}));
  expect(pool().state()).toMatchObject({ seats: 16, seatsTaken: 16, waiting: 184 });
});
