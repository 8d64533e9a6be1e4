import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { openApiDocument } from '../../src/admin/api/openapi.ts';
import { hashed } from '../support/admin.js';
import { PLANS, startShop } from '../support/customers.js';
import { forThisTest } from '../support/fleet.js';
import { policyText } from '../support/gateway.js';
import { call, startUpstream } from '../support/http.js';
import { repeat } from '../support/limits.js';
import { OPENAPI } from '../support/openapi.js';
import { startPostgres } from '../support/postgres.js';
import { spawnGateway } from '../support/processes.js';
import { startRedis } from '../support/redis-servers.js';

const setUp = async (settings, handler) => startShop(await startUpstream(handler), settings);
const capacityFor = async (shop, key) => (await shop.send(key)).headers['x-ratelimit-limit'];
const PRO = { keys: [hashed('us-key')], tenant: 'us', plan: 'pro' };
const LISTED = { consumers: { ci: { keys: [hashed('ci-key')], tenant: 'us' } } };

test('the OpenAPI file is what `npm run schema` writes from the table of routes', () => {
  expect(OPENAPI).toEqual(JSON.parse(JSON.stringify(openApiDocument())));
});

test('a customer signs up, spends its quota, upgrades, and loses its key, through kill -9', async () => {
  let shop = await startShop(await startUpstream(), {}, spawnGateway);
  const { key, id } = await shop.signUp('ann', { tenant: 'acme' });
  expect(await repeat(6, () => shop.statusFor(key))).toEqual([200, 200, 200, 200, 200, 429]);
  expect(await shop.api('PUT /api/tenants/acme', { plan: 'Pro' })).toMatchObject({
    name: 'acme',
    plan: 'pro',
  });
  expect((await shop.send(key)).headers['x-ratelimit-remaining']).toBe('999994');
  const second = await shop.api('POST /api/consumers/ann/keys', { hash: hashed('second') });
  await shop.api(`DELETE /api/consumers/ann/keys/${id}`);

  shop = await shop.restart('SIGKILL');
  expect([await shop.statusFor(key), await shop.statusFor('second')]).toEqual([401, 200]);
  expect(await shop.api('GET /api/consumers/ann')).toMatchObject({
    tenant: 'acme',
    plan: 'pro',
    keys: [{ id: second.id }],
  });
  const folder = join(dirname(shop.file), 'policy.state');
  for (const name of readdirSync(folder))
    expect(readFileSync(join(folder, name)).includes(key)).toBe(false);

  expect((await shop.api('DELETE /api/tenants/acme')).error.code).toBe('IN_USE');
  await shop.api('DELETE /api/consumers/ann');
  await shop.api('PUT /api/consumers/ann', {});
  expect([
    await shop.statusFor('second'),
    (await shop.api('DELETE /api/tenants/acme')).status,
  ]).toEqual([401, 204]);
});

test("a tenant's own numbers lapse, a consumer's outrank them, and a key expires", async () => {
  const shop = await setUp({ limits: { pace: { rate: '10/h', by: 'consumer' } } });
  const until = Date.now() + 4000;
  const [ann, bob] = [
    await shop.signUp('ann', { tenant: 't' }),
    await shop.signUp('bob', { tenant: 't', limits: { pace: { burst: 30 } } }),
  ];
  const brief = await shop.api('POST /api/consumers/ann/keys', {
    expiresAt: new Date(until).toISOString(),
  });
  await shop.api('PUT /api/tenants/t', {
    limits: { pace: { burst: 20 } },
    until: new Date(until).toISOString(),
  });
  const capacities = () => Promise.all([ann, bob, brief].map(({ key }) => capacityFor(shop, key)));
  expect(await capacities()).toEqual(['20', '30', '20']);
  await sleep(until - Date.now() + 50);
  expect(await capacities()).toEqual(['10', '30', undefined]);
});

test('bad input gets a 400 that names the field, and changes nothing', async () => {
  const shop = await setUp();
  await shop.signUp('ann', { tenant: 'acme', plan: 'pro' });
  const before = (await shop.api('GET /api/export')).text;
  for (const [line, body, field] of [
    ['PUT /api/tenants/a', { plan: 'gold' }, 'plan'],
    ['PUT /api/tenants/a', { paln: 'pro' }, 'paln'],
    ['PUT /api/tenants/a', { limits: { other: { rate: '1/s' } } }, 'limits.other'],
    ['PUT /api/tenants/a', { limits: { monthly: { rate: '5/day' } } }, 'limits.monthly.rate'],
    ['PUT /api/tenants/a', { limits: { monthly: 'unlimited' }, until: 'tomorrow' }, 'until'],
    ['PUT /api/tenants/a%0Ab', {}, 'name'],
    [`PUT /api/tenants/${'a'.repeat(65)}`, {}, 'name'],
    ['PUT /api/consumers/b', { tenant: 'acme', plan: 'staff' }, 'plan'],
    ['PUT /api/consumers/b', { plan: 'pro' }, 'tenant'],
    ['PUT /api/consumers/b', { tenant: 'new', limits: { monthly: 'unlimited' } }, 'limits.monthly'],
    ['POST /api/consumers/ann/keys', { hash: 'hunter2' }, 'hash'],
    ['POST /api/consumers/ann/keys', { expiresAt: '2001-01-01' }, 'expiresAt'],
    ['POST /api/bans', { ip: '10.0.0.0/40', for: '1h' }, 'ip'],
    ['POST /api/bans', { consumer: 'nobody', for: '1h' }, 'consumer'],
    ['POST /api/bans', { consumer: 'ann' }, 'for'],
    ['GET /api/usage?from=2027-02-30', undefined, 'from'],
    ['GET /api/consumers?limit=0', undefined, 'limit'],
  ]) {
    const { status, error } = await shop.api(line, body);
    expect([status, error.message.split(':')[0], error.message.includes('hunter2')], line).toEqual([
      400,
      field,
      false,
    ]);
  }
  expect((await shop.api('GET /api/export')).text).toBe(before);
});

test("the policy file's customers are listed and read-only, and lists are paged and searched", async () => {
  const shop = await setUp(LISTED);
  await repeat(7, (i) =>
    shop.api(`PUT /api/consumers/user${6 - i}`, { tenant: i % 2 ? 'odd' : 'us' }),
  );
  for (const line of [
    'PUT /api/consumers/ci',
    'DELETE /api/consumers/ci',
    'POST /api/consumers/ci/keys',
    'PUT /api/tenants/us',
  ]) {
    expect((await shop.api(line)).error.code).toBe('READ_ONLY');
  }
  expect(
    (await shop.api('POST /api/consumers/user1/keys', { hash: hashed('ci-key') })).status,
  ).toBe(409);
  const pageOf = async (query) => {
    const { consumers, next } = await shop.api(`GET /api/consumers?${query}`);
    return [consumers.map(({ name }) => name).join(), next];
  };
  expect(await pageOf('limit=2')).toEqual(['ci,user0', 'user0']);
  expect(await pageOf('limit=2&after=user4')).toEqual(['user5,user6', null]);
  expect([await pageOf('search=ER3'), await pageOf('tenant=odd')]).toEqual([
    ['user3', null],
    ['user1,user3,user5', null],
  ]);
  expect((await shop.api('GET /api/tenants')).tenants).toMatchObject([
    { name: 'odd', source: 'api' },
    { name: 'us', source: 'policy' },
  ]);
  for (const line of ['GET /api/status', 'GET /api/top', 'GET /api/tenants/us'])
    expect((await shop.api(line)).status).toBe(200);
  expect((await shop.api('POST /api/keys/lookup', { key: 'odd' })).balances).toMatchObject([
    { key: '=odd' },
  ]);
});

test('a change with an Idempotency-Key happens once, and is logged with who made it', async () => {
  const shop = await setUp({
    admin: { listen: '127.0.0.1:0', token: { billing: 'secret', ann: 'other' } },
  });
  const headers = { authorization: 'Bearer secret', 'idempotency-key': 'k1' };
  await shop.api('PUT /api/consumers/a', {}, { authorization: 'Bearer other' });
  const [first, again] = await repeat(2, () => shop.api('POST /api/consumers/a/keys', {}, headers));
  expect([again.status, again.id, again.key]).toEqual([201, first.id, undefined]);
  expect((await shop.api('PUT /api/consumers/b', {}, headers)).error.code).toBe(
    'IDEMPOTENCY_KEY_REUSED',
  );
  await expect
    .poll(() => shop.logs(/a consumer|a key/))
    .toMatchObject([
      { by: 'ann', consumer: 'a' },
      { by: 'billing', peer: '127.0.0.1', id: first.id },
    ]);
  expect(shop.lines.join()).not.toContain(first.key);
});

test('a reload that would remove a plan in use is refused, and says who is on it', async () => {
  const shop = await setUp();
  const { key } = await shop.signUp('ann', { tenant: 'acme', plan: 'pro' });
  writeFileSync(
    shop.file,
    policyText({ ...shop.settings, limits: { monthly: { ...PLANS.monthly, plans: {} } } }),
  );
  await expect
    .poll(async () => (await shop.api('GET /api/nodes')).nodes[0].reloadError)
    .toMatch(/plan pro, which is in use by tenant acme/);
  expect(await capacityFor(shop, key)).toBe('1000000');
});

test.each([
  [
    { consumers: { ci: { keys: [hashed('k')], tenant: 'acme' }, us: PRO } },
    /override .* tenant acme/,
  ],
  [{ consumers: undefined }, /tenant us would lose its plan/],
  [{ limits: { renamed: PLANS.monthly } }, /tenant acme has its own numbers for the limit monthly/],
])("a reload with %j would change customers' numbers, and is refused", async (change, problem) => {
  const shop = await setUp({ consumers: { us: PRO } });
  await shop.api('PUT /api/tenants/acme', { limits: { monthly: { rate: '2/month' } } });
  await shop.signUp('ann', { tenant: 'us' });
  writeFileSync(shop.file, policyText({ ...shop.settings, ...change }));
  await expect
    .poll(async () => (await shop.api('GET /api/nodes')).nodes[0].reloadError)
    .toMatch(problem);
});

test('an export keeps what was spent on a larger plan', async () => {
  const [from, to] = [await setUp(), await setUp()];
  const { key } = await from.signUp('ann', { tenant: 'acme', plan: 'pro' });
  await repeat(20, () => from.send(key));
  await from.api('PUT /api/tenants/acme', {});
  expect(await from.statusFor(key)).toBe(429);
  await to.api('POST /api/import', (await call(from.admin, '/api/export')).text);
  expect(await to.statusFor(key)).toBe(429);
  await to.api('PUT /api/tenants/acme', { plan: 'pro' });
  expect((await to.send(key)).headers['x-ratelimit-remaining']).toBe('999979');
});

test('a key that an import left without its consumer never works for a later one', async () => {
  const shop = await setUp();
  const id = hashed('old').slice('sha256:'.length);
  const key = { type: 'key', id, version: 1, value: { consumer: 'ann', createdAt: 1 } };
  const lines = [{ type: 'weirgate-export', format: 1 }, key, { type: 'end' }];
  const file = lines.map((line) => JSON.stringify(line)).join('\n');
  expect((await shop.api('POST /api/import', file)).imported).toBe(1);
  await shop.signUp('ann');
  expect(await shop.statusFor('old')).toBe(401);
});

test("bans shut out an address, a consumer or a tenant, and a limit's own are listed too", async () => {
  const shop = await setUp({
    trustedProxies: 1,
    limits: { strict: { rate: '1/s', ban: '1h', match: { path: '/strict' } } },
  });
  const { key } = await shop.signUp('ann', { tenant: 'acme' });
  const from = (ip) =>
    shop.send(key, '/', { headers: { 'x-api-key': key, 'x-forwarded-for': ip } });
  for (const [subject, ip] of [
    [{ ip: '10.1.0.0/16' }, '10.1.2.3'],
    [{ ip: '2001:db8::1' }, '2001:db8::2'],
    [{ consumer: 'ann' }, '10.0.0.1'],
    [{ tenant: 'acme' }, '10.0.0.1'],
  ]) {
    const { id } = await shop.api('POST /api/bans', { ...subject, for: '2h', reason: 'abuse' });
    const answer = await from(ip);
    expect([answer.status, answer.json().error.code, answer.headers['retry-after'] > 7100]).toEqual(
      [403, 'BANNED', true],
    );
    expect((await from('10.2.0.1')).status).toBe(subject.ip ? 200 : 403);
    await shop.api(`DELETE /api/bans/${id}`);
    expect((await from(ip)).status).toBe(200);
  }
  await expect.poll(async () => (await shop.send(key, '/strict')).status).toBe(429);
  const { bans } = await shop.api('GET /api/bans');
  expect(bans).toMatchObject([{ limit: 'strict', key: '127.0.0.1' }]);
  await shop.api(`DELETE /api/bans/${bans[0].id}`);
  expect((await shop.send(key, '/strict')).status).toBe(200);
});

describe('usage', () => {
  const limits = {
    ...PLANS,
    llm: {
      rate: '1000/h',
      by: 'consumer',
      cost: 100,
      settle: 'header:x-cost',
      plans: { staff: 'unlimited' },
    },
  };
  const costing = (_, response) => response.setHeader('x-cost', 7).end();

  test('counts what was served and settled, under unlimited plans too, and outlasts a restart', async () => {
    const upstream = await startUpstream(costing);
    let shop = await startShop(upstream, { limits });
    const [ann, bob, eve] = [
      await shop.signUp('ann', { tenant: 'acme' }),
      await shop.signUp('bob', { tenant: 'acme' }),
      await shop.signUp('eve', { plan: 'staff' }),
    ];
    for (const { key } of [ann, ann, ann, bob, eve]) await shop.send(key);
    shop = await shop.restart();
    for (const { key } of [bob, bob]) await shop.send(key);
    upstream.stop();
    expect(await shop.statusFor(eve.key)).toBe(502);
    expect((await shop.api('GET /api/usage?by=tenant')).usage).toMatchObject([
      { tenant: null, allowed: 1, refused: 0, tokens: { monthly: 1, llm: 7 } },
      {
        day: new Date().toISOString().slice(0, 10),
        tenant: 'acme',
        allowed: 5,
        refused: 1,
        tokens: { monthly: 5, llm: 35 },
      },
    ]);
    expect(
      (await shop.api('GET /api/usage?by=consumer&tenant=acme')).usage.map(
        ({ allowed }) => allowed,
      ),
    ).toEqual([3, 2]);
  });

  test('keeps names as text in a CSV', async () => {
    const shop = await setUp();
    for (const name of ['=SUM(A1)', '007', '42', 'a,"b"', 'zoë'])
      await shop.send((await shop.signUp(name)).key);
    const lines = (await shop.api('GET /api/usage?format=csv')).text.split('\r\n');
    expect(lines[0]).toBe('\ufeffday,tenant,allowed,refused,tokens:monthly');
    expect(lines.slice(1, -1).map((line) => line.slice(11, -6))).toEqual([
      "'007",
      '42',
      "'=SUM(A1)",
      '"a,""b"""',
      'zoë',
    ]);
  });

  test('of its own is shown to a caller at quotaPath, which costs it nothing', async () => {
    const shop = await setUp({
      quotaPath: '/rate_limit',
      limits: { ...PLANS, address: { rate: '9/day' }, all: { rate: '9/day', by: 'global' } },
    });
    const { key } = await shop.signUp('ann');
    await shop.send(key);
    expect((await repeat(2, () => shop.send(key, '/rate_limit')))[1].json()).toEqual({
      limits: {
        monthly: { capacity: 5, remaining: 4, resetMs: expect.any(Number) },
        address: { capacity: 9, remaining: 6, resetMs: expect.any(Number) },
      },
    });
    expect((await call(shop.url, '/rate_limit')).status).toBe(401);
  });

  test('moves with the customers from one machine to Redis and its workers, once', async () => {
    const upstream = await startUpstream();
    const alone = await startShop(upstream);
    const [ann, gone] = [await alone.signUp('ann'), await alone.signUp('gone')];
    await repeat(4, () => alone.send(ann.key));
    await alone.api(`DELETE /api/consumers/gone/keys/${gone.id}`);
    await alone.api('POST /api/bans', { ip: '192.0.2.1', for: '1h' });
    const { text: file } = await alone.api('GET /api/export');

    const redis = await forThisTest(startRedis());
    const fleet = await startShop(
      upstream,
      {
        store: { url: redis.url, timeout: '20s' },
        database: (await forThisTest(startPostgres())).url,
        workers: 2,
      },
      spawnGateway,
    );
    for (const [bad, fault] of [
      [file.slice(0, -30), /cut short/],
      [file.replace(/.*\n$/, ''), /^the last line/],
      [file.replace('"type":"ban"', '"type":"bann"'), /^line \d+: type/],
      [file.replace('"format":2', '"format":3'), /later version/],
    ]) {
      expect((await fleet.api('POST /api/import', bad)).error.message).toMatch(fault);
    }
    expect((await fleet.api('GET /api/consumers')).consumers).toEqual([]);
    const saved = `\ufeff${file.replaceAll('\n', '\r\n\r\n')}`;
    expect(
      (await repeat(2, () => fleet.api('POST /api/import', saved))).map(({ imported }) => imported),
    ).toEqual([9, 0]);
    for (const line of ['GET /api/usage', 'GET /api/consumers', 'GET /api/bans'])
      expect((await fleet.api(line)).text).toBe((await alone.api(line)).text);
    await sleep(1500);
    expect([
      await fleet.statusFor(gone.key),
      await fleet.statusFor(ann.key),
      await fleet.statusFor(ann.key),
    ]).toEqual([401, 200, 429]);
  });
});
