// The real client, limiter and headers, on a virtual clock.
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { createFetch } from '../../src/client.ts';
import { quotaHeaders } from '../../src/http/quota-headers.ts';
import { refusalAnswer } from '../../src/http/refusal.ts';
import { createLimiter, memoryStore } from '../../src/index.ts';
import { START } from '../support/limits.js';
import { seededRandom } from '../support/random.js';
import { limitedProvider } from './limited-provider.js';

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
      : refusalAnswer(decision, quota, 'id');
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

/** Makes calls to these paths at once, and gives when each was answered, in whole seconds. */
async function secondsOf(client, paths) {
  const began = Date.now();
  let left = paths.length;
  const calls = paths.map(async (path) => {
    const { status } = await client(`http://api.test${path}`).finally(() => left--);
    return status === 200 ? Math.floor((Date.now() - began) / 1000) : `${status}`;
  });
  while (left > 0) await vi.advanceTimersByTimeAsync(10);
  return Promise.all(calls);
}

function clientFor(serverFor) {
  const fetch = vi.fn((url) => serverFor(new URL(url).pathname)());
  return [createFetch({ fetch, jitter: 'none' }), fetch];
}

test('each endpoint keeps to its own limit, and new paths to that of their neighbours', async () => {
  const [items, exports] = [{ rate: '1000/min' }, { rate: '1/6s' }].map((l) => serverOf(l, {}));
  const [client, sent] = clientFor((path) => (path.includes('export') ? exports : items));
  await secondsOf(client, ['/v1/export/a']);
  expect(await secondsOf(client, ['/v1/items', '/v1/items/7'])).toEqual([0, 0]);
  await vi.advanceTimersByTimeAsync(7000);
  await secondsOf(client, ['/v1/export/b']);
  const [c, d, item] = await secondsOf(client, ['/v1/export/c', '/v1/export/d', '/v1/items/8']);
  expect([c >= 5, d >= 11, item]).toEqual([true, true, 0]);
  expect(sent).toHaveBeenCalledTimes(7);
});

test('one limit over many paths costs one refusal to find out', async () => {
  const server = serverOf({ rate: '1/s' }, { style: 'draft-11' });
  const [client, sent] = clientFor(() => server);
  await secondsOf(client, ['/first']);
  await secondsOf(
    client,
    Array.from('abcdefghij', (name) => `/${name}`),
  );
  expect(sent).toHaveBeenCalledTimes(1 + 10 + 1);
});

test('a long refusal closes its own endpoint, and only until its time', async () => {
  const [items, exports] = [{ rate: '1000/min' }, { rate: '1/h' }].map((l) => serverOf(l, {}));
  const [client, sent] = clientFor((path) => (path === '/export' ? exports : items));
  expect(await secondsOf(client, ['/export', '/export'])).toEqual([0, '429']);
  await vi.advanceTimersByTimeAsync(3_590_000);
  expect(await secondsOf(client, ['/export', '/items', '/items'])).toEqual(['429', 0, 0]);
  expect((await client('http://api.test/export')).headers.get('retry-after')).toBe('10');
  expect(sent).toHaveBeenCalledTimes(4);
  await vi.advanceTimersByTimeAsync(11_000);
  expect(await secondsOf(client, ['/export'])).toEqual([0]);
});

test.each([
  ['openai', { requests: '60/min', tokens: '1000000/min' }],
  ['openai', { requests: '5000/min', tokens: '30000/min' }],
  ['anthropic', { requests: '60/min', tokens: '1000000/min' }],
  ['anthropic', { requests: '5000/min', tokens: '30000/min' }],
])('eight workers keep to the headers of %s at %j', async (style, rates) => {
  const provider = limitedProvider(style, rates, 500);
  const fetch = async () => {
    const { status, headers } = provider.answer();
    await after(status === 200 ? 300 : 4);
    return new Response(null, { status, headers });
  };
  const [client, began] = [createFetch({ fetch, random: seededRandom(1) }), Date.now()];
  let seconds = 0;
  const workers = Array.from({ length: 8 }, async () => {
    for (let i = 0; i < 25; i++) expect((await client('http://api.test/')).status).toBe(200);
    seconds = (Date.now() - began) / 1000;
  });
  await vi.advanceTimersByTimeAsync(600_000);
  await Promise.all(workers);
  // 60 go at once, and the rest at one a second.
  expect(seconds).toBeLessThan(140 * 1.1);
  expect(provider.refusals).toBeLessThanOrEqual(3);
});

test.each([
  ['20/s', 20, 15],
  ['20/s', 20, 120],
  ['10/min', 10, 400],
])(
  'at %s on a store, no call overtakes a slow first connection',
  async (rate, burst, connectMs) => {
    const vendor = createLimiter({ rate, burst });
    const connected = Date.now() + connectMs;
    const send = async () => {
      await new Promise((resolve) => setTimeout(resolve, Math.max(1, connected - Date.now())));
      return new Response(null, { status: vendor.consume('all').allowed ? 200 : 429 });
    };
    const fetch = createFetch({ rate, burst, store: memoryStore(), fetch: send, retries: 0 });
    const calls = Array.from({ length: 2 * burst }, () => fetch('http://vendor.test/'));
    await vi.advanceTimersByTimeAsync(70_000);
    const refused = (await Promise.all(calls)).filter(({ ok }) => !ok);
    expect(refused).toHaveLength(0);
  },
);

test('a call that waits on a store finds within a minute that its bucket was reset', async () => {
  const store = memoryStore();
  const consume = vi.spyOn(store, 'consume');
  const send = vi.fn(async () => new Response());
  const fetch = createFetch({ rate: '1/h', burst: 2, store, fetch: send });
  for (let i = 0; i < 3; i++) fetch('http://vendor.test/');
  await vi.advanceTimersByTimeAsync(5000);
  expect(send).toHaveBeenCalledTimes(2);
  store.reset(consume.mock.lastCall[0]);
  await vi.advanceTimersByTimeAsync(60_000);
  expect(send).toHaveBeenCalledTimes(3);
});
