import { once } from 'node:events';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { faultOf, startNode } from '../../support/admin.js';
import { as, consumer, quotaOf } from '../../support/callers.js';
import { examples } from '../../support/docs.js';
import { tempFolder } from '../../support/files.js';
import { forThisTest, PATIENT } from '../../support/fleet.js';
import { policyText } from '../../support/gateway.js';
import { call, open, startUpstream, statusesOf } from '../../support/http.js';
import { weirgate } from '../../support/processes.js';
import { startRedis } from '../../support/redis-servers.js';

const yearly = (count, more) => ({ rate: `${count}/year`, algorithm: 'fixed-window', ...more });
const times = (count, value) => Array(count).fill(value);

test('no spelling of a spent key is served, and polite requests are', async () => {
  const node = await startNode({
    limits: { quota: yearly(20, { by: 'tenant', plans: { blocked: { rate: '0/year' } } }) },
    consumers: {
      ...consumer('bad', { tenant: 'bad', plan: 'blocked' }),
      ...consumer('ci', { tenant: 'acme' }),
    },
  });
  const authorized = (...values) => values.map((authorization) => ({ authorization }));
  const answers = {
    AMBIGUOUS_CREDENTIALS: [
      ...authorized(['Bearer key-bad', 'Bearer junk'], ['Basic YTpi', 'Bearer key-bad']),
      ...authorized('Bearer key-bad x', 'Bearer\tkey-bad', 'Bearer "key-bad"', 'Bearerkey-bad'),
      ...authorized('Bearer key-bad, Bearer junk', 'Bearer token=key-bad', 'Bearer key-bad;'),
      ...authorized(
        'Bearer key-bad\xa0',
        'Basic a, Bearer key-bad',
        `Basic ${'x '.repeat(99)}key-bad`,
      ),
      { 'x-api-key': ['junk', 'key-bad'] },
      { 'x-api-key': 'junk, key-bad' },
      { 'x-api-key': 'junk', x_api_key: 'key-bad' },
      { 'x-api-key': 'key-ci', authorization: 'Bearer key-bad' },
      { 'x-api-key': 'key-ci', connection: 'x-api-key' },
    ],
    COST_EXCEEDS_LIMIT: [
      ...authorized('key-bad', 'Token key-bad', 'Token token="key-bad"'),
      { x_api_key: 'key-bad' },
      { 'x-api-key': 'junk', authorization: 'Bearer key-bad' },
    ],
  };
  for (const [code, spellings] of Object.entries(answers)) {
    for (const headers of spellings) {
      const expected = [code === 'COST_EXCEEDS_LIMIT' ? 403 : 400, code];
      expect(faultOf(await call(node.url, '/', { headers })), JSON.stringify(headers)).toEqual(
        expected,
      );
    }
  }

  const polite = authorized(
    ...['Basic YTpi', 'Digest username="a", realm="api.example.com", nc=1', 'Bearer 1|opaque'],
    ...['Bearer key-ci', ['Bearer key-ci', 'Bearer key-ci'], 'Token key-ci', 'Bearer', ''],
  );
  for (const headers of polite) await node.send(1, { ...headers, ...as('ci').headers });
  expect(quotaOf(await call(node.url, '/', as('ci')))).toBe(`${19 - polite.length} of 20`);
  expect(await node.send(1, polite[1])).toEqual([200]);
});

describe('a value that is given twice', () => {
  const giving = (count) => `/?${Array.from({ length: count }, (_, i) => `k=${i}`).join('&')}`;
  const item = yearly(1, { by: 'query:k' });
  const targets = ['/?k=a', '/?k=a&k=b', '/?k=b&k=c', '/?k=c', giving(17), giving(16)];

  test('is charged to each or to none, up to 16, where a look-up finds it', async () => {
    const { url, balances } = await startNode({ limits: { item } });
    expect(await statusesOf(url, ...targets)).toEqual([200, 429, 200, 429, 400, 200]);
    expect(faultOf(await call(url, giving(17)))).toEqual([400, 'TOO_MANY_VALUES']);
    expect(await balances({ limit: 'item', key: 'c' })).toMatchObject([{ remaining: 0 }]);
  });

  test('is replayed alike', async () => {
    const lines = targets.map(
      (target) => `192.0.2.1 - - [14/Mar/2026:10:00:00 +0000] "GET ${target} HTTP/1.1" 200 2\n`,
    );
    const folder = tempFolder({
      'policy.yaml': policyText({ upstream: 'http://up', limits: { item } }),
      'access.log': lines.join(''),
    });
    const files = ['policy.yaml', 'access.log'].map((name) => join(folder, name));
    const { stdout } = await weirgate(['replay', ...files, '--json']);
    expect(JSON.parse(stdout)).toMatchObject({ allowed: 3, refused: 3 });
  });

  test('is never refused by a shadow', async () => {
    const { url } = await startNode({ limits: { item: { ...item, shadow: true } } });
    expect(await statusesOf(url, giving(99))).toEqual([200]);
  });
});

describe('on a closed API', () => {
  const closed = { unknownCallers: 'refuse', consumers: consumer('ci') };

  test('wrong keys are charged to limits by ip, and to no other', async () => {
    const limits = { address: yearly(5, { refundOn: '4xx' }), all: yearly(2, { by: 'global' }) };
    const node = await startNode({ ...closed, limits });
    expect(await node.send(8, as('guess').headers)).toEqual([...times(5, 401), ...times(3, 429)]);
    const elsewhere = { ...as('ci').headers, 'x-forwarded-for': '192.0.2.9' };
    expect(await node.send(3, elsewhere)).toEqual([200, 200, 429]);
  });

  test('a public page needs no key, and keeps its limits', async () => {
    const limits = { login: yearly(2, { by: 'global', match: { path: '/login' } }) };
    const { url } = await startNode({ ...closed, limits, public: [{ path: '/login' }] });
    const targets = ['/', '/login/', '/login.json', '/login', '/login?a', '/login'];
    expect(await statusesOf(url, ...targets)).toEqual([401, 401, 401, 200, 200, 429]);
  });
});

test('a format suffix is limited, and is not exempt', async () => {
  const limits = { login: yearly(1, { match: { path: ['/login', '/healthz'] } }) };
  const { url } = await startNode({ limits, exempt: { path: '/healthz' } });
  const targets = ['/login', '/login.json', '/healthz', '/healthz.json'];
  expect(await statusesOf(url, ...targets)).toEqual([200, 429, 200, 429]);
});

test('a stranger cannot name another path for the upstream to serve', async () => {
  const upstream = await startUpstream();
  const node = await startNode({ upstream: upstream.url, trustedProxies: 0 });
  await node.send(1, { 'x-original-url': '/login', 'x-rewrite-url': '/login', 'x-other': '/' });
  expect(Object.values(upstream.requests[0].headers)).not.toContain('/login');
});

describe.each(['memory', 'Redis'])('on %s, our own 502', (kind) => {
  test('costs nothing if no connection was made, and otherwise is charged', async () => {
    const down = await startUpstream();
    const up = await startUpstream((request, response) => {
      if (request.url === '/cut') request.socket.destroy();
      else if (request.url !== '/slow') response.end();
    });
    const redis = kind === 'Redis' ? await forThisTest(startRedis()) : undefined;
    const { url } = await startNode({
      upstream: up.url,
      routes: [{ match: { path: '/down' }, upstream: down.url }],
      store: redis && { url: redis.url, timeout: PATIENT },
      headers: 'draft-11',
      limits: {
        quota: yearly(20),
        log: { rate: '20/day', algorithm: 'sliding-log' },
        refunded: { rate: '1/day', burst: 20, cost: 2, refundOn: '5xx' },
      },
    });
    const leftAfter = async (path) =>
      (await call(url, path)).headers.ratelimit.match(/(?<=r=)\d+/g).map(Number);
    down.stop();
    expect(await leftAfter('/')).toEqual([19, 19, 18]);
    const upload = { path: '/down', method: 'POST', body: 'a' };
    expect(await statusesOf(url, ...times(20, '/down'), upload)).toEqual(times(21, 502));
    expect(await leftAfter('/down')).toEqual([19, 19, 18]);

    expect(await statusesOf(url, '/cut')).toEqual([502]);
    const abandoned = open(url, '/slow').end();
    const [, response] = await once(up.server, 'request');
    abandoned.destroy();
    await once(response, 'close');
    expect(await leftAfter('/')).toEqual([16, 16, 14]);
  });
});

const loginLimits = examples('yaml')
  .flatMap(({ code }) => parse(code).limits.login ?? [])
  .filter(({ queue }) => !queue);

test.each(loginLimits)(
  "the manual's login limit %# holds if a failure is a 302 or a 200",
  async (login) => {
    let guesses = 0;
    const form = await startUpstream((_, response) =>
      response.writeHead(guesses++ % 2 ? 200 : 302).end(),
    );
    const { url } = await startNode({ upstream: form.url, limits: { login } });
    await statusesOf(url, ...times(50, { path: '/login', method: 'POST' }));
    expect(guesses).toBe(Number.parseInt(login.rate, 10));
  },
);

test('strangers that a limit charges, and ignored headers, are all counted', async () => {
  const node = await startNode({
    unknownCallers: 'refuse',
    trustedProxies: 0,
    consumers: consumer('ci'),
    limits: { guess: yearly(2, { by: 'ip', shadow: true }) },
  });
  const guess = { headers: { 'x-forwarded-for': '192.0.2.1' } };
  expect(await statusesOf(node.url, ...times(6, guess))).toEqual(times(6, 401));
  const { text } = await call(node.logs(/^listening/)[0].admin, '/metrics');
  expect(text).toMatch(/^weirgate_decisions_total.*"shadow_refused"\} 4$/m);
  expect(text).toMatch(/^weirgate_ignored_forwarded_for_total 6$/m);
});
