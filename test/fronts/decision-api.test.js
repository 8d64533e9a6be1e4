import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { connect, createServer } from 'node:net';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { decisionApiDocument } from '../../src/fronts/decision-api/openapi.ts';
import { hashed, perDay } from '../support/admin.js';
import { startCollector, TRACE_ID, traceparent } from '../support/collector.js';
import { startShop } from '../support/customers.js';
import { readProjectFile } from '../support/files.js';
import { atOnce, forThisTest, PATIENT } from '../support/fleet.js';
import { policyText, startGateway } from '../support/gateway.js';
import { call, startUpstream } from '../support/http.js';
import { BUDGET, PRICES } from '../support/money.js';
import { apiAt, DECISION_OPENAPI } from '../support/openapi.js';
import { SOLD } from '../support/plans.js';
import { spawnGateway } from '../support/processes.js';
import { startCluster, startRedis } from '../support/redis-servers.js';

const LIMITS = {
  calls: perDay(10, { by: 'tenant' }),
  pages: perDay(100, { by: 'tenant', settle: 'header:x-pages' }),
  jobs: { algorithm: 'concurrency', max: 1, by: 'tenant' },
};
const JOB = { keys: { calls: 'acme', pages: 'acme', jobs: 'acme' }, cost: { pages: 50 } };
const built = (name) => createRequire(import.meta.url)(`../../dist/${name}.js`);
const once = (key) => ({ 'idempotency-key': key });

function withVerbs(node, url = node.decisionApi) {
  const api = apiAt(url, 'decision');
  const verb = (name) => (body, headers) => api(`POST /v1/${name}`, body, headers);
  const [consume, peek, settle] = ['consume', 'peek', 'settle'].map(verb);
  const left = async (limit, key = 'acme') =>
    (await peek({ keys: { [limit]: key }, cost: 0 })).remaining;
  return Object.assign(node, { consume, peek, settle, left });
}

const start = async (policy) =>
  withVerbs(await startGateway({ decisionApi: 0, limits: LIMITS, ...policy }));

/** Two nodes on a Redis that allows them only the documented commands. */
async function startPair(policy) {
  const redis = await forThisTest(startRedis());
  const [, rights] = /^ACL SETUSER (.*)$/m.exec(readProjectFile('docs/reference/fleet.md'));
  await redis.admin.acl('SETUSER', ...rights.split(' '));
  const store = { url: redis.url, username: 'weirgate', password: 'secret', timeout: PATIENT };
  return [await start({ store, ...policy }), await start({ store, ...policy }), redis];
}

async function startSelling(limits) {
  return withVerbs(await startShop(await startUpstream(), { decisionApi: 0, limits }));
}

test('the OpenAPI file is up to date', () => {
  expect(DECISION_OPENAPI).toEqual(JSON.parse(JSON.stringify(decisionApiDocument())));
});

test("consume gives the library's decision, and charges all of its limits or none", async () => {
  const node = await start();
  const figures = { allowed: true, remaining: 7, retryAfterMs: 0, delayMs: 0 };
  const question = { keys: { calls: 'acme' }, cost: 3 };
  expect(await node.peek(question)).toMatchObject(figures);
  const decision = await node.consume(question);
  expect(decision).toMatchObject({
    ...figures,
    degraded: false,
    limits: { calls: { ...figures, capacity: 10 } },
  });
  expect(decision.id).toBeUndefined();
  const refusal = await node.consume({ keys: JOB.keys, cost: 8 });
  expect(refusal).toMatchObject({
    status: 200,
    allowed: false,
    limitedBy: 'calls',
    reason: 'rate-limited',
  });
  expect(refusal.id).toBeUndefined();
  expect(await node.consume({ ...question, cost: 11 })).toMatchObject({
    reason: 'never-fits',
    retryAfterMs: null,
  });
  expect(await node.left('pages')).toBe(100);
});

test('refusals earn a ban, which holds when the limit has room', async () => {
  const node = await start({ limits: { logins: perDay(2, { ban: { for: '1h' } }) } });
  const keys = { logins: '203.0.113.9' };
  await node.consume({ keys });
  await node.consume({ keys, cost: 2 });
  expect(await node.consume({ keys })).toMatchObject({ allowed: false, limitedBy: 'logins' });
});

test.each([
  ['tenant', 'a:c|me', { headers: { 'x-api-key': 'k' } }],
  ['consumer', 'app', { headers: { 'x-api-key': 'k' } }],
  ['ip', '2001:DB8::2', { headers: { 'x-forwarded-for': '2001:db8::1' } }],
  ['ip', '::ffff:203.0.113.9', { headers: { 'x-forwarded-for': '203.0.113.9' } }],
  ['global', 'any', {}],
  ['host', 'API.test', { headers: { host: 'api.test' } }],
  ['header:x-user', ' zoë ', { headers: { 'x-user': Buffer.from('zoë').toString('latin1') } }],
  ['header:authorization', 'Bearer abc', { headers: { authorization: 'bearer  abc' } }],
  ['cookie:sid', 'abc', { headers: { cookie: 'sid=abc' } }],
  ['cookie:sid', 'zoë', { headers: { cookie: 'sid=zo%C3%AB' } }],
  ['header:x-api-key', '"k", x', { headers: { 'x-api-key': 'k' } }],
  ['header:authorization', 'Bearer abc x', { headers: { authorization: 'Bearer abc' } }],
  ['path', '/users/1.json', {}],
  ['param:id', 'Zoë', { path: '/users/zo%C3%AB' }],
  ['query:q', 'zoë', { path: '/users/1?q=zo%C3%AB' }],
  ['path', '/users//Ann', { path: '/users/ann' }],
  ['param:id', 'Ann', { path: '/users/ann' }],
  ['endpoint', 'get /users/:id', {}],
  ['body:mail', ' Ann@A.test', { method: 'POST', body: '{"mail":"ann@a.test"}' }],
  [['ip', 'param:id'], ['127.0.0.1', '1'], {}],
])(
  'by %s, the key %j is the counter of a gateway request',
  async (by, key, { path = '/users/1', ...request }) => {
    const node = await start({
      upstream: (await startUpstream()).url,
      trustedProxies: ['127.0.0.1'],
      consumers: { app: { keys: [hashed('k')], tenant: 'a:c|me' } },
      limits: { one: perDay(10, { by, match: { path: '/users/:id' } }) },
    });
    expect((await call(node.url, path, request)).status).toBe(200);
    expect(await node.consume({ keys: { one: key } })).toMatchObject({
      remaining: 8,
      limits: { one: { remaining: 8 } },
    });
  },
);

test('a faulty call gets a 400 that names the fault, and charges nothing', async () => {
  const node = await start({
    upstream: 'http://127.0.0.1:1',
    consumers: { app: { keys: [hashed('k')], tenant: 'other' } },
    limits: {
      ...LIMITS,
      fair: { algorithm: 'fair-queue', by: 'tenant' },
      address: perDay(5),
      apps: perDay(5, { by: 'consumer' }),
    },
  });
  const { id } = await node.consume(JOB);
  const keys = { calls: 'acme' };
  const cases = [
    ['consume', { keys: { ...keys, montly: 'acme' } }, 'UNKNOWN_LIMIT', 'keys.montly'],
    ['peek', { keys: { constructor: 'acme' } }, 'UNKNOWN_LIMIT', 'keys.constructor'],
    ['consume', { keys: { ...keys, fair: 'acme' } }, 'UNSUPPORTED_LIMIT', 'keys.fair'],
    ['consume', { keys, costs: 2 }, 'UNKNOWN_FIELD', 'costs'],
    ['consume', { keys: {} }, 'BAD_REQUEST', 'keys'],
    ['consume', [], 'BAD_REQUEST', undefined],
    ...[-1, 1.5, '2', [2], true, null, 1e13].map((cost) => [
      'consume',
      { keys, cost },
      'BAD_COST',
      'cost',
    ]),
    ['consume', { keys, cost: { calls: null } }, 'BAD_COST', 'cost.calls'],
    ['consume', { keys, cost: { pages: 1 } }, 'UNKNOWN_LIMIT', 'cost.pages'],
    ...['', ' ', 7, null, ['a', 'b'], 'x'.repeat(1024)].map((calls) => [
      'consume',
      { keys: { calls } },
      'BAD_KEY',
      'keys.calls',
    ]),
    ['consume', { keys: { ...keys, address: 'nowhere' } }, 'BAD_KEY', 'keys.address'],
    ['consume', { keys: { ...keys, pages: 'bolt' } }, 'BAD_KEY', 'keys.pages'],
    ['consume', { keys: { ...keys, apps: 'app' } }, 'BAD_KEY', 'keys'],
    ...[undefined, 7, `${id}x`, 'A'.repeat(22)].map((forged) => [
      'settle',
      { id: forged, cost: 0 },
      'UNKNOWN_ID',
      'id',
    ]),
    ['settle', { id, cost: -1 }, 'BAD_COST', 'cost'],
    ['settle', { id, cost: { apps: 1 } }, 'UNKNOWN_LIMIT', 'cost.apps'],
  ];
  for (const [verb, body, code, field] of cases) {
    const { status, error } = await node[verb](body);
    expect({ status, code: error?.code, field: error?.field }, JSON.stringify(body)).toEqual({
      status: 400,
      code,
      field,
    });
  }
  expect(await node.consume('{')).toMatchObject({ status: 400 });
  expect(await node.consume({ keys: { calls: 'x'.repeat(70_000) } })).toMatchObject({
    status: 413,
  });
  expect({ calls: await node.left('calls'), pages: await node.left('pages') }).toEqual({
    calls: 9,
    pages: 50,
  });
  expect(await node.settle({ id })).toMatchObject({ settled: true });
});

describe('access', () => {
  const question = { keys: { calls: 'acme' } };

  test('without a token, no web page and no proxy may call', async () => {
    const node = await start();
    for (const [headers, code] of [
      [{ origin: 'http://127.0.0.1:3000' }, 'CROSS_SITE'],
      [{ host: 'rebound.test' }, 'UNTRUSTED_HOST'],
      [{ 'x-forwarded-for': '203.0.113.9' }, 'LOOPBACK_ONLY'],
      [{ 'content-type': 'text/plain; application/json' }, 'NOT_JSON'],
    ])
      expect((await node.consume(question, headers)).error.code).toBe(code);
    expect((await call(node.decisionApi, '/v1/consume', { method: 'OPTIONS' })).status).toBe(405);
    expect((await call(node.decisionApi, '/v1/reset')).status).toBe(404);
    expect(await node.left('calls')).toBe(10);
  });

  test('off loopback a token is required', async () => {
    await expect(start({ decisionApi: '0.0.0.0:0' })).rejects.toThrow(/decisionApi.*needs a token/);
  });

  test('a reload changes the token and the limits, and open decisions can still be settled', async () => {
    const node = await start({ decisionApi: { listen: 0, token: 'old' } });
    const [old, fresh] = ['old', 'new'].map((token) => ({ authorization: `Bearer ${token}` }));
    expect(await node.consume(question)).toMatchObject({ status: 401 });
    const { id } = await node.consume(JOB, old);
    const { calls, ...limits } = LIMITS;
    writeFileSync(node.file, policyText({ decisionApi: { listen: 0, token: 'new' }, limits }));
    await node.reload();
    expect(await node.consume(question, old)).toMatchObject({ status: 401 });
    expect(await node.consume(question, fresh)).toMatchObject({ error: { code: 'UNKNOWN_LIMIT' } });
    expect(await node.settle({ id, cost: 1 }, fresh)).toMatchObject({ settled: true });
    expect(await node.peek({ keys: { pages: 'acme', jobs: 'acme' } }, fresh)).toMatchObject({
      allowed: true,
      limits: { pages: { remaining: 98 } },
    });
  });
});

describe('customers', () => {
  const monthly = (cost, tenant = 'acme') => ({ keys: { monthly: tenant }, cost });
  const usageOf = async (shop) => (await shop.api('GET /api/usage')).usage;

  test('plans, own numbers and bans apply, and the history and the metrics count it', async () => {
    const shop = await startSelling({
      monthly: { ...SOLD.monthly, plans: { staff: 'unlimited' } },
    });
    await shop.api('PUT /api/tenants/acme', { limits: { monthly: { rate: '9/month' } } });
    await shop.api('PUT /api/tenants/us', { plan: 'staff' });
    expect(await shop.consume(monthly(8))).toMatchObject({ allowed: true, remaining: 1 });
    expect(await shop.consume(monthly(2))).toMatchObject({ allowed: false });
    const lifted = await shop.consume(monthly(50, 'us'));
    expect(lifted).toMatchObject({
      allowed: true,
      remaining: null,
      limits: { monthly: { capacity: null } },
    });
    await shop.settle({ id: lifted.id, cost: 70 });
    expect(await shop.consume(monthly(1, 'stranger'))).toMatchObject({
      allowed: false,
      reason: 'unknown-caller',
    });
    expect(await shop.api('POST /api/bans', { tenant: 'us', for: '1h' })).toHaveProperty(
      'tenant',
      'us',
    );
    expect(await shop.consume(monthly(1, 'us'))).toMatchObject({
      allowed: false,
      reason: 'banned',
    });
    expect(await usageOf(shop)).toMatchObject([
      { tenant: 'acme', allowed: 1, refused: 1, tokens: { monthly: 8 } },
      { tenant: 'us', allowed: 1, refused: 1, tokens: { monthly: 70 } },
    ]);
    expect((await call(shop.admin, '/metrics')).text).toMatch(
      /limit="monthly".*"(refused|limited)".* 1$/m,
    );
    expect((await shop.api('GET /api/refusals')).text).toContain('/v1/consume');
  });

  test('a ban on any address of a call holds', async () => {
    const shop = await startSelling({ first: perDay(5), second: perDay(5) });
    await shop.api('POST /api/bans', { ip: '203.0.113.9', for: '1h' });
    const keys = { first: '203.0.113.1', second: '203.0.113.9' };
    expect(await shop.consume({ keys })).toMatchObject({ reason: 'banned' });
  });

  test('a known consumer does not vouch for an unknown tenant', async () => {
    const node = await start({
      unknownCallers: 'refuse',
      consumers: { app: { keys: [hashed('k')] } },
      limits: { calls: LIMITS.calls, apps: perDay(5, { by: 'consumer' }) },
    });
    expect(await node.consume({ keys: { apps: 'app', calls: 'stranger' } })).toMatchObject({
      reason: 'unknown-caller',
    });
  });

  test('the history has the real cost, though the tenant has since moved to another counter', async () => {
    const shop = await startSelling(SOLD);
    await shop.api('PUT /api/tenants/acme', {});
    const { id } = await shop.consume(monthly(1));
    const moved = await shop.api('PUT /api/tenants/acme', {
      limits: { monthly: { rate: '0/month' } },
    });
    expect(moved.status).toBe(200);
    await shop.settle({ id, cost: 4 });
    expect(await usageOf(shop)).toMatchObject([{ tokens: { monthly: 4 } }]);
  });

  test('credits pay beyond the count, and a settlement returns to them first', async () => {
    const shop = await startSelling(SOLD);
    await shop.api('PUT /api/tenants/acme', { plan: 'mixed' });
    await shop.api(
      'POST /api/tenants/acme/credits',
      { limit: 'monthly', amount: 10 },
      once('grant'),
    );
    const credits = async () => (await shop.api('GET /api/tenants/acme/credits')).credits.monthly;
    expect(await shop.peek(monthly(12))).toMatchObject({ allowed: true });
    expect(await shop.peek(monthly(13))).toMatchObject({ reason: 'out-of-credits' });
    const first = await shop.consume(monthly(8));
    await expect.poll(credits).toBe(4);
    await shop.settle({ id: first.id, cost: 3 });
    await expect.poll(credits).toBe(9);
    const second = await shop.consume(monthly(1));
    await shop.settle({ id: second.id, cost: 5 });
    await expect.poll(credits).toBe(4);
    expect(await usageOf(shop)).toMatchObject([{ allowed: 2, tokens: { monthly: 8 } }]);
  });

  test('money is in units of its currency, and never shares a number with tokens', async () => {
    const [budget] = Object.values(BUDGET);
    const node = await start({
      prices: PRICES,
      limits: {
        ...LIMITS,
        budget: {
          rate: '$10/month',
          algorithm: 'fixed-window',
          by: 'tenant',
          tokens: budget.tokens,
        },
      },
    });
    const keys = { budget: 'acme' };
    expect(await node.consume({ keys })).toMatchObject({ error: { code: 'BAD_COST' } });
    expect(await node.consume({ keys: { ...keys, calls: 'acme' }, cost: 1 })).toMatchObject({
      error: { code: 'BAD_COST' },
    });
    const { id, ...decision } = await node.consume({ keys, cost: 1.5 });
    expect(decision).toMatchObject({ remaining: 8.5, limits: { budget: { capacity: 10 } } });
    await node.settle({ id, cost: 0.0000011 });
    expect(await node.left('budget')).toBe(9.999998);
  });
});

describe.each([
  ['in memory', (policy) => start(policy).then((node) => [node, node])],
  ['on two nodes', startPair],
])('%s', (_, startNodes) => {
  test('a decision is settled once, and its slot is free when that is answered', async () => {
    const nodes = await startNodes();
    const { id } = await nodes[0].consume(JOB);
    expect(await nodes[0].consume(JOB)).toMatchObject({ limitedBy: 'jobs' });
    expect(await nodes[1].settle({ id, cost: 20 })).toMatchObject({ settled: true });
    const next = await nodes[1].consume(JOB);
    expect(next).toMatchObject({
      allowed: true,
      limits: { pages: { remaining: 30 }, calls: { remaining: 8 } },
    });
    const answers = await atOnce(10, (i) => nodes[i % 2].settle({ id: next.id, cost: 60 }));
    expect(answers.filter(({ settled }) => settled)).toHaveLength(1);
    expect(await nodes[0].left('pages')).toBe(20);
  });

  test('a slot that is never settled lapses, and a late settlement frees no other', async () => {
    const [first, second] = await startNodes({
      decisionApi: { listen: 0, slotTimeout: '50ms' },
      limits: { ...LIMITS, jobs: { ...LIMITS.jobs, max: 2 } },
    });
    const { id } = await first.consume(JOB);
    const freeSlots = async () => (await second.peek({ keys: { jobs: 'acme' } })).remaining + 1;
    await expect.poll(freeSlots).toBe(2);
    expect(await second.settle({ id, cost: 10 })).toMatchObject({ settled: true });
    expect({ slots: await freeSlots(), pages: await second.left('pages') }).toEqual({
      slots: 2,
      pages: 90,
    });
  });

  test('repeats of an Idempotency-Key are charged once, and get the same answer', async () => {
    const nodes = await startNodes();
    const answers = await atOnce(20, (i) => nodes[i % 2].consume(JOB, once('a')));
    expect(answers[0].allowed).toBe(true);
    expect(new Set(answers.map(({ text }) => text)).size).toBe(1);
    expect((await nodes[1].consume({ cost: JOB.cost, keys: JOB.keys }, once('a'))).id).toBe(
      answers[0].id,
    );
    expect(await nodes[1].consume({ ...JOB, cost: 1 }, once('a'))).toMatchObject({
      status: 409,
      error: { code: 'IDEMPOTENCY_KEY_REUSED' },
    });
    expect(await nodes[0].left('calls')).toBe(9);

    expect(await nodes[0].consume({ ...JOB, cost: -1 }, once('b'))).toMatchObject({ status: 400 });
    expect(await nodes[0].consume(JOB, once('b'))).toMatchObject({ allowed: false });
    for (const node of nodes.slice(0, 2))
      expect(await node.settle({ id: answers[0].id }, once('c'))).toMatchObject({ settled: true });
    expect(await nodes[1].consume(JOB, once('b')), 'a refusal is not remembered').toMatchObject({
      allowed: true,
    });
  });
});

test('a node that stops frees its slots, and another settles its decisions', async () => {
  const [first, second] = await startPair();
  const { id } = await first.consume(JOB);
  await first.stop();
  expect(await second.settle({ id, cost: 5 })).toMatchObject({ settled: true });
  expect(await second.consume(JOB)).toMatchObject({
    allowed: true,
    limits: { pages: { remaining: 45 } },
  });
});

test('without Redis, a node decides, remembers and settles by itself', async () => {
  const [node, , redis] = await startPair({ limits: { pages: LIMITS.pages } });
  const question = { keys: { pages: 'acme' }, cost: 5 };
  const before = await node.consume(question);
  await redis.kill();
  const during = await node.consume(question, once('a'));
  expect(during).toMatchObject({ allowed: true, degraded: true });
  expect((await node.consume(question, once('a'))).text).toBe(during.text);
  expect(await node.settle({ id: during.id, cost: 1 })).toMatchObject({ settled: true });
  expect(await node.settle({ id: during.id, cost: 1 })).toMatchObject({ settled: false });
  expect(await node.settle({ id: before.id })).toMatchObject({
    status: 503,
    error: { code: 'STORE_UNAVAILABLE' },
  });
});

test('a settlement that Redis recorded is not lost with its answer', async () => {
  const redis = await forThisTest(startRedis());
  let hasCut = false;
  const link = createServer((client) => {
    const server = connect(Number(new URL(redis.url).port), '127.0.0.1');
    for (const socket of [client, server]) socket.on('error', () => {});
    client.pipe(server).pipe(client);
    client.on('data', (bytes) => {
      if (hasCut || !bytes.includes('"swap","settled')) return;
      hasCut = true;
      client.destroy();
    });
  });
  await new Promise((resolve) => link.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => void link.close());
  const node = await start({
    store: { url: `redis://127.0.0.1:${link.address().port}`, timeout: PATIENT },
  });
  const { id } = await node.consume(JOB);
  expect(await node.settle({ id, cost: 80 })).toMatchObject({ status: 503 });
  await expect.poll(() => node.left('pages'), { timeout: 10_000 }).toBe(20);
  expect(await node.settle({ id, cost: 80 })).toMatchObject({ settled: false });
});

test('settling frees a slot whose record is lost, and a claim with no answer is never charged again', async () => {
  const [node, , { admin }] = await startPair();
  const { id } = await node.consume(JOB, once('a'));
  await admin.del(await admin.keys('*record.id.*'));
  expect(await node.settle({ id })).toMatchObject({ error: { code: 'UNKNOWN_ID' } });
  expect(await node.peek(JOB)).toMatchObject({ allowed: true });

  // This is what a node leaves if it dies between the charge and the answer.
  const [claim] = await admin.keys('*record.once.*');
  await admin.set(claim, (await admin.get(claim)).split('{')[0]);
  expect(await node.consume(JOB, once('a'))).toMatchObject({ error: { code: 'OUTCOME_UNKNOWN' } });
  expect(await node.left('calls')).toBe(9);
});

test('a node that holds too many decisions refuses only calls for slots, and says so', async () => {
  const node = await start();
  const { Holds } = built('fronts/decision-api/holds');
  const isFull = vi.spyOn(Holds.prototype, 'isFull', 'get').mockReturnValue(true);
  onTestFinished(() => isFull.mockRestore());
  expect(await node.consume(JOB)).toMatchObject({ status: 503, error: { code: 'TOO_MANY_OPEN' } });
  expect(await node.consume({ keys: { pages: 'acme' } })).toMatchObject({ remaining: 99 });
  expect(node.logs(/nobody has settled/)).toHaveLength(1);
});

test("a decision is a span in its caller's trace", async () => {
  const collector = await startCollector();
  for (const [name, value] of Object.entries(collector.env)) vi.stubEnv(name, value);
  onTestFinished(() => vi.unstubAllEnvs());
  const node = await start();
  await node.consume({ keys: { calls: 'acme' }, cost: 11 }, { traceparent });
  expect(await collector.received(1)).toMatchObject([
    {
      traceId: TRACE_ID,
      attributes: {
        'url.path': '/v1/consume',
        'weirgate.allowed': false,
        'weirgate.tenant': 'acme',
      },
    },
  ]);
});

test('workers on a Cluster share ids and idempotency keys', async () => {
  const cluster = await forThisTest(startCluster());
  const store = { ...cluster.options, timeout: PATIENT };
  const gateway = await spawnGateway({ decisionApi: 0, workers: 2, store, limits: LIMITS });
  const node = withVerbs(gateway, gateway.logs(/^listening/)[0].decisionApi);
  for (let job = 0; job < 4; job++) {
    const answers = await atOnce(3, () => node.consume(JOB, once(`job ${job}`)));
    expect(answers.map(({ allowed }) => allowed)).toEqual([true, true, true]);
    expect(await node.settle({ id: answers[0].id, cost: 1 })).toMatchObject({ settled: true });
    await expect.poll(async () => (await node.peek(JOB)).allowed).toBe(true);
  }
  expect(await node.left('pages')).toBe(96);
  await gateway.stop();
});
