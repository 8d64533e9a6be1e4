import assert from 'node:assert/strict';
import { createLimiter } from '../../dist/limiter/create-limiter.js';
import { FleetStore } from '../../dist/stores/fleet/fleet-store.js';
import { RedisBackend } from '../../dist/stores/redis/redis-backend.js';

const ENTRIES = 100_000;

/** How long single calls hold Redis, in ms by its own slow log, on a log of 100,000 entries. */
export async function longLogCalls({ url, admin }) {
  // The script is told the time, so that each entry has its own and an hour can pass at once.
  let now = (Date.now() + 86_400_000) * 1000;
  const clock = { now: () => now, scriptTime: () => now, saw() {} };
  const options = { url, timeout: '5s' };
  const store = new FleetStore(options, (listener) => new RedisBackend(options, listener, clock));
  const limiter = createLimiter({
    name: 'log',
    rate: '1100000/h',
    algorithm: 'sliding-log',
    store,
  });
  const first = now / 1000;
  for (let i = 0; i < ENTRIES; i++, now += 1000) assert.ok((await limiter.consume('k')).allowed);

  await admin.config('SET', 'slowlog-log-slower-than', 0);
  const calls = {
    'One more entry': () => limiter.consume('k'),
    'A refused cost of 1,050,000': () => limiter.consume('k', { cost: 1_050_000 }),
    'An admitted cost of 900,000': () => limiter.consume('k', { cost: 900_000 }),
    'A refund of the oldest entry': () => limiter.adjust('k', -1, { at: first }),
    '64 such refunds at once': () =>
      Promise.all(Array.from({ length: 64 }, (_, i) => limiter.adjust('k', -1, { at: first + i }))),
    'A refund of 50,000 entries': () => limiter.adjust('k', -50_000, { at: first + 75_000 }),
    'All but the last entry expire': () => {
      now += 3_599_999_500;
      return limiter.consume('k');
    },
  };
  const results = {};
  for (const [name, call] of Object.entries(calls)) {
    await admin.slowlog('RESET');
    await call();
    const entries = await admin.slowlog('GET', 128);
    results[name] = Math.max(...entries.map(([, , microseconds]) => microseconds)) / 1000;
  }
  await admin.config('SET', 'slowlog-log-slower-than', 10_000);
  await limiter.close();
  return results;
}
