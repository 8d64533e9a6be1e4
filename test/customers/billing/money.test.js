// Budgets in money, as an operator and a caller write and read them.
import { writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { hashed } from '../../support/admin.js';
import { startShop } from '../../support/customers.js';
import { inDays } from '../../support/dashboard.js';
import { PATIENT } from '../../support/fleet.js';
import { policyText } from '../../support/gateway.js';
import { call, startUpstream } from '../../support/http.js';
import { repeat } from '../../support/limits.js';
import { BUDGET, chat, PRICES } from '../../support/money.js';
import { startPostgres } from '../../support/postgres.js';
import { provider } from '../../support/provider.js';
import { startRedis } from '../../support/redis-servers.js';

let [redis, postgres, fleets] = [undefined, undefined, 0];
beforeAll(async () => {
  [redis, postgres] = await Promise.all([startRedis(), startPostgres()]);
});
afterAll(() => Promise.all([redis.stop(), postgres.stop()]));

const newStore = () => ({ url: redis.url, timeout: PATIENT, prefix: `fleet${++fleets}` });
const PLACES = {
  'one machine': async () => ({}),
  'a fleet': async () => ({ store: newStore(), database: await postgres.newDatabase() }),
};

const startPriced = async (more) =>
  startShop(await startUpstream(provider), {
    prices: PRICES,
    limits: { budget: BUDGET },
    quotaPath: '/quota',
    ...more,
  });

async function openShop(place, plan, more) {
  const shop = await startPriced({ ...(await PLACES[place]()), ...more });
  await shop.api('PUT /api/tenants/acme', { plan, billingAnchor: inDays(14) });
  const { key } = await shop.signUp('ann', { tenant: 'acme' });
  return Object.assign(shop, {
    key,
    chat: (model) => chat(shop.url, key, model),
    statuses: (count) => repeat(count, async () => (await shop.chat()).status),
    quota: async () => (await shop.send(key, '/quota')).json(),
    grant: (amount) => shop.api('POST /api/tenants/acme/credits', { limit: 'budget', amount }),
    usage: async () => (await shop.api('GET /api/usage?period=current')).usage,
    async useBudget(budget) {
      writeFileSync(shop.file, policyText({ ...shop.settings, limits: { budget } }));
      await shop.reload();
    },
  });
}

describe.each(Object.keys(PLACES))('on %s', (place) => {
  test('cost is reported by team and model, and outlives an export and an import', async () => {
    const shop = await openShop(place);
    const loner = await shop.signUp('bob', {});
    await shop.statuses(2);
    await shop.chat('big');
    await chat(shop.url, loner.key);
    const cost = { big: 5.00001, m: 1.000002 };
    const acme = { tenant: 'acme', tokens: {}, spend: { budget: 6.000012 }, cost, currency: 'USD' };
    await expect.poll(shop.usage).toMatchObject([{ consumer: 'bob', cost: { m: 0.500001 } }, acme]);
    const { period } = await shop.api('GET /api/tenants/acme');
    expect((await shop.quota()).cost).toEqual({
      ...period,
      asOf: expect.any(String),
      currency: 'USD',
      total: 6.000012,
      models: cost,
    });
    expect((await shop.send(loner.key, '/quota')).json().cost.models).toEqual({ m: 0.500001 });
    const { text: csv } = await shop.api('GET /api/usage?format=csv&tenant=acme');
    expect(csv).toMatch(
      /^day,tenant,allowed,refused,spend:budget,cost:big,cost:m,currency\r\n[\d-]+,acme,3,0,6.000012,5.00001,1.000002,USD\r\n$/,
    );

    const copy = await startPriced(await PLACES[place]());
    const { text } = await shop.api('GET /api/export');
    const done = await copy.api('POST /api/import', text, {
      'content-type': 'application/x-ndjson',
    });
    expect(done.status, done.text).toBe(200);
    expect((await copy.api('GET /api/usage?tenant=acme')).usage).toMatchObject([acme]);
    expect((await chat(copy.url, shop.key)).status).toBe(429);
  });

  test('overage and thresholds are in money', async () => {
    const shop = await openShop(place, 'capped');
    expect(await shop.statuses(6)).toEqual([200, 200, 200, 200, 200, 200]);
    // On a fleet, a settled cost reaches the overage a few round trips after its answer.
    await expect
      .poll(async () => (await shop.quota()).limits.budget)
      .toMatchObject({
        capacity: 2,
        remaining: 0,
        overage: 1.000006,
        currency: 'USD',
      });
    expect(await shop.statuses(1)).toEqual([429]);
    expect(await shop.usage()).toMatchObject([
      { spend: { budget: 3.000006 }, overage: { budget: 1.000006 } },
    ]);
    const thresholds = async () =>
      (await shop.api('GET /api/events')).events.filter(({ type }) => type === 'quota.threshold');
    await expect.poll(thresholds).toMatchObject([{ data: { capacity: 2, currency: 'USD' } }]);
    expect((await thresholds())[0].data.used).toBeLessThanOrEqual(2);
  });

  test('credits are granted, spent and shown in money', async () => {
    const shop = await openShop(place, 'prepaid');
    expect((await shop.grant(20)).error.message).toMatch(/^amount: has no currency.*\$20/);
    expect((await shop.grant('€20')).error.message).toMatch(/^amount: is in EUR/);
    expect(await shop.grant('$1.25')).toMatchObject({ credits: { budget: 1.25 } });
    expect((await shop.grant('-$2')).error.message).toContain('the balance of $1.25');
    await shop.grant('-$0.25');
    expect(await shop.statuses(2)).toEqual([200, 200]);
    // On a fleet, a settled cost reaches the credits a few round trips after its answer.
    await expect
      .poll(() => shop.api('GET /api/tenants/acme/credits'))
      .toMatchObject({
        credits: { budget: -0.000002 },
        spent: { budget: 1.000002 },
        currencies: { budget: 'USD' },
        ledger: [
          { limit: 'budget', amount: 1.25, currency: 'USD' },
          { limit: 'budget', amount: -0.25, currency: 'USD' },
        ],
      });
    expect(await shop.statuses(1)).toEqual([402]);
    await expect.poll(shop.usage).toMatchObject([{ credits: { budget: 1.000002 } }]);
  });

  test('a limit that changes from tokens to money carries nothing over', async () => {
    const { plans, ...budget } = BUDGET;
    const inTokens = { ...budget, rate: '1/month', overage: 'credits' };
    const shop = await openShop(place, undefined, { limits: { budget: inTokens } });
    expect((await shop.grant('$5')).error.message).toMatch(/is money, but the limit counts tokens/);
    await shop.grant(5);
    await shop.statuses(2);
    await shop.useBudget({ ...budget, overage: 'credits' });
    expect((await shop.api('GET /api/status')).reloadError).toMatch(/has credits.*its unit/);
    await shop.grant(-4);
    await shop.reload();
    expect((await shop.quota()).limits.budget).toMatchObject({ remaining: 2, credits: 0 });
    await shop.chat();
    await expect.poll(shop.usage).toMatchObject([
      {
        tokens: { 'budget (in tokens)': 2 },
        credits: { 'budget (in tokens)': 1 },
        spend: { budget: 0.500001 },
      },
    ]);
  });
});

test('own numbers, top-ups, look-ups, headers and metrics are in money, also after a restart', async () => {
  const limits = { budget: BUDGET, calls: { rate: '100/h' } };
  const shop = await openShop('one machine', undefined, { limits, headers: 'draft-11' });
  const own = (budget) => shop.api('PATCH /api/tenants/acme', { limits: { budget } });
  expect((await own({ rate: '9/month' })).error.message).toMatch(/rate: has no currency/);
  expect((await own({ overage: 5 })).error.message).toMatch(/overage: has no currency/);
  expect((await own({ rate: '$10.50/month', overage: '5 usd' })).limits).toEqual({
    budget: { rate: '$10.50/month', overage: '$5' },
  });

  const { headers } = await shop.chat();
  expect(headers).toMatchObject({ 'x-budget-limit': '10.5', 'x-budget-currency': 'USD' });
  expect(Number(headers['x-budget-remaining'])).toBeCloseTo(10.5, 2);
  expect(headers['ratelimit-policy']).toBe('"calls";q=100;w=3600');
  const metrics = async () => (await call(shop.admin, '/metrics')).text;
  await expect.poll(metrics).toMatch(/weirgate_money_total\{.*"reported".*"USD"\} 0.500001\n/);
  expect((await shop.api('GET /api/top?limit=budget')).heaviest).toMatchObject([
    { count: 0.500001, currency: 'USD' },
  ]);

  const acme = { limit: 'budget', key: 'acme' };
  const topUp = (tokens) => shop.api('POST /api/keys/top-up', { ...acme, tokens });
  expect((await topUp(1)).error.message).toMatch(/^tokens: has no currency/);
  expect((await topUp('$0.25')).change).toEqual({
    before: 9.999999,
    after: 10.249999,
    given: 0.25,
    currency: 'USD',
  });
  const again = await shop.restart();
  expect((await again.api('POST /api/keys/lookup', acme)).balances).toMatchObject([
    { capacity: 10.5, remaining: 10.249999, currency: 'USD' },
  ]);
});

test("the state folder finds a long name's cost and credits, also after a restart", async () => {
  const tenant = 't'.repeat(64);
  const shop = await startPriced();
  await shop.api(`PUT /api/tenants/${tenant}`, { plan: 'prepaid', billingAnchor: inDays(14) });
  await shop.api(`POST /api/tenants/${tenant}/credits`, { limit: 'budget', amount: '$1' });
  const { key } = await shop.signUp('ann', { tenant });
  await chat(shop.url, key);
  const again = await shop.restart();
  expect((await again.send(key, '/quota')).json().cost.models).toEqual({ m: 0.500001 });
  expect((await again.api(`GET /api/tenants/${tenant}/credits`)).spent).toEqual({
    budget: 0.500001,
  });
});

test('prices give a cost under a limit by tokens too, once there is any', async () => {
  const shop = await startPriced({
    limits: { pace: { rate: '9m/h', by: 'tenant', tokens: 'total' } },
  });
  const [ann, bob] = [await shop.signUp('ann'), await shop.signUp('bob')];
  await chat(shop.url, ann.key);
  expect((await shop.send(ann.key, '/quota')).json().cost).toMatchObject({
    total: 0.500001,
    currency: 'USD',
  });
  expect((await shop.send(bob.key, '/quota')).json()).not.toHaveProperty('cost');
});

test('a fleet with no database answers balances, and no cost', async () => {
  const { plans, notifyAt, ...budget } = BUDGET;
  const shop = await startPriced({
    store: newStore(),
    limits: { budget },
    consumers: { ann: { keys: [hashed('k')], tenant: 'acme' } },
  });
  expect((await shop.send('k', '/quota')).json()).toEqual({
    limits: { budget: { capacity: 2, remaining: 2, resetMs: 0, currency: 'USD' } },
  });
});
