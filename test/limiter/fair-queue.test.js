import { expect, onTestFinished, test, vi } from 'vitest';
import { createLimiter, OverloadedError } from '../../src/index.ts';

function limiterOf(options) {
  const limiter = createLimiter(options);
  onTestFinished(() => limiter.close());
  return limiter;
}

const QUEUE = { algorithm: 'fair-queue', max: 1, maxWait: '1min' };
const settled = () => new Promise((resolve) => setTimeout(resolve, 5));

test('run takes turns among keys, by priority, and frees the seat however the work ends', async () => {
  const limiter = limiterOf(QUEUE);
  const first = await limiter.wait('flooder');
  const order = [];
  const job = (key, priority) =>
    limiter.run(
      key,
      () => {
        order.push(key);
        if (key === 'failing') throw new Error('it failed');
        return key;
      },
      { priority },
    );
  const jobs = [job('flooder'), job('failing'), job('urgent', 'high')];
  await settled();
  limiter.release(first);
  expect(await Promise.allSettled(jobs)).toMatchObject([
    { value: 'flooder' },
    { reason: { message: 'it failed' } },
    { value: 'urgent' },
  ]);
  expect(order).toEqual(['urgent', 'failing', 'flooder']);
});

test('a call that is turned away, aborted or closed out is charged to no other limit', async () => {
  vi.useFakeTimers({ toFake: ['performance', 'setInterval', 'clearInterval'] });
  onTestFinished(() => vi.useRealTimers());
  const limiter = limiterOf({
    limits: { quota: { rate: '9/day' }, seats: { ...QUEUE, maxWait: '50ms' } },
  });
  const keys = { quota: 'a', seats: 'a' };
  const first = await limiter.wait(keys);
  const turnedAway = limiter.wait(keys).catch((error) => error);
  await vi.advanceTimersByTimeAsync(1000);
  const error = await turnedAway;
  expect(error).toBeInstanceOf(OverloadedError);
  expect(error).toMatchObject({
    code: 'OVERLOADED',
    cause: { reason: 'overloaded', limitedBy: 'seats', remaining: 8 },
  });
  const stop = new AbortController();
  const aborted = limiter.wait(keys, { signal: stop.signal });
  setImmediate(() => stop.abort(new Error('enough')));
  await expect(aborted).rejects.toThrow('enough');
  limiter.release(first);
  expect((await limiter.wait(keys)).remaining).toBe(7);
  const last = limiter.wait(keys);
  setImmediate(() => limiter.close());
  await expect(last).rejects.toThrow('closed');
});

test('a plan gives a weight or lifts the queue', async () => {
  const limiter = limiterOf({
    ...QUEUE,
    maxWait: '0ms',
    plans: { pro: { weight: 4 }, staff: 'unlimited' },
  });
  await limiter.wait('a', { plan: 'pro' });
  expect((await limiter.wait('b', { plan: 'staff' })).allowed).toBe(true);
  await expect(limiter.wait('c')).rejects.toThrow(OverloadedError);
});

test('run serves a limit with no fair queue too', async () => {
  const limiter = limiterOf({ algorithm: 'concurrency', max: 1 });
  const inFlight = () => limiter.peek('a').allowed;
  expect([await limiter.run('a', inFlight), inFlight()]).toEqual([false, true]);
});

test('what cannot wait, or cannot be ranked, throws', async () => {
  const limiter = limiterOf(QUEUE);
  expect(() => limiter.consume('a')).toThrow(/use wait or run/);
  expect(() => limiter.peek('a')).toThrow(/use wait or run/);
  expect(() => limiter.block('a', '1h')).toThrow(/cannot block/);
  await expect(limiter.wait('a', { priority: 'urgent' })).rejects.toThrow(/high, normal, low/);
});

test.each([
  ['a 504', { status: 504 }],
  ['AbortSignal.timeout', new DOMException('too slow', 'TimeoutError')],
  ['a socket that timed out', { code: 'ETIMEDOUT' }],
  ["fetch's own timeout", new TypeError('failed', { cause: { code: 'UND_ERR_HEADERS_TIMEOUT' } })],
])('run takes %s for overload', async (_, error) => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const limiter = limiterOf({ algorithm: 'fair-queue', maxWait: '1min' });
  let [running, peak] = [0, 0];
  async function work() {
    peak = Math.max(peak, ++running);
    const isOverloaded = running > 16;
    await new Promise((resolve) => setTimeout(resolve, 50));
    running--;
    if (isOverloaded) throw error;
  }
  const calls = Promise.allSettled(Array.from({ length: 1000 }, () => limiter.run('a', work)));
  await vi.advanceTimersByTimeAsync(60_000);
  await calls;
  expect(peak).toBeLessThanOrEqual(64);
});
