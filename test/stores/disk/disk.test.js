import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { Changes } from '../../../dist/stores/disk/changes.js';
import { MemoryStore } from '../../../src/stores/memory/memory-store.ts';
import { limitOf, virtualTime } from '../../support/limits.js';
import { seededDraws } from '../../support/random.js';
import { databaseIn, newStateFolder, openDisk, withRecords } from './support.js';

const HOUR = 3_600_000;
const monthly = limitOf({ rate: '100/30d' });

/** A folder, with the means to stop its store and start another. */
function setUp(options) {
  const time = virtualTime();
  const folder = newStateFolder();
  let store;
  async function restart(...limits) {
    await store?.close();
    store = await openDisk(folder, limits, { time, ...options });
    return store;
  }
  return { time, folder, restart };
}

const pagesIn = (folder) =>
  withRecords(folder, (records) =>
    [...records.all()].filter(([key]) => key.startsWith('usage/')).map(([key]) => records.get(key)),
  );
const bytesOf = (pages) => pages.reduce((sum, { bytes }) => sum + bytes, 0);

describe('through restarts, it answers as a memory store that never stopped', () => {
  const KEYS = ['a', '', 'é\u{1F600}', '\ud800', '\udc00', '"\\\0', 'k'.repeat(900), '__proto__'];
  const variants = (more) => ['20/h', '7/h', '90/h'].map((rate) => ({ rate, ...more }));

  test.each([
    ['a token bucket', [...variants(), { rate: '2.5/day', burst: 40 }, { rate: '5/s' }]],
    ['a bucket that starts empty', variants({ start: 'empty' })],
    [
      'a leaky bucket',
      ['5/h', '2/h'].map((rate) => ({ rate, algorithm: 'leaky-bucket', queue: 9 })),
    ],
    ['a fixed window', variants({ algorithm: 'fixed-window' })],
    [
      'a calendar window',
      ['200/day', '50/day'].map((rate) => ({
        rate,
        algorithm: 'fixed-window',
        timezone: 'America/St_Johns',
      })),
    ],
    ['a sliding window', variants({ algorithm: 'sliding-window' })],
    ['a sliding log', variants({ algorithm: 'sliding-log' })],
  ])('for %s', async (name, options) => {
    const limits = options.map((each) => limitOf(each, 'a:name@|%'));
    const { time, restart } = setUp();
    const memory = new MemoryStore();
    memory.useClock(() => time.now * 1000);
    const draw = seededDraws(name.length);
    for (let life = 0; life < 6; life++) {
      // Half of the time, the numbers that some keys were counted in come only from the disk.
      const disk = await restart(...(life % 2 ? limits.slice(0, 1) : limits));
      for (let step = 0; step < 500; step++) {
        time.now += draw(3) * draw(draw(100) === 0 ? HOUR : 5000);
        const limit = limits[life % 2 ? 0 : draw(limits.length)];
        const charges = [{ limit, key: KEYS[draw(KEYS.length)], cost: draw(4) }];
        const [action, amount, age] = [draw(40), draw(50) - 30, draw(HOUR / 4)];
        const [kept, expected] = [disk, memory].map((store) => {
          if (action === 0) store.reset(charges);
          else if (action < 6)
            store.adjust([{ ...charges[0], cost: amount }], (time.now - age) * 1000);
          return { ...(action < 12 ? store.peek(charges) : store.consume(charges)) };
        });
        expect(kept, `life ${life}, step ${step}`).toEqual(expected);
        if (draw(25) === 0) await disk.save();
      }
    }
  });
});

test('keys that change while they are written and rewritten all come back right', async () => {
  const limits = [limitOf({ rate: '1000000/day', algorithm: 'sliding-log' }), monthly];
  const { time, restart } = setUp();
  const disk = await restart(...limits);
  const draw = seededDraws(1);
  const accounts = Array.from({ length: 20_000 }, (_, n) => ({
    limit: limits[n < 3 ? 0 : 1],
    key: `key${n}`,
  }));
  for (let turn = 0; turn < 600; turn++) {
    for (let i = 0; i < 500; i++) {
      time.now++;
      const account = accounts[draw(draw(3) ? accounts.length : 3)];
      const action = draw(20_000);
      if (action === 0) disk.reset([account]);
      else if (action > 2000) disk.consume([{ ...account, cost: 1 + draw(3) }]);
      else disk.adjust([{ ...account, cost: -draw(9) }], (time.now - draw(100_000)) * 1000);
    }
    disk.save();
    await nextTurn();
  }
  // A log shows the times of its entries only as they leave it.
  const balances = (store) => {
    const before = time.now;
    const all = accounts.map(({ limit, key }) => store.left(limit, key));
    for (time.now += 24 * HOUR - 300_000; time.now < before + 24 * HOUR; time.now += 100)
      all.push(...accounts.slice(0, 3).map(({ limit, key }) => store.left(limit, key)));
    time.now = before;
    return all;
  };
  const restarted = await restart(...limits);
  expect(balances(restarted)).toEqual(balances(disk));
});

test('a long log is added to, and not written again', async () => {
  const limit = limitOf({ rate: '200000/day', algorithm: 'sliding-log' });
  const { time, folder, restart } = setUp();
  let store = await restart(limit);
  for (let i = 0; i < 100_000; i++, time.now++) store.spend(limit, 'busy');
  for (let i = 0; i < 10; i++) await store.save();
  await store.close();
  const before = await pagesIn(folder);
  expect(Math.max(...before.map(({ bytes }) => bytes))).toBeLessThan(25_000);

  store = await restart(limit);
  store.spend(limit, 'busy', 5);
  store.adjust([{ limit, key: 'busy', cost: -2 }], (time.now - 90_000) * 1000);
  await store.close();
  expect(bytesOf(await pagesIn(folder)) - bytesOf(before)).toBeLessThan(500);
  expect((await restart(limit)).left(limit, 'busy')).toBe(99_997);
});

describe('the folder', () => {
  test('is made only for a limit that takes over a minute to recover, and is private', async () => {
    const { folder, restart } = setUp();
    const quick = [{ rate: '100/min' }, { algorithm: 'concurrency', max: 1 }, { rate: '0/day' }];
    await restart(...quick.map((options) => limitOf(options)));
    expect(existsSync(folder)).toBe(false);

    await restart(limitOf({ rate: '100/min', burst: 101 }));
    const modes = ['.', ...readdirSync(folder)].map((name) => statSync(join(folder, name)).mode);
    expect(modes.map((mode) => mode & 0o077)).toEqual([0, 0, 0, 0, 0]);
  });

  test('holds nothing of a quick limit beside a slow one', async () => {
    const quick = limitOf({ rate: '100/min' }, 'quick');
    const { folder, restart } = setUp();
    const store = await restart(monthly, quick);
    store.spend(quick, 'k');
    await store.close();
    expect(await pagesIn(folder)).toEqual([]);
  });

  test('stops growing while keys come, are evicted and expire, and shrinks afterwards', async () => {
    const limit = limitOf({ rate: '10/h' });
    const { time, folder, restart } = setUp({ maxKeys: 5000 });
    const store = await restart(limit);
    const size = () => statSync(databaseIn(folder)).size;
    for (let round = 0; round < 100; round++, time.now += round % 50 ? 1000 : HOUR) {
      for (let n = 0; n < 2000; n++) store.spend(limit, `${round}-${n}`);
      await store.save();
    }
    // All that was written comes to over 10 MB.
    expect(size()).toBeLessThan(3_000_000);

    time.now += HOUR;
    await restart(limit);
    await restart(limit);
    expect(size()).toBeLessThan(100_000);
  });
});

test.each(['token-bucket', 'fixed-window', 'sliding-window', 'sliding-log'])(
  'evicted keys of a %s stay spent over restarts, unless they were reset',
  async (algorithm) => {
    const limit = limitOf({ rate: '100/30d', algorithm });
    const { restart } = setUp({ maxKeys: 2 });
    const keys = Array.from({ length: 20 }, (_, i) => `key${i}`);
    let store = await restart(limit);
    for (const key of keys) store.spend(limit, key, 60);
    store.reset([{ limit, key: 'key5' }]);
    for (const rewrites of [false, true, false]) {
      if (rewrites) store.opened.saver.rewriteAll();
      store = await restart(limit);
      expect(keys.map((key) => store.left(limit, key))).toEqual(
        keys.map((key) => (key === 'key5' ? 100 : 40)),
      );
      expect(store.left(limit, 'new')).toBe(100);
    }
  },
);

describe('a policy that changes', () => {
  const other = limitOf({ rate: '1/day' }, 'other');
  const quick = limitOf({ rate: '100/min' });

  test('while the process is down keeps what was used', async () => {
    const { restart } = setUp();
    (await restart(monthly)).spend(monthly, 'k', 80);
    const [lower, higher] = ['50/30d', '500/30d'].map((rate) => limitOf({ rate }));
    expect((await restart(lower)).spend(lower, 'k').allowed).toBe(false);
    expect((await restart(higher)).left(higher, 'k')).toBe(420);
  });

  test('keeps the usage of a removed limit through a rewrite, for when it comes back', async () => {
    const { restart } = setUp();
    (await restart(monthly)).spend(monthly, 'k', 80);
    const store = await restart(other);
    for (let n = 0; n < 20_000; n++) store.spend(other, `${n}`);
    for (let i = 0; i < 5; i++) await store.save();
    expect((await restart(monthly)).left(monthly, 'k')).toBe(20);
  });

  test('forgets what a key used once it has recovered under a quick limit', async () => {
    const { time, restart } = setUp();
    (await restart(monthly)).spend(monthly, 'k', 80);
    expect((await restart(quick, other)).spend(quick, 'k').remaining).toBe(19);
    time.now += 60_000;
    expect((await restart(monthly)).left(monthly, 'k')).toBe(100);
  });

  test('to its first slow limit joins what is in memory to what is on disk', async () => {
    const { restart } = setUp();
    let store = await restart(monthly);
    for (const key of ['on disk', 'both']) store.spend(monthly, key, 80);
    store = await restart(quick);
    for (const key of ['in memory', 'both']) store.spend(quick, key, 30);
    store.declare([monthly]);
    await store.ready();
    store.withdraw();

    const balances = () => ['on disk', 'both', 'in memory'].map((key) => store.left(monthly, key));
    expect(balances()).toEqual([20, 70, 70]);
    store = await restart(monthly);
    expect(balances()).toEqual([20, 70, 70]);
  });
});

test('a clock that is behind gives nothing back, and Retry-After still comes true', async () => {
  const limit = limitOf({ rate: '10/s', burst: 1000 });
  const { time, restart } = setUp();
  (await restart(limit)).adjust([{ limit, key: 'k', cost: 1000 }]);
  await (await restart(limit)).close();
  time.now -= 24 * HOUR;

  const store = await restart(limit);
  expect(store.told).toEqual([{ keys: 1, clockBehindMs: 24 * HOUR }]);
  expect(store.spend(limit, 'k', 900).allowed).toBe(false);
  time.now += 80_000;
  expect(store.left(limit, 'k')).toBe(800);
});

test('the list of changed keys is bounded, and says when it is partial', () => {
  const changes = new Changes();
  for (let n = 0; n < 1_000_010; n++) changes.replaced(`${n}`);
  expect([changes.isPartial, [...changes.take()].length]).toEqual([true, 10]);
});
