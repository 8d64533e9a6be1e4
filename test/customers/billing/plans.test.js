// Selling an API through the gateway, on one machine and on a fleet.
import { writeFileSync } from 'node:fs';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startShop } from '../../support/customers.js';
import { JWT_SECRET, withClaims } from '../../support/dashboard.js';
import { tempFolder } from '../../support/files.js';
import { PATIENT } from '../../support/fleet.js';
import { policyText } from '../../support/gateway.js';
import { call, startUpstream } from '../../support/http.js';
import { repeat } from '../../support/limits.js';
import { endPeriod, patchForSoon, SOLD, startPricedUpstream } from '../../support/plans.js';
import { startPostgres } from '../../support/postgres.js';
import { startRedis } from '../../support/redis-servers.js';

const DAY = 86_400_000;
const inMs = (ms) => new Date(Date.now() + ms).toISOString();

let [redis, postgres, fleets] = [undefined, undefined, 0];
beforeAll(async () => {
  [redis, postgres] = await Promise.all([startRedis(), startPostgres()]);
});
afterAll(() => Promise.all([redis.stop(), postgres.stop()]));

const PLACES = {
  'one machine': async () => ({}),
  'a fleet': async () => ({
    store: { url: redis.url, timeout: PATIENT, prefix: `fleet${++fleets}` },
    database: await postgres.newDatabase(),
  }),
};

/** Its tenant acme has one consumer, and months that turn in a fortnight, so that no test sees that by chance. */
async function openShop(place, plan, more) {
  const shop = await startShop(await startPricedUpstream(), {
    limits: SOLD,
    quotaPath: '/quota',
    ...(await PLACES[place]()),
    ...more,
  });
  await shop.api('PUT /api/tenants/acme', { plan, billingAnchor: inMs(14 * DAY) });
  return customerOf(shop, await shop.signUp('ann', { tenant: 'acme' }));
}

function customerOf(shop, { key, id }) {
  return Object.assign(shop, {
    key,
    id,
    statuses: (count, path) => repeat(count, async () => (await shop.send(key, path)).status),
    quota: async () => (await shop.send(key, '/quota')).json().limits.monthly,
    patch: (body) => shop.api('PATCH /api/tenants/acme', body),
    grant: (amount, headers) =>
      shop.api('POST /api/tenants/acme/credits', { limit: 'monthly', amount }, headers),
    credits: () => shop.api('GET /api/tenants/acme/credits'),
    usage: async (period = 'current') => (await shop.api(`GET /api/usage?period=${period}`)).usage,
  });
}

describe.each(Object.keys(PLACES))('on %s', (place) => {
  const open = (plan, more) => openShop(place, plan, more);

  test('overage follows the count, up to its number, and is reported apart', async () => {
    const shop = await open('capped');
    await shop.patch({ metadata: { stripe: 'cus_1' } });
    expect(await shop.statuses(6)).toEqual(Array(6).fill(200));
    expect((await shop.send(shop.key)).headers).toMatchObject({
      'x-ratelimit-limit': '5',
      'x-ratelimit-remaining': '0',
    });
    const refusal = await shop.send(shop.key);
    expect(refusal.status).toBe(429);
    expect(Math.round(refusal.headers['retry-after'] / 86_400), 'days to wait').toBe(14);
    expect(await shop.quota()).toMatchObject({ capacity: 5, remaining: 0, overage: 2 });
    const { period } = await shop.api('GET /api/tenants/acme');
    const figures = {
      allowed: 7,
      refused: 1,
      tokens: { monthly: 7 },
      overage: { monthly: 2 },
      metadata: { stripe: 'cus_1' },
    };
    expect(await shop.usage()).toEqual([{ ...period, tenant: 'acme', ...figures, credits: {} }]);
    expect((await shop.api('GET /api/usage?from=2020-01-01')).usage).toMatchObject([figures]);
    expect((await shop.api('GET /api/usage?period=current&format=csv')).text.split('\r\n')).toEqual(
      [
        'from,to,tenant,consumer,allowed,refused,tokens:monthly,overage:monthly,metadata',
        `${period.from},${period.to},acme,,7,1,7,2,"{""stripe"":""cus_1""}"`,
        '',
      ],
    );
    expect((await call(shop.admin, '/metrics')).text).toContain(
      'weirgate_overage_tokens_total{limit="monthly"} 2',
    );
  });

  test('credits are spent after the count, and without them the answer is 402', async () => {
    const shop = await open('mixed');
    expect(await shop.statuses(3)).toEqual([200, 200, 402]);
    expect(await shop.grant(3)).toMatchObject({ status: 201, credits: { monthly: 3 } });
    expect(await shop.statuses(1, '/?status=503')).toEqual([503]);
    await expect.poll(shop.quota).toMatchObject({ capacity: 2, remaining: 0, credits: 3 });
    const { balances } = await shop.api('POST /api/keys/lookup', { key: 'acme' });
    expect(balances).toMatchObject([{ remaining: 0, credits: 3, refuses: false }]);
    expect(await shop.statuses(3)).toEqual([200, 200, 200]);
    const refusal = await shop.send(shop.key);
    expect(refusal.json().error).toMatchObject({ code: 'OUT_OF_CREDITS', limit: 'monthly' });
    expect(refusal.headers).not.toHaveProperty('retry-after');
    expect(await shop.credits()).toMatchObject({
      credits: { monthly: 0 },
      spent: { monthly: 3 },
      ledger: [{ amount: 3 }],
    });
    expect(await shop.usage()).toMatchObject([
      { tokens: { monthly: 5 }, credits: { monthly: 3 }, overage: {} },
    ]);
  });

  test('requests at once get exactly the count and the credits', async () => {
    const costs = [{ match: { path: '/big' }, cost: 3 }];
    const shop = await open('mixed', { limits: { monthly: { ...SOLD.monthly, costs } } });
    expect(
      (await shop.send(shop.key, '/big')).headers['x-ratelimit-remaining'],
      'after a 402',
    ).toBe('2');
    await shop.grant(28);
    const answers = await Promise.all(
      Array.from({ length: 40 }, () => shop.send(shop.key, '/big')),
    );
    expect(answers.filter(({ status }) => status === 200)).toHaveLength(10);
    expect(await shop.quota()).toMatchObject({ remaining: 0, credits: 0 });
  });

  test('a request that another limit refuses spends no credits', async () => {
    const shop = await open('prepaid', { limits: { ...SOLD, burst: { rate: '2/day' } } });
    expect(await shop.statuses(3), 'without credits').toEqual([402, 402, 402]);
    await shop.grant(10);
    expect(await shop.statuses(3)).toEqual([200, 200, 429]);
    expect((await shop.credits()).credits).toEqual({ monthly: 8 });
  });

  test('a cost that is settled afterwards is owed, and the next grant pays it', async () => {
    const shop = await open('mixed');
    await shop.grant(3);
    await shop.send(shop.key, '/?cost=9');
    await expect.poll(async () => (await shop.credits()).credits).toEqual({ monthly: -4 });
    expect((await shop.grant(5)).credits).toEqual({ monthly: 1 });
    expect(await shop.statuses(2)).toEqual([200, 402]);
  });

  test('a cost that is paid only afterwards stops at the end of the overage and of the credits', async () => {
    const shop = await open('capped', { limits: { monthly: { ...SOLD.monthly, cost: 0 } } });
    const spend = async (overage) => {
      expect(await shop.statuses(1, '/?cost=4')).toEqual([200]);
      await expect.poll(shop.quota).toMatchObject(overage);
    };
    await spend({ remaining: 1 });
    await spend({ overage: 3 });
    expect(await shop.statuses(1)).toEqual([429]);
    await shop.patch({ plan: 'mixed' });
    expect(await shop.statuses(1), 'with no credits').toEqual([402]);
    await shop.grant(3);
    await spend({ credits: -1 });
    expect(await shop.statuses(1)).toEqual([402]);
  });

  test('a body that is refused gives two quotas back no more than they took', async () => {
    const daily = { rate: '1/year', algorithm: 'fixed-window', by: 'tenant', overage: 'unlimited' };
    const byBody = { rate: '0/s', match: { body: { kind: 'bad' } } };
    const shop = await open('mixed', { limits: { daily, ...SOLD, byBody } });
    await shop.grant(3);
    await shop.statuses(2);
    const headers = { 'x-api-key': shop.key, 'content-type': 'application/json' };
    const statuses = await repeat(4, async (served) => {
      await call(shop.url, '/', { method: 'POST', headers, body: '{"kind":"bad"}' });
      await expect.poll(async () => (await shop.quota()).credits).toBe(3 - served);
      return shop.statusFor(shop.key);
    });
    expect(statuses).toEqual([200, 200, 200, 402]);
  });

  test.each(['pro', 'mixed'])(
    'on %s, nobody pays for or hears of a count that only reservations had filled',
    async (plan) => {
      const held = [];
      const upstream = await startUpstream((_, response) => held.push(response));
      const monthly = {
        ...SOLD.monthly,
        rate: '100/month',
        cost: 40,
        plans: { pro: { overage: 'unlimited' }, mixed: { overage: 'credits' } },
      };
      const shop = await open(plan, { upstream: upstream.url, limits: { monthly } });
      await shop.grant(1000);
      const answers = await repeat(6, async (i) => {
        const answer = shop.send(shop.key);
        await expect.poll(() => held.length).toBe(i + 1);
        return { answer };
      });
      // Those that went beyond the count end first, while it is still full.
      for (const { answer } of answers.toReversed()) {
        held.pop().writeHead(200, { 'x-cost': '2' }).end();
        await answer;
      }
      await expect
        .poll(shop.quota)
        .toMatchObject(
          plan === 'pro' ? { remaining: 88, overage: 0 } : { remaining: 88, credits: 1000 },
        );
      const [{ tokens, overage, credits }] = await shop.usage();
      expect({ tokens, overage, credits }).toEqual({
        tokens: { monthly: 12 },
        overage: {},
        credits: {},
      });
      expect((await shop.api('GET /api/events')).events).toEqual([]);
    },
  );

  test('a reset gives no overage back', async () => {
    const shop = await open('pro');
    await shop.statuses(8);
    await shop.api('POST /api/keys/reset', { key: 'acme', limit: 'monthly' });
    // A stop looks at every count once more.
    const again = customerOf(await shop.restart(), shop);
    expect(await again.quota()).toMatchObject({ remaining: 5, overage: 3 });
    expect(await again.usage()).toMatchObject([{ overage: { monthly: 3 } }]);
  });

  test('a cost that was settled beyond a reserved count moves back, and gives its event', async () => {
    const held = [];
    const upstream = await startUpstream((_, response) => held.push(response));
    const shop = await open('pro', {
      upstream: upstream.url,
      limits: { monthly: { ...SOLD.monthly, rate: '100/month', cost: 50 } },
    });
    const answers = await repeat(3, async (i) => {
      const answer = shop.send(shop.key);
      await expect.poll(() => held.length).toBe(i + 1);
      return { answer };
    });
    for (const cost of [95, 1, 1]) {
      held.pop().writeHead(200, { 'x-cost': cost }).end();
      await answers.pop().answer;
    }
    await expect.poll(shop.quota).toMatchObject({ remaining: 3, overage: 0 });
    await expect
      .poll(async () =>
        (await shop.api('GET /api/events')).events.map(({ data }) => data.threshold),
      )
      .toEqual([80]);
  });

  test('a policy that would strand credits is refused until they are gone', async () => {
    const shop = await open('prepaid');
    await shop.grant(2);
    await shop.statuses(1);
    await shop.credits();
    writeFileSync(shop.file, policyText({ ...shop.settings, limits: { renamed: SOLD.monthly } }));
    await shop.reload();
    expect((await shop.api('GET /api/status')).reloadError).toMatch(
      /tenant acme has credits for the limit monthly/,
    );
    await shop.grant(-1);
    await expect
      .poll(async () => (await shop.api('GET /api/status')).limits[0].name)
      .toBe('renamed');
  });

  test('a period can be asked for by a time, and stays when its tenant is removed', async () => {
    const shop = await open('pro');
    await shop.statuses(6);
    const rows = await shop.usage();
    await shop.api('DELETE /api/consumers/ann');
    await shop.api('DELETE /api/tenants/acme');
    const again = customerOf(await shop.restart(), shop);
    expect(await again.usage(inMs(-DAY))).toEqual(rows);
    expect(await again.usage(inMs(-40 * DAY))).toEqual([]);
    expect(
      (await again.api('POST /api/import', (await again.api('GET /api/export')).text)).status,
    ).toBe(200);
  });

  test('a grant with one Idempotency-Key is made once, and no more can be taken than is left', async () => {
    const shop = await open('prepaid');
    const once = { 'idempotency-key': 'payment-1' };
    await Promise.all([shop.grant(5, once), shop.grant(5, once)]);
    expect((await shop.grant(6, once)).status).toBe(409);
    await shop.statuses(2);
    expect((await shop.grant(-4)).error.message).toBe(
      'amount: would take away more than the balance of 3',
    );
    expect((await shop.grant(-2)).credits).toEqual({ monthly: 1 });
    expect(await shop.statuses(2)).toEqual([200, 402]);
    expect((await shop.api('GET /api/tenants/acme/credits?limit=1')).next).toBe('1');
  });

  test('all of it outlives a restart, and an export into an empty node', async () => {
    const shop = await open('mixed');
    await shop.patch({ metadata: { id: 7 }, next: { plan: 'pro', at: inMs(DAY) } });
    await shop.grant(4);
    await shop.statuses(5);
    const paused = await shop.api('POST /api/consumers/ann/keys', {});
    await shop.api(`PATCH /api/consumers/ann/keys/${paused.id}`, { paused: true });
    await expect.poll(async () => (await shop.api('GET /api/events')).events.length).toBe(2);
    const stateOf = async (node) => ({
      tenant: (await node.api('GET /api/tenants/acme')).text,
      credits: (await node.credits()).text,
      events: (await node.api('GET /api/events')).events.map(({ id }) => id),
      quota: { ...(await node.quota()), resetMs: 0 },
      usage: await node.usage(),
    });
    const [before, file] = [await stateOf(shop), (await shop.api('GET /api/export')).text];
    const other = customerOf(
      await startShop(await startPricedUpstream(), {
        ...shop.settings,
        ...(await PLACES[place]()),
      }),
      shop,
    );
    for (const _ of [1, 2]) expect((await other.api('POST /api/import', file)).status).toBe(200);
    for (const node of [customerOf(await shop.restart(), shop), other]) {
      expect(await stateOf(node)).toEqual(before);
      expect(await node.statuses(2)).toEqual([200, 402]);
      expect(await node.statusFor(paused.key)).toBe(401);
    }
  });

  test("a period ends at the tenant's anchor, and a new anchor gives nothing back before that", async () => {
    const shop = await open('pro');
    await shop.statuses(7);
    const { period: first } = await shop.api('GET /api/tenants/acme');
    expect((await shop.patch({ billingAnchor: inMs(-1000) })).period.from).toBe(first.from);
    expect(await shop.quota()).toMatchObject({ remaining: 0, overage: 2 });
    const { to: billingAnchor } = await endPeriod(shop);
    expect(await shop.quota()).toMatchObject({ remaining: 5, overage: 0 });
    await shop.statuses(1);
    expect(await shop.usage('previous')).toMatchObject([
      { from: first.from, to: billingAnchor, allowed: 7, overage: { monthly: 2 } },
    ]);
    expect(await shop.usage()).toMatchObject([{ from: billingAnchor, allowed: 1, overage: {} }]);
  });

  test('a trial ends by itself, and keeps what it has spent', async () => {
    const shop = await open('pro');
    await shop.statuses(6);
    const { at } = await patchForSoon(
      shop,
      (at) => ({ next: { plan: null, at } }),
      ({ status }) => status === 200,
    );
    await expect.poll(() => shop.statusFor(shop.key), { interval: 200 }).toBe(429);
    expect(await shop.api('GET /api/tenants/acme')).toMatchObject({ plan: null, next: null });
    const changes = async () =>
      (await shop.api('GET /api/events')).events.filter(({ type }) => type === 'plan.changed');
    await expect
      .poll(changes)
      .toMatchObject([
        { timestamp: at, data: { tenant: 'acme', plan: null, previousPlan: 'pro' } },
      ]);
    const { changes: audit } = await shop.api('GET /api/audit?tenant=acme&order=newest&limit=2');
    expect(audit.map(({ action }) => action)).toEqual([
      'moved a tenant to its next plan',
      'changed a tenant',
    ]);
  });

  test("the next owner of a name has none of the last one's credits", async () => {
    const shop = await open('prepaid');
    await shop.grant(5);
    await shop.statuses(2);
    await shop.api('DELETE /api/consumers/ann');
    await shop.api('DELETE /api/tenants/acme');
    const again = customerOf(shop, await shop.signUp('bob', { tenant: 'acme', plan: 'prepaid' }));
    expect(await again.statuses(1)).toEqual([402]);
    expect((await again.grant(1)).credits).toEqual({ monthly: 1 });
    expect(await again.statuses(2)).toEqual([200, 402]);
  });

  test('a report by period has every customer once, in pages', async () => {
    const shop = await open('pro');
    const callers = [
      ['ann', shop],
      ['bob', await shop.signUp('bob', { tenant: 'acme' })],
      ['solo', await shop.signUp('solo', {})],
      ['zoe', await shop.signUp('zoe', { tenant: 'émile' })],
    ];
    for (const [, { key }] of callers) await shop.send(key);
    const rows = [];
    for (let after = ''; after !== null; ) {
      const page = await shop.api(`GET /api/usage?period=current&limit=1&after=${after}`);
      rows.push(
        ...page.usage.map(({ tenant, consumer, allowed }) => ({ tenant, consumer, allowed })),
      );
      after = page.next;
    }
    expect(rows).toEqual([
      { tenant: null, consumer: 'solo', allowed: 1 },
      { tenant: 'acme', allowed: 2 },
      { tenant: 'émile', allowed: 1 },
    ]);
  });
});

test('Redis keeps a count until the end of a period that a new anchor has made longer', async () => {
  const shop = await openShop('a fleet', 'pro');
  await shop.statuses(6);
  await shop.patch({ billingAnchor: inMs(20 * DAY) });
  const client = new Redis(redis.url);
  const keys = await client.keys(`${shop.settings.store.prefix}:*monthly*=acme`);
  const days = await Promise.all(
    keys.map(async (key) => Math.round((await client.pttl(key)) / DAY)),
  );
  client.disconnect();
  expect(days).toEqual([20, 20]);
});

test('a machine that joins a fleet brings its credits and its events', async () => {
  const shop = await openShop('one machine', 'mixed', { state: tempFolder() });
  await shop.grant(3);
  await shop.statuses(4);
  await expect.poll(async () => (await shop.api('GET /api/events')).events.length).toBe(2);
  const { events } = await shop.api('GET /api/events');
  await shop.stop();
  const node = customerOf(
    await startShop(await startPricedUpstream(), {
      ...shop.settings,
      ...(await PLACES['a fleet']()),
    }),
    shop,
  );
  expect((await node.api('GET /api/events')).events).toEqual(events);
  expect(await node.credits()).toMatchObject({ credits: { monthly: 1 } });
  expect(await node.statuses(2)).toEqual([200, 402]);
});

test('a consumer without a tenant has its own anchor and credits, and a token has those of its tenant', async () => {
  const limits = { ...SOLD, own: { ...SOLD.monthly, by: 'consumer', match: { path: '/own' } } };
  limits.monthly = {
    ...SOLD.monthly,
    except: { path: '/own' },
    plans: { paid: SOLD.monthly.plans.prepaid },
  };
  const shop = await openShop('one machine', 'paid', {
    limits,
    jwt: { secret: JWT_SECRET, tenantClaim: 'org' },
  });
  const { key } = await shop.signUp('solo', { plan: 'mixed', billingAnchor: inMs(3 * DAY) });
  await shop.api('POST /api/consumers/solo/credits', { limit: 'own', amount: 1 });
  const answers = await repeat(4, () => shop.send(key, '/own'));
  expect(answers.map(({ status }) => status)).toEqual([200, 200, 200, 402]);
  expect(Math.round((answers[0].headers['x-ratelimit-reset'] * 1000 - Date.now()) / DAY)).toBe(3);
  await shop.grant(1);
  const headers = await withClaims({ org: 'acme' });
  expect(await repeat(2, async () => (await call(shop.url, '/', { headers })).status)).toEqual([
    200, 402,
  ]);
});

test('a caller who is known only by its address gets no overage', async () => {
  const limits = { monthly: { ...SOLD.monthly, overage: 'unlimited' } };
  const shop = await openShop('one machine', undefined, { limits, unknownCallers: 'limit' });
  expect((await repeat(6, () => call(shop.url))).at(-1).status).toBe(429);
});

test('a paused key gets a 401, even where strangers are let in, until it is resumed', async () => {
  const shop = await openShop('one machine', 'pro', { unknownCallers: 'limit' });
  const pause = (paused) => shop.api(`PATCH /api/consumers/ann/keys/${shop.id}`, { paused });
  expect(await pause(true)).toMatchObject({ id: shop.id, paused: true });
  const refusal = await shop.send(shop.key);
  expect([refusal.status, refusal.json().error.code]).toEqual([401, 'KEY_PAUSED']);
  await pause(false);
  expect(await shop.statuses(1)).toEqual([200]);
});

test('a patch changes only what it names', async () => {
  const shop = await openShop('one machine', 'pro');
  const [until, at] = [inMs(DAY), inMs(2 * DAY)];
  await shop.patch({
    metadata: { a: { b: 1, c: 2 }, d: 3 },
    limits: { monthly: { rate: '9/month' } },
    until,
    next: { plan: 'mixed', at: until },
  });
  const headers = { 'content-type': 'application/merge-patch+json' };
  const body = {
    metadata: { a: { b: null }, d: [null] },
    limits: { monthly: { overage: 3 } },
    next: { at },
  };
  expect(await shop.api('PATCH /api/tenants/acme', body, headers)).toMatchObject({
    plan: 'pro',
    limits: { monthly: { rate: '9/month', overage: 3 } },
    until,
    next: { plan: 'mixed', at },
    billingAnchor: expect.any(String),
  });
  const {
    metadata,
    limits,
    until: lapse,
    next,
  } = await shop.patch({ limits: { monthly: null }, next: null });
  expect({ metadata, limits, lapse, next }).toEqual({
    metadata: { a: { c: 2 }, d: [null] },
    limits: {},
    lapse: null,
    next: null,
  });
  expect((await shop.api('PATCH /api/tenants/nobody', {})).status).toBe(404);
});

test('a bad value gets a 400 that names its field, and changes nothing', async () => {
  const shop = await openShop('one machine', 'prepaid');
  const [tenant, credits] = ['PATCH /api/tenants/acme', 'POST /api/tenants/acme/credits'];
  const stored = async () =>
    (await shop.api('GET /api/export')).text
      .split('\n')
      .filter((line) => /"(tenant|consumer|key|grant)",/.test(line));
  const before = await stored();
  for (const [line, body, field] of [
    [tenant, { billingAnchor: '31 January' }, 'billingAnchor'],
    [tenant, { billingAnchor: 1_800_000_000 }, 'billingAnchor'],
    [tenant, { billingAnchor: '2027-02-30T00:00:00Z' }, 'billingAnchor'],
    [tenant, { billingAnchor: '0001-01-01' }, 'billingAnchor'],
    [tenant, { plan: 'pro', next: { plan: 'gold', at: inMs(DAY) } }, 'next.plan'],
    [tenant, { next: { at: inMs(DAY) } }, 'next.plan'],
    [tenant, { next: { plan: 'pro' } }, 'next.at'],
    [tenant, { next: { plan: 'pro', at: inMs(-DAY) } }, 'next.at'],
    [tenant, { nxet: null }, 'nxet'],
    [tenant, { metadata: [1] }, 'metadata'],
    [tenant, { metadata: { text: 'é'.repeat(2100) } }, 'metadata'],
    [tenant, { metadata: { text: '\0' } }, 'metadata'],
    [tenant, '{"metadata":{"id":12345678901234567890}}', 'metadata'],
    [tenant, `{"metadata":${'{"a":'.repeat(2000)}1${'}'.repeat(2001)}`, 'metadata'],
    [tenant, { limits: { monthly: { overage: 'lots' } } }, 'limits.monthly.overage'],
    ['PATCH /api/consumers/ann', { billingAnchor: inMs(0) }, 'billingAnchor'],
    ['PATCH /api/consumers/ann', { next: { plan: 'pro', at: inMs(DAY) } }, 'next'],
    [`PATCH /api/consumers/ann/keys/${shop.id}`, { paused: 'yes' }, 'paused'],
    [credits, { limit: 'daily', amount: 1 }, 'limit'],
    [credits, { amount: 1 }, 'limit'],
    ...[0, 1.5, '5', 1e13, -1].map((amount) => [credits, { limit: 'monthly', amount }, 'amount']),
    [credits, { limit: 'monthly', amount: 1, reason: 'x'.repeat(501) }, 'reason'],
    ['POST /api/consumers/ann/credits', { limit: 'monthly', amount: 1 }, 'limit'],
    ['GET /api/usage?period=next', undefined, 'period'],
    ['GET /api/usage?period=current&from=2027-01-01', undefined, 'from'],
  ]) {
    const { status, error } = await shop.api(line, body);
    expect(
      { status, field: error?.message.split(':')[0] },
      `${line} ${JSON.stringify(body)}`,
    ).toEqual({ status: 400, field });
  }
  expect(await stored()).toEqual(before);
});

test.each([
  [
    { limits: { a: { rate: '5/min', by: 'tenant', overage: 5 } } },
    /overage: needs algorithm: fixed-window/,
  ],
  [
    { limits: { a: { ...SOLD.monthly, by: ['tenant', 'ip'] } } },
    /notifyAt: needs by: tenant or by: consumer/,
  ],
  [{ limits: { a: { ...SOLD.monthly, sync: 'leased' } } }, /needs sync: exact/],
  [
    { limits: { a: { ...SOLD.monthly, overage: -1 } } },
    /overage: must be unlimited, credits, or a whole number/,
  ],
  [{ limits: { a: { ...SOLD.monthly, notifyAt: 0.8 } } }, /notifyAt.*must be a percentage/],
  [{ limits: { 'a (overage)': { rate: '5/min' } } }, /ends like the name of a quota's overage/],
  [{ limits: SOLD, store: 'redis://127.0.0.1:1' }, /overage: needs a database/],
  [
    { webhooks: { url: 'https://example.com', secret: 'hunter2' } },
    /secret.*must be at least 24 bytes in base64/,
  ],
  [
    { webhooks: { url: 'example.com', secret: 'a'.repeat(32) } },
    /url: must be an http or https URL/,
  ],
])('the policy %j is refused', async (settings, problem) => {
  await expect(startShop({ url: 'http://127.0.0.1:1' }, settings)).rejects.toThrow(problem);
});
