import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startShop, withApi } from '../support/customers.js';
import { forThisTest } from '../support/fleet.js';
import { call, startUpstream } from '../support/http.js';
import { repeat } from '../support/limits.js';
import { startPostgres } from '../support/postgres.js';
import { spawnFile, spawnGateway } from '../support/processes.js';
import { startCluster, startRedis, startSentinel } from '../support/redis-servers.js';
import { startRelay } from '../support/relay.js';

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.stop());

const LONG = { timeout: 120_000 };
const startShops = (count, upstream, settings) =>
  Promise.all(Array.from({ length: count }, () => startShop(upstream, settings)));
const untilAll = (shops, ask, expected) =>
  expect
    .poll(() => Promise.all(shops.map(ask)), { timeout: 30_000 })
    .toEqual(shops.map(() => expected));

test.each([
  ['Redis', startRedis],
  ['Sentinel', startSentinel],
  ['a Cluster', startCluster],
])(
  'on %s, changes reach every node, and those made at once end the same',
  LONG,
  async (_, startServer) => {
    const redis = await forThisTest(startServer());
    const shops = await startShops(3, await startUpstream(), {
      store: { ...(redis.options ?? { url: redis.url }), timeout: '20s' },
      database: await postgres.newDatabase(),
    });
    const [a, b, c] = shops;
    const { key, id } = await a.signUp('ann', { tenant: 'acme', plan: 'pro' });
    await untilAll(shops, (shop) => shop.statusFor(key), 200);

    await Promise.all(
      Array.from({ length: 12 }, (_, i) =>
        shops[i % 3].api('PUT /api/tenants/acme', {
          limits: { monthly: { rate: `${1000 + i}/month` } },
        }),
      ),
    );
    const capacity = `${Number.parseInt((await c.api('GET /api/tenants/acme')).limits.monthly.rate, 10)}`;
    await untilAll(
      shops,
      async (shop) => (await shop.send(key)).headers['x-ratelimit-limit'],
      capacity,
    );
    const twins = await Promise.all(
      shops.map((shop) => shop.api('POST /api/consumers/ann/keys', {}, { 'idempotency-key': 'k' })),
    );
    expect([
      new Set(twins.map(({ id }) => id)).size,
      twins.filter(({ key }) => key).length,
    ]).toEqual([1, 1]);

    await b.api(`DELETE /api/consumers/ann/keys/${id}`);
    await untilAll(shops, (shop) => shop.statusFor(key), 401);
  },
);

test("any node shows the fleet's nodes, refusals and rankings", async () => {
  const [redis, upstream] = [await forThisTest(startRedis()), await startUpstream()];
  const store = { url: redis.url, timeout: '20s' };
  const database = await postgres.newDatabase();
  const [a, b, odd] = [
    ...(await startShops(2, upstream, { store, database })),
    await startShop(upstream, { store, database, maxWaiting: 1 }),
  ];
  const { key } = await b.signUp('ann');
  await repeat(5, () => b.send(key));
  await repeat(400, () => call(b.url));
  await sleep(1000);
  const { requestId } = (await b.send(key)).json().error;

  await expect
    .poll(async () => (await a.api(`GET /api/refusals?requestId=${requestId}`)).refusals)
    .toMatchObject([{ tenant: 'ann', limitedBy: 'monthly' }]);
  expect((await a.api('GET /api/refusals?key=ann')).refusals).toHaveLength(1);
  expect((await a.api('GET /api/refusals?limit=1000')).refusals.length).toBeLessThan(300);
  await expect
    .poll(async () => (await a.api('GET /api/top')).refused)
    .toMatchObject([{ limit: 'monthly', key: '=ann', count: 1 }]);
  const hashes = async () =>
    (await a.api('GET /api/nodes')).nodes.map(({ policyHash }) => policyHash);
  expect([(await hashes()).length, new Set(await hashes()).size]).toEqual([3, 2]);
  await odd.stop();
  await expect.poll(hashes).toHaveLength(2);
});

test(
  'a rollout while Redis is away, which then returns empty, loses no customer',
  LONG,
  async () => {
    const [redis, upstream] = [await forThisTest(startRedis()), await startUpstream()];
    const settings = {
      store: { url: redis.url, timeout: '1s' },
      database: await postgres.newDatabase(),
      state: 'none',
    };
    const old = await startShop(upstream, settings);
    const ann = await old.signUp('ann', { tenant: 'acme', plan: 'pro' });
    await redis.kill();
    await old.stop();
    const shop = await startShop(upstream, settings);
    const bob = await shop.signUp('bob', { tenant: 'acme' });
    expect([await shop.statusFor(ann.key), (await call(shop.admin, '/readyz')).status]).toEqual([
      200, 200,
    ]);
    await redis.launch();
    const late = await startShop(upstream, settings);
    expect([await late.statusFor(ann.key), await late.statusFor(bob.key)]).toEqual([200, 200]);
    expect((await late.api('GET /api/tenants/acme')).plan).toBe('pro');
  },
);

/** One process of a fleet, whose way to the database the test can cut. */
async function spawnBehindRelay() {
  const [redis, upstream] = [await forThisTest(startRedis()), await startUpstream()];
  const relay = await forThisTest(startRelay(postgres.port));
  const database = (await postgres.newDatabase()).replace(postgres.port, relay.port);
  const first = await startShop(
    upstream,
    { store: { url: redis.url, timeout: '5s' }, database },
    spawnGateway,
  );
  return { first, relay };
}

test('the copy from before an overlapping restart brings no key back', LONG, async () => {
  const { first, relay } = await spawnBehindRelay();
  const { key, id } = await first.signUp('ann');
  const second = withApi(await spawnFile(first.file));
  // A copy is made at the first save, which must come while the old one is still locked.
  await second.signUp('bob');
  await first.stop();
  await second.api(`DELETE /api/consumers/ann/keys/${id}`);
  relay.stop();
  expect(await (await second.restart()).statusFor(key)).toBe(401);
});

test('no tenant is removed from under a consumer that joins it on another node', LONG, async () => {
  const [redis, upstream] = [await forThisTest(startRedis()), await startUpstream()];
  const [a, b] = await startShops(2, upstream, {
    store: { url: redis.url, timeout: '20s' },
    database: await postgres.newDatabase(),
  });
  await repeat(40, async (i) => {
    await a.api(`PUT /api/tenants/t${i}`, { plan: 'pro' });
    await Promise.all([
      b.api(`PUT /api/consumers/c${i}`, { tenant: `t${i}` }),
      a.api(`DELETE /api/tenants/t${i}`),
    ]);
    expect((await a.api(`GET /api/tenants/t${i}`)).status).toBe(200);
  });
});

test(
  'usage that a stopped process left in its copy is sent by one that shares the folder',
  LONG,
  async () => {
    const { first, relay } = await spawnBehindRelay();
    const { key } = await first.signUp('ann');
    const second = withApi(await spawnFile(first.file));
    relay.target = 1;
    for (const socket of relay.sockets) socket.destroy();
    await repeat(3, () => first.send(key));
    await first.stop();
    await expect.poll(async () => (await second.api('GET /api/status')).database.away).toBe(true);
    relay.target = postgres.port;
    await expect
      .poll(async () => (await second.api('GET /api/usage?from=2020-01-01')).usage, {
        timeout: 60_000,
      })
      .toMatchObject([{ allowed: 3 }]);
  },
);
