import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { as, consumer, quotaOf } from '../support/callers.js';
import { atOnce, forThisTest, PATIENT } from '../support/fleet.js';
import { policyText, startGateway } from '../support/gateway.js';
import { call, open, startUpstream, statusesOf } from '../support/http.js';
import { spawnGateway } from '../support/processes.js';
import { startRedis } from '../support/redis-servers.js';

/** Answers as the query says: `status`, `cost`, `trailer`, and `hold` for a body that never ends. */
function scripted(request, response) {
  const query = Object.fromEntries(new URL(request.url, 'http://h').searchParams);
  response.writeHead(query.status ?? 200, query.cost ? { 'X-Cost': query.cost } : {});
  response.write('ok');
  if (query.trailer) response.addTrailers({ 'X-Cost': query.trailer });
  if (query.hold === undefined) response.end();
}

async function twoGateways(settings, start = startGateway) {
  const [redis, upstream] = [await forThisTest(startRedis()), await startUpstream(scripted)];
  const policy = {
    upstream: upstream.url,
    store: { url: redis.url, timeout: PATIENT },
    ...settings,
  };
  return { redis, policy, gateways: await atOnce(2, () => start(policy)) };
}

async function held(url) {
  const request = open(url, '/?hold').end();
  const [response] = await once(request, 'response');
  expect(response.on('error', () => {}).statusCode).toBe(200);
  return request;
}

const statusAt = (url) => async () => (await call(url)).status;

describe('across two gateways on Redis', () => {
  test("two keys share their tenant's quota, and an upgrade keeps its usage", async () => {
    const consumersOn = (plan) => ({
      ...consumer('ci', { tenant: 'acme', plan }),
      ...consumer('web', { tenant: 'acme' }),
    });
    const quota = { rate: '3/year', algorithm: 'fixed-window', by: 'tenant' };
    const { redis, policy, gateways } = await twoGateways({
      limits: { quota: { ...quota, plans: { pro: { rate: '10/year' } } } },
      consumers: consumersOn('free'),
    });
    const [a, b] = gateways.map(({ url }) => url);
    expect(await statusesOf(a, as('ci'), as('ci'))).toEqual([200, 200]);
    expect(await statusesOf(b, as('web'), as('web'), as('invented'))).toEqual([200, 429, 200]);

    for (const gateway of gateways) {
      writeFileSync(gateway.file, policyText({ ...policy, consumers: consumersOn('pro') }));
      await gateway.reload();
    }
    expect(quotaOf(await call(b, '/', as('web')))).toBe('6 of 10');
    expect(quotaOf(await call(a, '/', as('ci')))).toBe('5 of 10');
    const written = [await redis.admin.keys('*'), gateways.map(({ lines }) => lines)].join();
    expect(written).toContain('=acme');
    expect(written).not.toContain('key-');
  });

  test('a settled cost is charged once', async () => {
    const tokens = { rate: '1/day', burst: 1000, cost: 100, settle: 'header:X-Cost' };
    const { gateways } = await twoGateways({ limits: { tokens: { ...tokens, by: 'global' } } });
    const [a, b] = gateways.map(({ url }) => url);
    // Each gateway's calls reach Redis in order, so its second sees the first one settled.
    await call(a, '/?cost=250&trailer=250');
    expect(quotaOf(await call(a))).toBe('650 of 1000');
    await call(b, '/?trailer=30');
    expect(quotaOf(await call(b))).toBe('520 of 1000');
  });

  test("a killed gateway's slots come back, and a living one's stay taken", async () => {
    const { gateways } = await twoGateways(
      {
        limits: { busy: { algorithm: 'concurrency', max: 3, by: 'global' } },
      },
      spawnGateway,
    );
    const [doomed, survivor] = gateways;
    await held(survivor.url);
    await atOnce(2, () => held(doomed.url));
    doomed.child.kill('SIGKILL');
    expect(await call(survivor.url)).toMatchObject({
      status: 429,
      headers: { 'retry-after': '1' },
    });
    // The survivor's slot is the oldest, so it would have lapsed by then.
    await expect.poll(statusAt(survivor.url), { interval: 200 }).toBe(200);
    await expect.poll(async () => quotaOf(await call(survivor.url))).toBe('1 of 3');
  });
});

describe('the gateway', () => {
  async function gatewayWith(limits, settings) {
    const upstream = await startUpstream(scripted);
    const gateway = await startGateway({ upstream: upstream.url, limits, ...settings });
    return Object.assign(gateway, { upstream });
  }

  test('settles from a header or a trailer, into debt if need be', async () => {
    const tokens = {
      rate: '1/day',
      burst: 100,
      cost: 10,
      settle: 'header:x-cost',
      refundOn: '5xx',
    };
    const gateway = await gatewayWith({ tokens });
    const queries = [
      'cost=0',
      'trailer=2.5',
      'cost=1&trailer=7',
      '',
      'cost=-5',
      'status=503&cost=9',
    ];
    const balances = [];
    for (const query of [...queries, 'cost=500']) {
      balances.push(
        Number((await call(gateway.url, `/?${query}`)).headers['x-ratelimit-remaining']) + 10,
      );
    }
    expect(balances).toEqual([100, 100, 97, 90, 80, 70, 70]);
    expect((await call(gateway.url)).headers['retry-after'] / 86_400).toBeCloseTo(440, 1);
    await expect.poll(() => gateway.logs(/estimate stands/)).toHaveLength(1);
  });

  test('counts only failed logins', async () => {
    const { url } = await gatewayWith({
      login: { rate: '2/day', algorithm: 'sliding-log', refundOn: ['2xx', '3XX'] },
    });
    const statuses = [200, 302, 401, 200, 200, 401];
    const paths = statuses.map((status) => `/?status=${status}`);
    expect(await statusesOf(url, ...paths, '/')).toEqual([...statuses, 429]);
  });

  test('frees a slot when the response ends, the caller leaves or the upstream fails', async () => {
    const { url, upstream } = await gatewayWith(
      { busy: { algorithm: 'concurrency', max: 1 }, rate: { rate: '100/day' } },
      { headers: 'draft-11' },
    );
    expect(await statusesOf(url, '/', '/')).toEqual([200, 200]);
    const request = await held(url);
    const { status, headers } = await call(url);
    expect(status).toBe(429);
    expect(headers['ratelimit-policy']).toContain('"busy";q=1;qu="concurrent-requests"');
    expect(headers.ratelimit).toContain('"rate";r=97');
    request.destroy();
    await expect.poll(statusAt(url)).toBe(200);
    upstream.stop();
    expect(await statusesOf(url, '/', '/')).toEqual([502, 502]);
  });
});
