// What the admin port and the dashboard show of a fair queue.

import { expect, test } from 'vitest';
import { hashed, startNode } from '../support/admin.js';
import { openDashboard, withKey } from '../support/dashboard.js';
import { forThisTest } from '../support/fleet.js';
import { call, startUpstream } from '../support/http.js';
import { samplesOf } from '../support/metrics.js';
import { apiAt } from '../support/openapi.js';
import { spawnGateway } from '../support/processes.js';
import { startRedis } from '../support/redis-servers.js';

const QUEUE = {
  algorithm: 'fair-queue',
  max: 1,
  maxWait: '1min',
  by: 'tenant',
  plans: { pro: { weight: 4 } },
};
const ACME = withKey('acme-key');

/** A policy whose only limit is a fair queue, before an upstream that never answers `/held`. */
async function queueOnly(changes) {
  const upstream = await startUpstream((request, response) => {
    if (request.url !== '/held') response.end();
  });
  const settings = {
    upstream: upstream.url,
    consumers: { ci: { keys: hashed('acme-key'), tenant: 'acme' } },
    limits: { backend: { ...QUEUE, ...changes } },
  };
  return { upstream, settings };
}

const hold = (node, headers = ACME) => void call(node.url, '/held', { headers }).catch(() => {});
const queueOf = (node) =>
  expect.poll(async () => (await apiAt(node.admin)('GET /api/status')).queues[0]);
const samplesAt = async (node) => samplesOf((await call(node.admin, '/metrics')).text);

test('the panel shows the seats, the queue and the shares, and fits a small phone', async () => {
  const { upstream, settings } = await queueOnly();
  const { node, page, textOf } = await openDashboard(settings);
  await textOf('#queues .empty').toBe('No request has come to backend yet.');
  for (let i = 0; i < 3; i++) hold(node);
  await textOf('#queues h3').toBe(`backend ${upstream.url}`);
  await textOf('#queues .figures').toMatch(/^Seats taken 1 of 1 set by max Waiting 2 /);
  await textOf('.shares li').toBe('acme weight 1 · 1 seated · 2 waiting 100%');
  await textOf('#limits tbody').toMatch(
    /^backend max 1, weight 1 · fair-queue .* 1 in all .* no buckets/,
  );
  await page.setViewportSize({ width: 320, height: 640 });
  await expect.poll(() => page.evaluate(() => document.documentElement.scrollWidth)).toBe(320);

  await node.reload({ limits: { client: { rate: '1/s' } } });
  await textOf('#queues').toBe('');
  expect(page.problems).toEqual([]);
});

test('a request that is turned away is in the rankings and the refusals, with its reason', async () => {
  const { settings } = await queueOnly({ maxWait: '10ms' });
  const { node, page, api, send, follow, textOf } = await openDashboard(settings);
  hold(node, {});
  await queueOf(node).toMatchObject({ seatsTaken: 1 });
  expect(await send(1, ACME)).toEqual([429]);
  await textOf('#queues .figures').toMatch(/Turned away \S+ 1 since start$/);
  await textOf('#most-refused li').toBe('acme backend 1');
  await page.locator('#most-refused li button').click();
  await textOf('#lookup-outcome').toContain('a fair queue keeps no balances');
  await textOf('#lookup select[name=limit]').toBe('Every limit');
  await follow('Refusals');
  await textOf('#refusals tbody').toMatch(/The upstream was busy, .* backend acme waited too long/);
  await follow('Usage');
  await textOf('.records').toContain('acme');
  expect(page.problems).toEqual([]);

  expect((await api('GET /api/refusals?key==acme')).refusals).toMatchObject([
    { cause: 'overloaded' },
  ]);
  expect((await api('GET /api/top?limit=backend')).refused).toHaveLength(1);
  expect((await api('POST /api/keys/lookup', { key: 'acme', plan: 'pro' })).balances).toEqual([]);
  for (const action of ['lookup', 'reset']) {
    const { status, error } = await api(`POST /api/keys/${action}`, {
      key: 'acme',
      limit: 'backend',
    });
    expect(status, action).toBe(400);
    expect(error.message, action).toContain('is a fair queue');
  }
});

test('a plan that only a queue names, and own weights, can be given through the API', async () => {
  const { settings } = await queueOnly();
  const node = await startNode({ ...settings, decisionLog: 'all' });
  const api = apiAt(node.admin);
  const own = (numbers) => ({ limits: { backend: numbers } });
  expect((await api('PUT /api/consumers/ann', { tenant: 'globex', plan: 'pro' })).status).toBe(200);
  const { key } = await api('POST /api/consumers/ann/keys', {});
  const expectWeight = async (weight) => {
    await node.send(1, withKey(key));
    await expect.poll(() => node.logs(/^request$/).at(-1)?.queues[0].weight).toBe(weight);
  };
  await expectWeight(4);
  await api('PUT /api/tenants/globex', { plan: 'pro', ...own({ weight: 8 }) });
  await expectWeight(8);
  expect((await api('GET /api/usage')).text).not.toContain('backend');
  for (const numbers of [{ max: 5 }, { weight: 0 }, { rate: '1/s' }]) {
    const { error } = await api('PUT /api/tenants/globex', own(numbers));
    expect(error.message).toContain(`limits.backend.${Object.keys(numbers)}: `);
  }
  expect((await api('PUT /api/consumers/bob', { plan: 'pro' })).error.message).toContain(
    'tenant: is required',
  );

  await node.reload({ limits: { backend: { ...QUEUE, by: 'consumer' } } });
  await api('PUT /api/consumers/ann', { tenant: 'globex', ...own({ weight: 0.5 }) });
  await expectWeight(0.5);
  await node.reload({ limits: { renamed: QUEUE } });
  expect((await api('GET /api/status')).reloadError).toContain('own numbers for the limit backend');
});

test("a shadow's counts stay its own when a reload enforces it, and go with the limit", async () => {
  const { upstream, settings } = await queueOnly({
    shadow: true,
    maxWait: '10ms',
    by: 'global',
    plans: undefined,
  });
  const node = await startNode(settings);
  hold(node);
  await queueOf(node).toMatchObject({ seatsTaken: 1 });
  expect(await node.send(1)).toEqual([200]);
  await queueOf(node).toMatchObject({ turnedAway: 1 });
  await node.reload({ limits: { backend: { ...settings.limits.backend, shadow: false } } });
  expect(await node.send(2)).toEqual([429, 429]);

  const samples = await samplesAt(node);
  const turnedAway = (shadow) =>
    Object.entries(samples)
      .filter(([name]) =>
        name.startsWith(
          `weirgate_fair_queue_waits_total{limit="backend",upstream="${upstream.url}",shadow="${shadow}"`,
        ),
      )
      .reduce((sum, [, count]) => sum + count, 0);
  expect({ shadow: turnedAway(true), real: turnedAway(false) }).toEqual({ shadow: 1, real: 2 });
  expect((await node.get('/api/status')).limits).toMatchObject([
    { enforced: 2, wouldRefuse: 1, globalFill: null },
  ]);
  const ofLimit = Object.keys(samples).filter((name) => name.includes('"backend"'));
  expect(ofLimit.filter((name) => !/fair_queue|decisions_total/.test(name))).toEqual([]);
  expect(Object.values(samples)).not.toContain(Number.NaN);

  await node.reload({ limits: { client: { rate: '1/s' } } });
  expect(Object.keys(await samplesAt(node)).join()).not.toContain('backend');
});

test('only a scraper with the token is told whose share it is', async () => {
  const token = 'a-token-of-thirty-two-characters';
  const { settings } = await queueOnly();
  const node = await startNode({ ...settings, admin: { listen: '127.0.0.1:0', token } });
  const scrape = async (headers) => (await call(node.admin, '/metrics', { headers })).text;
  for (let i = 0; i < 2; i++) hold(node);
  await expect.poll(() => scrape({ authorization: `Bearer ${token}` })).toContain('key="=acme"');
  const withoutToken = await scrape();
  expect(withoutToken).toContain('weirgate_fair_queue_waiting{');
  expect(withoutToken).not.toContain('acme');
});

test("with workers, a node's queues are added up", async () => {
  const { upstream, settings } = await queueOnly({ max: 2 });
  const store = (await forThisTest(startRedis())).url;
  const node = await startNode({ ...settings, store, workers: 2 }, spawnGateway);
  await expect
    .poll(() => node.get('/api/status'))
    .toMatchObject({ node: { workers: 2 }, store: { nodes: 2 } });
  for (let i = 0; i < 8; i++) hold(node);
  // A worker may not yet have heard of the other, and then it has both seats.
  await queueOf(node).toSatisfy((queue) => queue?.seatsTaken + queue?.waiting === 8);
  await queueOf(node).toMatchObject({ heaviest: [{ key: '=acme', share: expect.closeTo(1) }] });
  const { queues } = await node.get('/api/status');
  expect(queues).toHaveLength(1);
  const labels = `limit="backend",upstream="${upstream.url}"`;
  expect(await samplesAt(node)).toMatchObject({
    [`weirgate_fair_queue_seats_taken{${labels}}`]: queues[0].seatsTaken,
    [`weirgate_fair_queue_waiting{${labels}}`]: queues[0].waiting,
    [`weirgate_fair_queue_key_share{${labels},key="=acme"}`]: expect.closeTo(1),
  });
});
