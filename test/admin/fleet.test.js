import { spawnSync } from 'node:child_process';
import { expect, onTestFinished, test } from 'vitest';
import { faultOf, hashed, perDay, startNode } from '../support/admin.js';
import { atOnce, forThisTest, PATIENT } from '../support/fleet.js';
import { call, startUpstream, statusesOf } from '../support/http.js';
import { apiAt } from '../support/openapi.js';
import { spawnGateway } from '../support/processes.js';
import { startRedis } from '../support/redis-servers.js';

const storeOn = ({ url }, timeout = PATIENT) => ({ url, timeout });

test('a reset or a top-up on one gateway holds on another, in every sync mode', async () => {
  const modes = ['exact', 'leased', 'periodic'];
  const policy = {
    store: storeOn(await forThisTest(startRedis())),
    limits: Object.fromEntries(
      modes.map((sync) => [sync, perDay(3, { sync, match: { path: `/${sync}` } })]),
    ),
  };
  const [busy, idle] = await atOnce(2, () => startNode(policy));
  await atOnce(modes.length, async (i) => {
    const account = { limit: modes[i], key: '127.0.0.1' };
    const send = (count) => busy.send(count, {}, `/${modes[i]}`);
    const untilLeft = (remaining) =>
      expect.poll(() => idle.balances(account)).toMatchObject([{ remaining }]);
    expect(await send(4)).toEqual([200, 200, 200, 429]);
    await untilLeft(0);

    expect((await idle.post('top-up', { ...account, tokens: 1 })).json()).toMatchObject({
      scope: 'fleet',
      balances: [{ remaining: 1 }],
    });
    // A node remembers a refusal for a moment.
    await expect.poll(() => send(1)).toEqual([200]);
    expect(await send(1)).toEqual([429]);
    await untilLeft(0);

    await idle.post('reset', account);
    await expect.poll(() => send(1)).toEqual([200]);
    expect(await send(3)).toEqual([200, 200, 429]);
  });
});

test('without Redis a node stays ready, and changes nothing', async () => {
  const redis = await forThisTest(startRedis());
  const node = await startNode({ store: storeOn(redis, '1s'), limits: { client: perDay(1) } });
  const account = { limit: 'client', key: '127.0.0.1' };
  await node.send(1);
  await redis.kill();
  await expect.poll(async () => (await node.get('/api/status')).store.degraded).toBe(true);
  expect(await statusesOf(node.admin, '/readyz')).toEqual([200]);
  expect((await node.post('lookup', account)).json()).toMatchObject({
    scope: 'node',
    degraded: true,
  });
  expect(faultOf(await node.post('reset', account))).toEqual([503, 'STORE_UNAVAILABLE']);
  expect(await node.send(1)).toEqual([429]);
});

test('no API key reaches Redis, the log, the metrics or an answer', async () => {
  const redis = await forThisTest(startRedis());
  const monitor = await redis.admin.monitor();
  onTestFinished(() => monitor.disconnect());
  const heard = [];
  monitor.on('monitor', (_, args) => heard.push(...args));
  const node = await startNode({
    store: storeOn(redis),
    limits: {
      raw: perDay(1, { by: 'header:x-api-key' }),
      own: perDay(5, { by: 'consumer' }),
      site: perDay(5, { by: 'host' }),
    },
    consumers: { ci: { keys: hashed('hush-known') } },
  });
  const answers = [];
  for (const key of ['hush-known', 'hush-invented']) {
    expect(await node.send(2, { 'x-api-key': key })).toEqual([200, 429]);
    answers.push(await node.post('lookup', { key }));
    answers.push(await node.post('top-up', { limit: 'own', key, tokens: 1 }));
    answers.push(await node.post('reset', { limit: 'raw', key }));
    expect(await node.send(1, { 'x-api-key': key })).toEqual([200]);
  }
  for (const path of ['/metrics', '/api/status', '/api/top']) {
    answers.push(await call(node.admin, path));
  }
  await redis.admin.echo('the end');
  await expect.poll(() => heard).toContain('the end');
  await expect.poll(() => node.logs(/^reset a key/)).toHaveLength(2);
  for (const texts of [heard, node.lines, answers.map(({ text }) => text)]) {
    expect(texts.join()).toContain('=ci');
    expect(texts.join()).not.toContain('hush');
  }
});

test("workers' metrics arrive whole when they take many messages", async () => {
  const limits = Array.from({ length: 200 }, (_, i) => [
    `limit${i}`,
    perDay(4, { match: { path: `/${i}` } }),
  ]);
  const node = await startNode(
    {
      store: storeOn(await forThisTest(startRedis())),
      workers: 2,
      limits: Object.fromEntries(limits),
    },
    spawnGateway,
  );
  await statusesOf(node.url, '/199', '/199', '/199');
  await expect.poll(() => node.get('/api/status')).toMatchObject({ node: { workers: 2 } });
  const { text } = await call(node.admin, '/metrics');
  expect(text.match(/^# TYPE weirgate_decisions_total/gm)).toHaveLength(1);
  expect(text.match(/^weirgate_decisions_total/gm)).toHaveLength(3 * 200);
  expect(text).toContain('weirgate_decisions_total{limit="limit199",outcome="allowed"} 3');
});

test('a supervisor passes on the wish to replace no customer', async () => {
  const node = await startNode(
    {
      store: storeOn(await forThisTest(startRedis())),
      workers: 2,
      consumers: { ci: { keys: hashed('ci-key') } },
    },
    spawnGateway,
  );
  const answer = await apiAt(node.admin)('PUT /api/consumers/ci', {}, { 'if-none-match': '*' });
  expect(answer.error.code).toBe('ALREADY_EXISTS');
});

test('with workers it shows the whole node, and outlives a worker', async () => {
  const node = await startNode(
    {
      store: storeOn(await forThisTest(startRedis())),
      workers: 2,
      limits: { client: perDay(4), all: perDay(8, { by: 'global' }) },
    },
    spawnGateway,
  );
  const status = () => node.get('/api/status');
  await node.send(10);
  await expect.poll(status).toMatchObject({
    node: { workers: 2 },
    store: { kind: 'redis', nodes: 2 },
    requests: { allowed: 4, refused: 6 },
    limits: [{ refused: 6 }, { globalFill: 0.5 }],
  });
  const account = { limit: 'client', key: '127.0.0.1' };
  expect((await node.get('/api/top')).refused).toEqual([{ ...account, count: 6 }]);
  expect(faultOf(await call(node.admin, '/api/top?limit=x'))).toEqual([404, 'UNKNOWN_LIMIT']);

  // A worker logs its first refusal.
  await expect.poll(() => node.logs(/^refused/)).not.toEqual([]);
  process.kill(node.logs(/^refused/)[0].pid, 'SIGKILL');
  await expect.poll(() => node.logs(/will be replaced/)).toHaveLength(1);
  expect((await status()).requests).toEqual({ allowed: 4, refused: 6 });
  expect((await node.post('reset', account)).json().balances).toMatchObject([{ remaining: 4 }]);
  await expect.poll(status).toMatchObject({ node: { workers: 2 } });
  await node.send(4, { 'x-forwarded-for': '192.0.2.1' });
  const { text } = await call(node.admin, '/metrics');
  expect(text).toContain('weirgate_requests_total{outcome="allowed"} 8');
  const check = spawnSync('promtool', ['check', 'metrics'], { input: text, encoding: 'utf8' });
  expect([check.status, check.stderr]).toEqual([0, '']);
  expect(node.logs(/^reloaded/)).toEqual([]);

  await node.reload({ admin: { listen: '127.0.0.1:0', token: 'sesame' } });
  const bearing = { path: '/api/top', headers: { authorization: 'Bearer sesame' } };
  await expect
    .poll(() => statusesOf(node.admin, '/api/top', bearing, '/readyz'))
    .toEqual([401, 200, 200]);
  node.child.kill('SIGTERM');
  expect([await node.exit, node.stderr]).toEqual([0, '']);
});

test('a top-up that is sent to two gateways with one Idempotency-Key pays off debt once', async () => {
  const upstream = await startUpstream((_, response) => response.setHeader('x-cost', 60).end());
  const policy = {
    upstream: upstream.url,
    store: storeOn(await forThisTest(startRedis())),
    limits: { words: perDay(10, { settle: 'header:x-cost' }) },
  };
  const nodes = await atOnce(2, () => startNode(policy));
  const account = { limit: 'words', key: '127.0.0.1' };
  const topUp = (i, tokens) =>
    apiAt(nodes[i].admin)(
      'POST /api/keys/top-up',
      { ...account, tokens },
      { 'idempotency-key': 'one' },
    );
  await nodes[0].send(1);
  await expect.poll(() => nodes[1].balances(account)).toMatchObject([{ debt: 50 }]);
  await atOnce(2, (i) => topUp(i, 20));
  expect(await topUp(1, 20)).toMatchObject({
    balances: [{ debt: 30 }],
    change: { before: -50, after: -30, given: 20, repeated: true },
  });
  expect((await topUp(0, 21)).error.code).toBe('IDEMPOTENCY_KEY_REUSED');
});
