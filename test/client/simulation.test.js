// The real client, limiter and headers, on a virtual clock.
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { createFetch } from '../../src/client.ts';
import { refusalAnswer } from '../../src/http/answers.ts';
import { quotaHeaders } from '../../src/http/quota-headers.ts';
import { createLimiter } from '../../src/index.ts';
import { START } from '../support/limits.js';
import { seededRandom } from '../support/random.js';

beforeEach(() => vi.useFakeTimers({ now: START + 321 }));
afterEach(() => vi.useRealTimers());

const after = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function serverOf(limit, { style = 'x-ratelimit', upstreamMs = 0 }) {
  const limiter = createLimiter({ ...limit, clock: Date.now });
  return async () => {
    await after(2);
    const decision = limiter.consume('caller');
    const quota = quotaHeaders(decision, style === 'none' ? [] : [style]);
    const { status, headers } = decision.allowed
      ? { status: 200, headers: quota }
      : refusalAnswer(decision, quota);
    await after(decision.allowed ? 2 + upstreamMs : 2);
    const pairs = headers.flatMap((name, i) => (i % 2 === 0 ? [[name, headers[i + 1]]] : []));
    return new Response(null, { status, headers: [...pairs, ['date', new Date().toUTCString()]] });
  };
}

async function crowd(count, server, options) {
  let [attempts, seconds] = [0, 0];
  const fetch = () => ++attempts && server();
  const client = createFetch({ random: seededRandom(1), fetch, ...options });
  const began = Date.now();
  const calls = Array.from({ length: count }, async () => {
    const { ok } = await client('http://api.test/');
    seconds = (Date.now() - began) / 1000;
    return ok;
  });
  await vi.advanceTimersByTimeAsync(600_000);
  return { succeeded: (await Promise.all(calls)).filter(Boolean).length, seconds, attempts };
}

// The most seconds, and the most refusals after those of the first wave.
test.each([
  [{ rate: '50/s' }, {}, 8, 0],
  [{ rate: '50/s' }, { style: 'draft-11' }, 8, 0],
  [{ rate: '50/s' }, { style: 'none' }, 16, 250],
  [{ rate: '50/s', burst: 10 }, {}, 10, 3],
  [{ rate: '50/s', burst: 10 }, { style: 'draft-11' }, 9, 0],
  [{ rate: '50/s', burst: 1 }, {}, 16, 3],
  [{ rate: '50/s', burst: 1 }, { style: 'draft-12' }, 10, 0],
  [{ rate: '20/s' }, { upstreamMs: 2000 }, 26, 5],
  [{ rate: '100/min', burst: 20 }, {}, 180, 0],
  [{ rate: '50/s', algorithm: 'fixed-window' }, {}, 8, 1],
  [{ rate: '50/s', algorithm: 'sliding-log' }, {}, 12, 3],
  [{ rate: '50/s', algorithm: 'sliding-window' }, {}, 12, 3],
])('300 calls at once against %j and %j', async (limit, server, mostSeconds, mostRefusals) => {
  const { succeeded, seconds, attempts } = await crowd(300, serverOf(limit, server));
  const firstWave = 300 - (limit.burst ?? Number.parseInt(limit.rate, 10));
  expect(succeeded).toBe(300);
  expect(seconds).toBeLessThanOrEqual(mostSeconds);
  expect(attempts - 300 - firstWave).toBeLessThanOrEqual(mostRefusals);
});

test.each([
  [{ rate: '50/s' }, {}, 5],
  [{ rate: '50/s', burst: 1 }, {}, 6],
  [{ rate: '20/s' }, { upstreamMs: 2000 }, 17],
])(
  'with the rate %j given, and %j, none is refused or kept waiting',
  async (limit, server, ideal) => {
    const { seconds, attempts } = await crowd(300, serverOf(limit, server), limit);
    expect(attempts).toBe(300);
    expect(seconds).toBeLessThanOrEqual(ideal + 0.5);
  },
);

test('a server that refuses for ever holds a crowd no longer than one call', async () => {
  const refusing = () =>
    after(4).then(() => new Response(null, { status: 429, headers: { 'retry-after': '1' } }));
  const { seconds, attempts } = await crowd(300, refusing);
  expect(seconds).toBeLessThan(5 + 31 + 2);
  expect(attempts).toBeLessThan(620);
});
