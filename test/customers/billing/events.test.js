// Events and their webhooks, on one machine and across a fleet.
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startShop } from '../../support/customers.js';
import { forThisTest, PATIENT } from '../../support/fleet.js';
import { policyText } from '../../support/gateway.js';
import { call } from '../../support/http.js';
import { repeat } from '../../support/limits.js';
import {
  endPeriod,
  SOLD,
  startPricedUpstream,
  startReceiver,
  WEBHOOK_SECRET,
} from '../../support/plans.js';
import { startPostgres } from '../../support/postgres.js';
import { spawnGateway } from '../../support/processes.js';
import { startRedis } from '../../support/redis-servers.js';

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.stop());

const billingAnchor = new Date(Date.now() + 14 * 86_400_000).toISOString();
const summaryOf = (events) =>
  events.map(({ type, data }) => `${data.tenant} ${data.threshold ?? type}`).sort();
const eventsAt = async ({ api }) => (await api('GET /api/events?limit=1000')).events;

async function fleetSettings(timeout = PATIENT) {
  const redis = await forThisTest(startRedis());
  return {
    redis,
    settings: { store: { url: redis.url, timeout }, database: await postgres.newDatabase() },
  };
}

async function signUp(shop, tenant, more) {
  await shop.api(`PUT /api/tenants/${tenant}`, { billingAnchor, ...more });
  return (await shop.signUp(tenant)).key;
}

describe.each(['the state folder', 'PostgreSQL'])('in %s', (place) => {
  const open = async (...receivers) =>
    startShop(await startPricedUpstream(), {
      limits: { monthly: { ...SOLD.monthly, settle: undefined } },
      webhooks: receivers.map(({ webhook }) => webhook),
      database: place === 'PostgreSQL' ? await postgres.newDatabase() : undefined,
    });

  test('each kind of event is stored, signed and sent', async () => {
    const receiver = await startReceiver();
    const shop = await open(receiver);
    const metadata = { mail: 'ann@example.com', note: '"ü"' };
    const key = await signUp(shop, 'acme', { metadata });
    await repeat(7, () => shop.send(key));
    const { period } = await shop.api('GET /api/tenants/acme');
    await expect.poll(() => receiver.taken.length).toBe(2);
    await shop.api('PATCH /api/tenants/acme', { plan: 'prepaid' });
    for (const _ of [1, 2]) {
      await shop.api('POST /api/tenants/acme/credits', { limit: 'monthly', amount: 2 });
      await repeat(4, () => shop.send(key));
    }
    const events = await eventsAt(shop);
    const subject = { tenant: 'acme', limit: 'monthly', metadata };
    expect(events.map(({ type, data }) => [type, data])).toEqual([
      ['quota.threshold', { ...subject, threshold: 80, used: 4, capacity: 5, period }],
      ['quota.threshold', { ...subject, threshold: 100, used: 5, capacity: 5, period }],
      ['plan.changed', { tenant: 'acme', plan: 'prepaid', previousPlan: null, metadata }],
      ['credits.exhausted', { ...subject, balance: 0 }],
      ['credits.exhausted', { ...subject, balance: 0 }],
    ]);
    await expect.poll(() => receiver.taken.length).toBe(5);
    expect(receiver.taken).toEqual(
      expect.arrayContaining(events.map(({ position, ...event }) => event)),
    );
    const { next } = await shop.api('GET /api/events?limit=4');
    expect(await shop.api(`GET /api/events?after=${next}`)).toMatchObject({
      events: [events[4]],
      next: null,
    });
  });

  test('a receiver that hangs or fails delays no other, and gets its events later', async () => {
    const [hanging, failing, sound] = await repeat(3, () => startReceiver());
    [hanging.status, failing.status] = [0, 500];
    const shop = await open(hanging, failing, sound);
    await signUp(shop, 'acme');
    await repeat(40, (i) =>
      shop.api('PATCH /api/tenants/acme', { plan: i % 2 ? 'pro' : 'capped' }),
    );
    await expect.poll(() => sound.taken.length).toBe(40);
    expect(hanging.tries, 'calls to the one that hangs').toBe(16);
    await expect.poll(async () => (await shop.api('GET /api/deliveries')).total).toBe(40);
    const { deliveries } = await shop.api('GET /api/deliveries?limit=1');
    expect(deliveries).toMatchObject([
      { error: 'it answered 500', isInPolicy: true, event: { data: { plan: 'capped' } } },
    ]);
    expect((await call(shop.admin, '/metrics')).text).toMatch(
      /webhook_deliveries_total\{outcome="failed"\} [1-9]/,
    );
    hanging.status = failing.status = 204;
    const again = await shop.restart();
    for (const { taken } of [hanging, failing])
      await expect.poll(() => new Set(taken.map(({ id }) => id)).size).toBe(40);
    await expect.poll(async () => (await again.api('GET /api/deliveries')).total).toBe(0);
  });

  test('what waits for a mistyped URL goes to the right one after a retry', async () => {
    const [wrong, right] = await repeat(2, () => startReceiver());
    wrong.status = 404;
    const shop = await open(wrong);
    await signUp(shop, 'acme');
    await shop.api('PATCH /api/tenants/acme', { plan: 'pro' });
    await expect.poll(async () => (await shop.api('GET /api/deliveries')).total).toBe(1);
    const webhooks = { ...right.webhook, secret: ['b'.repeat(32), WEBHOOK_SECRET] };
    writeFileSync(shop.file, policyText({ ...shop.settings, webhooks }));
    await shop.reload();
    expect((await shop.api('GET /api/deliveries')).deliveries).toMatchObject([
      { isInPolicy: false },
    ]);
    expect((await shop.api('POST /api/deliveries/retry')).retried).toBe(1);
    await expect.poll(() => summaryOf(right.taken)).toEqual(['acme plan.changed']);
  });
});

test('a request that finds too few credits does not use up the event for their end', async () => {
  const limits = { monthly: { ...SOLD.monthly, costs: { match: { path: '/big' }, cost: 9 } } };
  const shop = await startShop(await startPricedUpstream(), { limits });
  const key = await signUp(shop, 'acme', { plan: 'prepaid' });
  await shop.api('POST /api/tenants/acme/credits', { limit: 'monthly', amount: 2 });
  for (const path of ['/big', '/big', '/', '/', '/']) await shop.send(key, path);
  expect((await eventsAt(shop)).map(({ data }) => data.balance)).toEqual([2, 0]);
});

test('a settled cost and a new period each give their events', async () => {
  const shop = await startShop(await startPricedUpstream(), { limits: SOLD });
  const key = await signUp(shop, 'acme');
  await shop.send(key, '/?cost=4');
  await expect.poll(async () => summaryOf(await eventsAt(shop))).toEqual(['acme 80']);
  await endPeriod(shop);
  await repeat(4, () => shop.send(key));
  await expect.poll(async () => summaryOf(await eventsAt(shop))).toEqual(['acme 80', 'acme 80']);
});

test('a threshold that is reached while Redis is away gives its event afterwards', async () => {
  const { redis, settings } = await fleetSettings('300ms');
  const shop = await startShop(await startPricedUpstream(), { ...settings, limits: SOLD });
  const key = await signUp(shop, 'acme');
  await shop.send(key);
  await redis.kill();
  expect(await repeat(3, () => shop.statusFor(key))).toEqual([200, 200, 200]);
  await redis.launch();
  await expect.poll(async () => summaryOf(await eventsAt(shop))).toEqual(['acme 80']);
});

test('a fleet makes each event once, and a receiver that is down for a minute gets them all, though a node is killed', {
  timeout: 180_000,
}, async () => {
  const [{ settings }, receiver, upstream] = [
    await fleetSettings(),
    await startReceiver(),
    await startPricedUpstream(),
  ];
  const limits = { monthly: { ...SOLD.monthly, rate: '20/month', settle: undefined } };
  const shops = await Promise.all(
    [0, 1, 2, 3].map(() =>
      startShop(upstream, { ...settings, limits, webhooks: receiver.webhook }, spawnGateway),
    ),
  );
  const tenants = ['a', 'b', 'c', 'd', 'e', 'f'];
  const keys = await repeat(tenants.length, (i) => signUp(shops[0], tenants[i]));
  for (const shop of shops)
    await expect.poll(async () => (await shop.api('GET /api/consumers/f')).keys?.length).toBe(1);
  const sendAll = (path) =>
    Promise.all(shops.flatMap(({ send }) => keys.map((key) => send(key, path))));

  const backAt = sleep(60_000);
  // While it hangs, the node that is killed holds some of the deliveries.
  receiver.status = 0;
  await repeat(3, () => sendAll());
  await Promise.all(keys.flatMap((key) => shops.slice(1).map(({ send }) => send(key))));
  // Each of these takes the usage from 75% to 80% or more, and is then refunded.
  await repeat(10, () => sendAll('/?status=503'));
  await expect.poll(() => receiver.tries).toBeGreaterThanOrEqual(tenants.length);
  await shops.pop().stop('SIGKILL');
  receiver.status = 503;
  const at = new Date(Date.now() + 30_000).toISOString();
  await repeat(4, () => sendAll());
  await shops[1].api('PATCH /api/tenants/a', { next: { plan: 'pro', at } });
  await backAt;

  receiver.status = 204;
  const expected = [
    ...tenants.flatMap((tenant) => [`${tenant} 80`, `${tenant} 100`]),
    'a plan.changed',
  ].sort();
  await expect.poll(() => summaryOf(receiver.taken), { timeout: 60_000 }).toEqual(expected);
  expect(summaryOf(await eventsAt(shops[2]))).toEqual(expected);
});
