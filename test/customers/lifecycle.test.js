// What follows from removing, banning and moving customers, and from backing them up.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { hashed } from '../support/admin.js';
import { PLANS, startShop } from '../support/customers.js';
import { policyText } from '../support/gateway.js';
import { call, open, startUpstream } from '../support/http.js';
import { repeat } from '../support/limits.js';

const setUp = async (settings) => startShop(await startUpstream(), settings);
const rewrite = (shop, change) =>
  writeFileSync(shop.file, policyText({ ...shop.settings, ...change }));

test("a revocation, a removal or a ban ends that caller's streams and WebSockets, and nobody else's", async () => {
  const upstream = await startUpstream((_, response) =>
    response.writeHead(200, { 'content-type': 'text/event-stream' }).write('data: 1\n\n'),
  );
  new WebSocketServer({ server: upstream.server });
  const shop = await startShop(upstream, {
    consumers: { listed: { keys: [hashed('listed-key')] } },
  });
  const ended = new Set();
  async function connect(name, key) {
    const headers = { 'x-api-key': key };
    const [response] = await once(open(shop.url, '/', { headers }).end(), 'response');
    response
      .on('error', () => {})
      .on('close', () => ended.add(`${name} stream`))
      .resume();
    const socket = new WebSocket(shop.url, { headers }).on('close', () =>
      ended.add(`${name} socket`),
    );
    await once(socket, 'open');
  }
  const keys = { listed: { key: 'listed-key' } };
  for (const name of ['revoked', 'removed', 'banned', 'kept']) keys[name] = await shop.signUp(name);
  keys.sibling = await shop.api('POST /api/consumers/revoked/keys');
  for (const [name, { key }] of Object.entries(keys)) await connect(name, key);

  await shop.api(`DELETE /api/consumers/revoked/keys/${keys.revoked.id}`);
  await shop.api('DELETE /api/consumers/removed');
  await shop.api('POST /api/bans', { tenant: 'banned', for: '1h' });
  rewrite(shop, { consumers: undefined });
  await shop.reload();
  const expected = ['banned', 'listed', 'removed', 'revoked'].flatMap((name) => [
    `${name} socket`,
    `${name} stream`,
  ]);
  await expect.poll(() => [...ended].sort()).toEqual(expected);
  await expect
    .poll(
      () =>
        [...upstream.sockets].filter(({ destroyed, readableEnded }) => !destroyed && !readableEnded)
          .length,
    )
    .toBe(4);
  await sleep(1200);
  expect(ended.size).toBe(expected.length);
});

test('a start refuses the rollback that a reload does, and the reload is tried again once the cause is gone', async () => {
  const rolledBack = {
    limits: { monthly: { ...PLANS.monthly, rate: '7/month', plans: { staff: 'unlimited' } } },
  };
  const shop = await setUp();
  const { key } = await shop.signUp('ann', { tenant: 'acme', plan: 'pro' });
  await shop.stop();
  rewrite(shop, rolledBack);
  await expect(shop.restart()).rejects.toThrow(/plan pro, which is in use by tenant acme/);

  rewrite(shop, {});
  const running = await shop.restart();
  rewrite(shop, rolledBack);
  await running.reload();
  expect((await running.api('GET /api/status')).reloadError).toMatch(/plan pro/);
  await running.api('PUT /api/tenants/acme', {});
  await expect.poll(async () => (await running.api('GET /api/status')).reloadError).toBe(null);
  expect((await running.send(key)).headers['x-ratelimit-limit']).toBe('7');
});

test('a plan that only a match names is known to a PUT and to a look-up alike', async () => {
  const shop = await setUp({
    limits: { ...PLANS, trial: { rate: '1/s', match: { plan: 'Trial' } } },
  });
  const statuses = async (plan) => [
    (await shop.api('PUT /api/tenants/acme', { plan })).status,
    (await shop.api('POST /api/keys/lookup', { key: 'acme', plan })).status,
  ];
  expect([await statuses('trial'), await statuses('other')]).toEqual([
    [200, 200],
    [400, 404],
  ]);
});

test("a name that is used again has none of its last owner's bans", async () => {
  const shop = await setUp();
  await shop.signUp('ann');
  for (const kind of ['consumer', 'tenant'])
    await shop.api('POST /api/bans', { [kind]: 'ann', for: '1h' });
  expect((await shop.api('DELETE /api/tenants/ann')).status).toBe(409);
  await shop.api('PUT /api/consumers/ann', { tenant: 'ann' });
  expect((await shop.api('GET /api/bans')).bans).toHaveLength(2);
  await shop.api('DELETE /api/consumers/ann');
  await shop.api('DELETE /api/tenants/ann');
  expect(await shop.statusFor((await shop.signUp('ann')).key)).toBe(200);
});

test('whatever is exported can be imported', async () => {
  const search = { rate: '1/h', by: 'param:q', match: { path: '/search/:q' }, ban: '1h' };
  const limits = { ...PLANS, search, gone: { rate: '1/s', by: 'tenant' } };
  const from = await setUp({ limits });
  const { key } = await from.signUp('ann');
  await repeat(2, () => from.send(key, '/search/a%7fb%c2%85%09'));
  await from.api('PUT /api/tenants/old', {
    limits: { gone: { rate: '2/s' } },
    until: '0001-01-01',
  });
  await from.api('PUT /api/tenants/odd', { limits: { monthly: { rate: '9/month' } } });
  const now = { limits: { search, monthly: { ...PLANS.monthly, by: 'consumer' } } };
  rewrite(from, now);
  await from.reload();
  const to = await setUp(now);
  expect(
    (await to.api('POST /api/import', (await call(from.admin, '/api/export')).text)).status,
  ).toBe(200);
  expect((await to.api('GET /api/bans')).bans).toHaveLength(1);
  for (const line of ['GET /api/tenants', 'GET /api/bans', 'GET /api/usage'])
    expect((await to.api(line)).text).toBe((await from.api(line)).text);
});

test('usage that goes from one database to another and back is counted once', async () => {
  const [a, b] = [await setUp(), await setUp()];
  const copy = async (from, to) =>
    to.api('POST /api/import', (await from.api('GET /api/export')).text);
  const { key } = await a.signUp('ann', { tenant: 'acme', plan: 'pro' });
  await repeat(3, () => a.send(key));
  await copy(a, b);
  await repeat(2, () => b.send(key));
  await a.send(key);
  for (const [from, to] of [
    [b, a],
    [a, b],
    [a, a],
    [b, a],
  ])
    await copy(from, to);
  for (const { api } of [a, b]) {
    const { usage } = await api('GET /api/usage?from=2020-01-01');
    expect(usage.reduce((sum, { allowed }) => sum + allowed, 0)).toBe(6);
  }
});
