import { describe, expect, test } from 'vitest';
import { createFetch } from '../../src/client.ts';
import { atOnce } from '../support/fleet.js';
import { startGateway } from '../support/gateway.js';
import { startUpstream } from '../support/http.js';

async function setUp(client, settings) {
  const upstream = await startUpstream();
  const { url } = await startGateway({ upstream: upstream.url, limits: { client }, ...settings });
  return { url, upstream };
}

/** `sent` has the path of every attempt, and `refusals` counts the 429s. */
function clientOf(options) {
  const record = { sent: [], refusals: 0 };
  const fetch = createFetch({
    baseDelay: '50ms',
    onRetry: () => client.refusals++,
    fetch(url, init) {
      record.sent.push(Number(new URL(url).pathname.slice(1)));
      return globalThis.fetch(url, init);
    },
    ...options,
  });
  const client = Object.assign(fetch, record);
  return client;
}

const statusesOf = async (count, call) =>
  new Set(await atOnce(count, async (i) => (await call(i)).status));

describe('against a real gateway', () => {
  test.each(['x-ratelimit', 'draft-11'])(
    'a refused crowd queues in order, by %s',
    async (headers) => {
      const { url } = await setUp({ rate: '40/s' }, { headers });
      const fetch = clientOf();
      expect(await statusesOf(100, (i) => fetch(`${url}/${i}`))).toEqual(new Set([200]));
      const retried = [...new Set(fetch.sent.slice(100))];
      expect(fetch.refusals).toBeLessThan(100);
      expect(retried).toEqual(retried.toSorted((a, b) => a - b));
    },
  );

  test.each([{ rate: '20/s' }, { rate: '20/s', algorithm: 'fixed-window' }])(
    'once it has seen the headers of %j, no call is refused',
    async (limit) => {
      const { url } = await setUp(limit, { headers: 'draft-6' });
      const fetch = clientOf();
      await fetch(url);
      expect(await statusesOf(35, () => fetch(url))).toEqual(new Set([200]));
      expect(fetch.refusals).toBe(0);
    },
  );

  test('with rate given, it keeps to that from the first call', async () => {
    const { url, upstream } = await setUp({ rate: '1000/s' }, { headers: 'none' });
    const [fetch, began] = [clientOf({ rate: '50/s', burst: 10 }), performance.now()];
    const calls = statusesOf(40, (i) => fetch(`${url}/${i}`));
    expect(fetch.sent).toHaveLength(10);
    await calls;
    expect(performance.now() - began).toBeGreaterThanOrEqual(600);
    expect(fetch.sent).toEqual([...Array(40).keys()]);
    expect(upstream.requests).toHaveLength(40);
  });

  test('a key keeps one credential from holding up another', async () => {
    const { url } = await setUp({ rate: '1/50s', by: 'header:x-user' });
    const fetch = clientOf({ key: ({ headers }) => headers.get('x-user') });
    const caller = new AbortController();
    const as = (user) => fetch(url, { headers: { 'x-user': user }, signal: caller.signal });
    await as('ann');
    const held = as('ann').catch(() => 'aborted');
    expect((await as('bob')).status).toBe(200);
    caller.abort();
    expect([await held, fetch.sent.length]).toEqual(['aborted', 2]);
  });

  test.each(['x-ratelimit', 'draft-6', 'draft-11'])(
    'a spent endpoint holds up no other, by %s',
    async (headers) => {
      const upstream = await startUpstream();
      const limits = {
        items: { rate: '1000/min', match: { path: '/items' } },
        exports: { rate: '1/50s', match: { path: '/export' } },
      };
      const { url } = await startGateway({ upstream: upstream.url, limits, headers });
      const [fetch, caller] = [clientOf(), new AbortController()];
      await fetch(`${url}/export`);
      const held = fetch(`${url}/export`, { signal: caller.signal }).catch(() => 'aborted');
      for (const path of ['/items', '/unlimited']) {
        expect(await statusesOf(20, () => fetch(url + path))).toEqual(new Set([200]));
      }
      caller.abort();
      expect([await held, fetch.sent.length, fetch.refusals]).toEqual(['aborted', 41, 0]);
    },
  );

  test('a quota that is gone for longer than maxDelay holds no call', async () => {
    const { url } = await setUp({ rate: '1/day' });
    const fetch = clientOf();
    await fetch(url);
    expect(await statusesOf(5, () => fetch(url))).toEqual(new Set([429]));
  });
});
