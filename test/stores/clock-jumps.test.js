import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { UsageCounter } from '../../src/customers/usage/counter.ts';
import { createLimiter, memoryStore } from '../../src/index.ts';
import { limitOf } from '../support/limits.js';
import { newStateFolder, openDisk } from './disk/support.js';

const [HOUR, DAY] = [3_600_000, 86_400_000];
const START = Date.parse('2027-01-10T12:00:00Z');
const LIMITS = [
  { rate: '100/month', algorithm: 'fixed-window' },
  { rate: '100/30d', algorithm: 'token-bucket' },
  { rate: '100/30d', algorithm: 'sliding-window' },
  { rate: '100/30d', algorithm: 'sliding-log' },
];

/** The machine's two clocks. Setting the date leaves the monotonic one alone. */
const machine = { uptimeMs: 0, errorMs: 0 };
const trueNow = () => START + machine.uptimeMs;
const pass = (ms) => {
  machine.uptimeMs += ms;
};
function setClockOffBy(errorMs) {
  machine.errorMs = errorMs;
  pass(1000);
}

const realDateNow = Date.now;
beforeEach(() => {
  Object.assign(machine, { uptimeMs: 1000, errorMs: 0 });
  vi.spyOn(performance, 'now').mockImplementation(() => machine.uptimeMs);
  // A bound function passes for a native one, and so is not taken for fake timers.
  Date.now = (() => trueNow() + machine.errorMs).bind(null);
});
afterEach(() => {
  Date.now = realDateNow;
  vi.restoreAllMocks();
});

describe.each(LIMITS)('a $algorithm', (options) => {
  const limit = limitOf(options);

  test.each([40, -40])('keeps all usage when the clock is %i days off for 5 s', (days) => {
    const store = memoryStore();
    const limiter = createLimiter({ ...options, store });
    for (const key of ['idle', 'busy']) limiter.consume(key, { cost: 60 });
    setClockOffBy(days * DAY);
    expect(limiter.consume('busy', { cost: 10 }).at).toBe(Date.now());
    // New keys make the store sweep.
    for (let i = 0; i < 20; i++) limiter.consume(`new${i}`, { cost: 5 });
    pass(5000);
    setClockOffBy(0);
    expect(limiter.peek('idle').at).toBe(trueNow());
    const left = (key) => limiter.peek(key, { cost: 0 }).remaining;
    expect({ idle: left('idle'), busy: left('busy'), new: left('new0') }).toEqual({
      idle: 40,
      busy: 30,
      new: 95,
    });
    pass(61 * DAY);
    expect(['idle', 'busy', 'new0'].map(left)).toEqual([100, 100, 100]);
  });

  test.each([40, -40])('keeps evicted usage when the clock is %i days off', (days) => {
    const limiter = createLimiter({ ...options, store: memoryStore({ maxKeys: 1 }) });
    for (const key of ['evicted', 'kept']) limiter.consume(key, { cost: 60 });
    setClockOffBy(days * DAY);
    for (const key of ['a', 'b', 'c']) limiter.consume(key);
    setClockOffBy(0);
    expect(limiter.peek('evicted', { cost: 0 }).remaining).toBe(40);
  });

  test.each([
    ['while it runs', 40, false],
    ['while it runs', -40, false],
    ['at the start', 40, true],
    ['at the start', -40, true],
  ])('on disk outlives a clock that is wrong %s, by %i days', async (_, days, restarts) => {
    const folder = newStateFolder();
    let store = await openDisk(folder, [limit]);
    const restart = async () => {
      await store.close();
      store = await openDisk(folder, [limit]);
    };
    for (const key of ['idle', 'busy']) store.spend(limit, key, 60);
    if (restarts) await store.close();
    setClockOffBy(days * DAY);
    if (restarts) await restart();
    for (const key of ['busy', 'new']) store.spend(limit, key, 10);
    store.opened.saver.rewriteAll();
    await store.save();
    setClockOffBy(0);
    await restart();
    expect(store.spend(limit, 'other').at).toBe(trueNow());
    expect(['idle', 'busy', 'new'].map((key) => store.left(limit, key))).toEqual([40, 30, 90]);
  });

  test.each([
    ['corrected too far at first', [40 * DAY, -HOUR, 0], 'busy'],
    ['set ahead twice', [40 * DAY, 70 * DAY, 0], 'idle'],
  ])('keeps usage when the clock is %s', (_, errors, key) => {
    const limiter = createLimiter({ ...options, store: memoryStore() });
    limiter.consume(key, { cost: 60 });
    for (const errorMs of errors) {
      setClockOffBy(errorMs);
      for (const each of ['busy', `new${errorMs}`, `newer${errorMs}`]) limiter.consume(each);
    }
    expect(limiter.peek(key, { cost: 0 }).remaining).toBe(key === 'busy' ? 37 : 40);
  });

  test('on disk outlives restarts while the clock is ahead', async () => {
    const folder = newStateFolder();
    let store = await openDisk(folder, [limit]);
    store.spend(limit, 'idle', 60);
    setClockOffBy(70 * DAY);
    for (const key of ['a', 'b', 'c']) {
      store.spend(limit, key);
      store.opened.saver.rewriteAll();
      await store.close();
      store = await openDisk(folder, [limit]);
    }
    setClockOffBy(0);
    expect(['idle', 'a'].map((key) => store.left(limit, key))).toEqual([40, 99]);
  });

  test.each([
    [70, 'running'],
    [70, 'down'],
    [-70, 'running'],
    [-70, 'down'],
  ])('outlives restarts of a clock %i days off, put right while it is %s', async (days, when) => {
    const folder = newStateFolder();
    let store = await openDisk(folder, [limit]);
    const restart = async (meanwhile) => {
      await store.close();
      meanwhile?.();
      store = await openDisk(folder, [limit]);
    };
    const keys = ['rewritten', 'busy', 'reset'];
    for (const key of keys) store.spend(limit, key, 60);
    setClockOffBy(days * DAY);
    store.spend(limit, 'rewritten', 10);
    await restart(() => pass(2 * HOUR));
    store.opened.saver.rewriteAll();
    await store.save();
    for (const key of ['busy', 'reset']) store.spend(limit, key, 10);
    await store.save();
    store.reset([{ limit, key: 'reset' }]);
    store.spend(limit, 'reset', 5);
    await restart();
    if (when === 'down') await restart(() => setClockOffBy(0));
    else setClockOffBy(0);
    const left = () => keys.map((key) => store.left(limit, key));
    expect(left()).toEqual([30, 30, 95]);
    await restart();
    expect(left()).toEqual([30, 30, 95]);
  });

  test('follows a clock that was put back while the gateway was down', async () => {
    const folder = newStateFolder();
    setClockOffBy(40 * DAY);
    const ahead = await openDisk(folder, [limit]);
    ahead.spend(limit, 'key', 60);
    await ahead.close();
    setClockOffBy(0);
    await (await openDisk(folder, [limit])).close();
    const store = await openDisk(folder, [limit]);
    const { at, remaining, resetMs } = store.spend(limit, 'key');
    expect({ at, remaining }).toEqual({ at: trueNow(), remaining: 39 });
    expect(resetMs).toBeLessThanOrEqual((options.algorithm === 'sliding-window' ? 60 : 30) * DAY);
  });
});

test('a machine that has slept gets its tokens back', () => {
  const limiter = createLimiter({ rate: '1/h' });
  limiter.consume('key');
  setClockOffBy(2 * HOUR);
  expect(limiter.consume('key').allowed).toBe(true);
});

test('a ban outlives a clock that was ahead, and one from that time is no longer for it', () => {
  const limiter = createLimiter({ rate: '1/s', ban: '1h' });
  const earnBan = (key) => [limiter.consume(key), limiter.consume(key)];
  earnBan('before');
  setClockOffBy(40 * DAY);
  for (let i = 0; i < 5; i++) earnBan(`during${i}`);
  setClockOffBy(0);
  const areAllowed = () => ['before', 'during0'].map((key) => limiter.consume(key).allowed);
  expect(areAllowed()).toEqual([false, false]);
  pass(HOUR);
  expect([...areAllowed(), limiter.consume('during1').allowed]).toEqual([true, true, true]);
});

test('records lapse, and usage is billed, by the corrected date', () => {
  const map = memoryStore().replicatedMap('customers');
  const counter = new UsageCounter(() => map.now);
  map.put('key', 'valid for a week', trueNow() + 7 * DAY);
  setClockOffBy(40 * DAY);
  const rowWhileAhead = counter.rowOf({ consumer: 'alice' });
  map.sweep(10);
  expect(map.get('key')).toBeUndefined();
  setClockOffBy(0);
  expect(map.get('key')).toBe('valid for a week');
  expect(counter.isCurrent(rowWhileAhead)).toBe(false);
  expect(counter.rowOf({ consumer: 'alice' }).page.hour).toBe(START);
});
