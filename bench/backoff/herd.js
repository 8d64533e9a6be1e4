import assert from 'node:assert/strict';
import { install } from '@sinonjs/fake-timers';
import { createLimiter } from 'weirgate';
import { createFetch } from 'weirgate/client';
import { refusalAnswer } from '../../dist/http/refusal.js';

export const [CLIENTS, RATE] = [1000, '50/s'];

const OPTIONS = {
  'No backoff': { jitter: 'none', baseDelay: 0 },
  Exponential: { jitter: 'none' },
  'Full jitter': { jitter: 'full' },
  'Equal jitter': { jitter: 'equal' },
  'Decorrelated jitter': { jitter: 'decorrelated' },
};

/** Clients of one call each start together. A message takes 40 to 60 ms of virtual time each way. */
export async function stampede(variant, sendsRetryAfter, random) {
  const clock = install({ toFake: ['setTimeout', 'clearTimeout', 'performance'], loopLimit: 1e7 });
  const limiter = createLimiter({ rate: RATE, clock: () => clock.now });
  const hop = () => new Promise((resolve) => setTimeout(resolve, 40 + 20 * random()));
  let [calls, finishedAt] = [0, 0];
  async function fetch() {
    await hop();
    calls++;
    const decision = limiter.consume('shared');
    await hop();
    if (decision.allowed) return new Response();
    const { status, headers } = refusalAnswer(decision, [], 'id');
    return new Response(null, { status, headers: sendsRetryAfter ? [headers.slice(0, 2)] : [] });
  }
  const clients = Array.from({ length: CLIENTS }, async () => {
    const client = createFetch({ ...OPTIONS[variant], retries: Infinity, random, fetch });
    assert.equal((await client('http://api.test/')).status, 200);
    finishedAt = clock.now;
  });
  await clock.runAllAsync();
  await Promise.all(clients);
  limiter.close();
  clock.uninstall();
  return { calls, seconds: finishedAt / 1000 };
}
