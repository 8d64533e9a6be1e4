import { once } from 'node:events';
import { Agent } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { startGateway } from '../../support/gateway.js';
import { call, open, rawSocket, startUpstream, statusesOf } from '../../support/http.js';
import { repeat } from '../../support/limits.js';
import { serve } from '../../support/processes.js';

async function setUp(limits, settings, handler) {
  const upstream = await startUpstream(handler);
  const gateway = await startGateway({ upstream: upstream.url, limits, ...settings });
  return { upstream, gateway, url: gateway.url };
}

const from = (address) => ({ headers: { 'x-forwarded-for': address } });

test('flags alone admit the burst, and then give a 429 that tells the truth', async () => {
  const upstream = await startUpstream();
  const { url } = await serve([
    '--upstream',
    upstream.url,
    '--rate',
    '1/h',
    '--burst',
    '2',
    '--listen',
    '127.0.0.1:0',
  ]);
  const before = Date.now() / 1000;
  const [first, , refusal] = await repeat(3, () => call(url));
  expect(first).toMatchObject({
    status: 200,
    text: 'ok',
    headers: { 'x-ratelimit-limit': '2', 'x-ratelimit-remaining': '1' },
  });
  expect(first.headers['x-ratelimit-reset'] - before).toBeGreaterThan(3599);
  expect(first.headers['x-ratelimit-reset'] - Date.now() / 1000).toBeLessThan(3602);
  expect(refusal).toMatchObject({
    status: 429,
    headers: { 'content-type': 'application/json', 'x-ratelimit-remaining': '0' },
  });
  const retryAfter = Number(refusal.headers['retry-after']);
  expect(retryAfter).toBeGreaterThan(3500);
  expect(refusal.json()).toEqual({
    error: {
      code: 'RATE_LIMIT_EXCEEDED',
      message: expect.any(String),
      retryAfter,
      limit: 'client',
      requestId: refusal.headers['x-request-id'],
    },
  });
  expect(upstream.requests).toHaveLength(2);
});

test('a racing crowd gets exactly the limit', async () => {
  const { url, upstream } = await setUp({ all: { rate: '1/h', burst: 100, by: 'global' } });
  const agent = new Agent({ keepAlive: true, maxSockets: 50 });
  const answers = await Promise.all(Array.from({ length: 400 }, () => call(url, '/', { agent })));
  expect(answers.filter(({ status }) => status === 200)).toHaveLength(100);
  expect(upstream.requests).toHaveLength(100);
});

test('every matching limit applies, and a refusal is charged to none', async () => {
  const { url } = await setUp(
    {
      login: { rate: '1/h', by: ['ip', 'endpoint'], match: { method: 'post', path: '/login' } },
      tenant: { rate: '3/h', by: 'header:X-Tenant' },
      all: { rate: '5/h', by: 'global' },
    },
    { exempt: [{ path: '/healthz' }] },
  );
  const as = (tenant, path = '/', method = 'GET') => ({
    path,
    method,
    headers: { 'x-tenant': tenant },
  });
  const logins = ['/login', '/LOGIN', '/login/'].map((path) => as('a', path, 'POST'));
  expect(await statusesOf(url, ...logins)).toEqual([200, 429, 429]);
  expect(await statusesOf(url, as('a'), as('a'), as('a'))).toEqual([200, 200, 429]);
  expect(await statusesOf(url, as('b'), '/', as('c'))).toEqual([200, 200, 429]);
  const health = await call(url, '/healthz');
  expect([health.status, health.headers['x-ratelimit-limit']]).toEqual([200, undefined]);
});

test('a request that can never fit gets a 403 and no retry time', async () => {
  const { url } = await setUp({ blocked: { rate: '0/s' } });
  const answer = await call(url);
  expect([answer.status, answer.json().error.code]).toEqual([403, 'COST_EXCEEDS_LIMIT']);
  expect(answer.headers['retry-after']).toBeUndefined();
});

test('a shadow limit shows in the log alone', async () => {
  const { url, gateway } = await setUp({ trial: { rate: '1/h', shadow: true } });
  const [, second] = await repeat(2, () => call(url));
  expect([second.status, second.headers['x-ratelimit-limit']]).toEqual([200, undefined]);
  await expect.poll(() => gateway.logs(/would have refused/)).toMatchObject([{ limit: 'trial' }]);
});

describe('the client address', () => {
  const oneEach = { client: { rate: '1/h' } };

  test.each([
    ['an invented hop', ['192.0.2.1, 203.0.113.9', '192.0.2.2, 203.0.113.9'], [200, 429]],
    ['a port', ['203.0.113.9:5001', '203.0.113.9:5002'], [200, 429]],
    ['IPv4 within IPv6', ['::ffff:192.0.2.1', '::ffff:198.51.100.1', '192.0.2.1'], [200, 200, 429]],
    ['IPv6 rotation', ['2001:db8:0:1::1', '2001:db8:0:1::2', '2001:db8:0:2::1'], [200, 429, 200]],
    ['a second header', [['192.0.2.1', '203.0.113.9'], '203.0.113.9'], [200, 429]],
  ])('behind a trusted proxy sees through %s', async (_, chains, statuses) => {
    const { url, gateway } = await setUp(oneEach, { trustedProxies: ['127.0.0.1'] });
    expect(await statusesOf(url, ...chains.map(from))).toEqual(statuses);
    expect(gateway.logs(/trustedProxies/)).toEqual([]);
  });

  test('is the peer when that is not trusted, and the log says so once', async () => {
    const { url, gateway } = await setUp(oneEach);
    const elsewhere = { ...from('192.0.2.1'), localAddress: '127.0.0.2' };
    expect(await statusesOf(url, from('192.0.2.1'), from('192.0.2.2'), elsewhere)).toEqual([
      200, 429, 200,
    ]);
    await gateway.stop();
    expect(gateway.logs(/trustedProxies/)).toMatchObject([{ peer: '127.0.0.1' }]);
  });
});

test('a flood leaves a few lines in the log that count it, and no secret', async () => {
  const { url, gateway } = await setUp({ key: { rate: '1/h', by: 'header:x-api-key' } });
  const options = { agent: new Agent({ keepAlive: true }), headers: { 'x-api-key': 'hunter2' } };
  await repeat(501, () => call(url, '/', options));
  await gateway.stop();
  const counts = gateway.logs(/refused/).map(({ count }) => count);
  expect(counts.reduce((sum, count) => sum + count)).toBe(500);
  expect(counts.length).toBeLessThan(8);
  expect(gateway.lines.join()).not.toContain('hunter2');
});

describe("the upstream's own quota headers", () => {
  const theirs = (request, response) =>
    response.writeHead(200, JSON.parse(request.headers['x-quota'])).end();
  const quotaOf = async (url, sent) => {
    const { headers } = await call(url, '/', { headers: { 'x-quota': JSON.stringify(sent) } });
    return Object.fromEntries(
      Object.entries(headers).filter(([name]) => /ratelimit(?!-reset)/.test(name)),
    );
  };
  const set = (limit, remaining) => ({
    'x-ratelimit-limit': limit,
    'x-ratelimit-remaining': remaining,
  });

  test('and ours become one set: the tighter', async () => {
    const { url } = await setUp({ client: { rate: '10/h' } }, {}, theirs);
    expect(await quotaOf(url, set('500', '400'))).toEqual(set('10', '9'));
    expect(await quotaOf(url, set('500', '2'))).toEqual(set('500', '2'));
    expect(await quotaOf(url, set('500', 'lots'))).toEqual(set('10', '7'));
    expect(await quotaOf(url, { RateLimit: '"a";r=90, "b";r=1' })).toEqual({
      ratelimit: '"a";r=90, "b";r=1',
    });
  });

  test('pass untouched with headers: none', async () => {
    const { url } = await setUp({ client: { rate: '10/h' } }, { headers: 'none' }, theirs);
    expect(await quotaOf(url, set('500', '400'))).toEqual(set('500', '400'));
    expect(await quotaOf(url, {})).toEqual({});
  });
});

describe('a queue', () => {
  test('spaces requests out', async () => {
    const arrivals = [];
    const { url } = await setUp(
      { smooth: { rate: '5/s', algorithm: 'leaky-bucket' } },
      {},
      (request, response) => {
        arrivals.push(performance.now());
        request.pipe(response);
      },
    );
    const start = performance.now();
    const body = 'x'.repeat(300_000);
    const answers = await Promise.all(
      [1, 2, 3, 4].map(() => call(url, '/', { method: 'POST', body })),
    );
    expect(answers.map(({ text }) => text === body)).toEqual([true, true, true, true]);
    for (const [i, arrival] of arrivals.entries())
      expect(arrival - start).toBeGreaterThan(i * 200 - 5);
  });

  test.each([0, 10, 100_000])(
    'never forwards one who hangs up, with a body of %i bytes',
    async (size) => {
      const { url, upstream } = await setUp({ slow: { rate: '1/s', burst: 1, queue: 5 } });
      await call(url, '/first');
      const leaver = rawSocket(url);
      leaver.write(
        `POST /leaver HTTP/1.1\r\nhost: a\r\ncontent-length: ${size}\r\n\r\n${'x'.repeat(size)}`,
        () => leaver.destroy(),
      );
      await leaver.ended;
      await call(url, '/last');
      expect(upstream.requests.map(({ url }) => url)).toEqual(['/first', '/last']);
    },
  );

  test('never forwards a WebSocket handshake whose caller sent a byte and left', async () => {
    const { url, upstream } = await setUp({ slow: { rate: '1/s', burst: 1, queue: 5 } });
    await call(url, '/first');
    const leaver = rawSocket(url);
    leaver.write(
      'GET /leaver HTTP/1.1\r\nhost: a\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\nx',
      () => leaver.destroy(),
    );
    await leaver.ended;
    await call(url, '/last');
    expect(upstream.requests.map(({ url }) => url)).toEqual(['/first', '/last']);
  });

  test('past maxWaiting refuses at once and charges nothing, and a hang-up frees a place', async () => {
    const { url, upstream } = await setUp(
      {
        month: { rate: '1/30d', queue: 50, match: { path: '/queued' } },
        all: { rate: '1/h', burst: 100 },
      },
      { maxWaiting: 1 },
    );
    const remaining = async () =>
      Number((await call(url, '/other')).headers['x-ratelimit-remaining']);
    await call(url, '/queued');
    const waiters = [open(url, '/queued').end(), open(url, '/queued').end()];
    const [refusal] = await Promise.race(waiters.map((waiter) => once(waiter, 'response')));
    expect([refusal.statusCode, refusal.headers['retry-after']]).toEqual([503, '1']);
    expect(await remaining()).toBe(97);

    for (const waiter of waiters) waiter.destroy();
    await remaining();
    const next = once(open(url, '/queued').end(), 'response').catch(() => {});
    expect(await Promise.race([next, sleep(300, 'waiting')])).toBe('waiting');
    expect(upstream.requests.filter(({ url }) => url === '/queued')).toHaveLength(1);
  });
});
