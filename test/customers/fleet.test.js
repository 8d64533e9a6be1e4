import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { PLANS, startShop, withApi } from '../support/customers.js';
import { forThisTest } from '../support/fleet.js';
import { call, startUpstream } from '../support/http.js';
import { repeat } from '../support/limits.js';
import { spawnFile, spawnGateway } from '../support/processes.js';
import { seededDraws } from '../support/random.js';
import { startCluster, startRedis, startSentinel } from '../support/redis-servers.js';
import { startRelay } from '../support/relay.js';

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
  const [a, b, odd] = [
    ...(await startShops(2, upstream, { store })),
    await startShop(upstream, { store, maxWaiting: 1 }),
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
  'while Redis is away, known keys work, changes get a 503, and a node with no copy gives no 401',
  LONG,
  async () => {
    const [redis, upstream] = [await forThisTest(startRedis()), await startUpstream()];
    let shop = await startShop(
      upstream,
      { store: { url: redis.url, timeout: '1s' } },
      spawnGateway,
    );
    const { key } = await shop.signUp('ann', { tenant: 'acme', plan: 'pro' });
    await redis.kill();
    shop = await shop.restart('SIGKILL');
    expect([await shop.statusFor(key), await shop.statusFor('wrong')]).toEqual([200, 401]);
    expect((await shop.api('PUT /api/consumers/bob', {})).error.code).toBe('STORE_UNAVAILABLE');
    expect((await shop.api('GET /api/consumers')).consumers).toHaveLength(1);

    const fresh = await startShop(upstream, shop.settings);
    expect([(await fresh.send(key)).json().error.code, (await call(fresh.url)).status]).toEqual([
      'CUSTOMERS_UNAVAILABLE',
      401,
    ]);
    await redis.launch();
    await untilAll([fresh], (each) => each.statusFor(key), 200);
  },
);

test(
  'a node that slept through a revocation does not bring the key back into an empty Redis',
  LONG,
  async () => {
    const [redis, upstream] = [await forThisTest(startRedis()), await startUpstream()];
    const [a, b] = await startShops(2, upstream, { store: { url: redis.url, timeout: '1s' } });
    const { key, id } = await b.signUp('ann', { tenant: 'acme', plan: 'pro' });
    await b.stop();
    await a.api(`DELETE /api/consumers/ann/keys/${id}`);
    await a.stop();
    await redis.admin.flushall();
    const shops = [await b.restart(), await a.restart()];
    await untilAll(shops, (shop) => shop.statusFor(key), 401);
  },
);

test('the copy from before an overlapping restart brings no key back', LONG, async () => {
  const [redis, upstream] = [await forThisTest(startRedis()), await startUpstream()];
  const first = await startShop(
    upstream,
    { store: { url: redis.url, timeout: '5s' } },
    spawnGateway,
  );
  const { key, id } = await first.signUp('ann');
  const second = withApi(await spawnFile(first.file));
  // A copy is made at the first save, which must come while the old one is still locked.
  await second.signUp('bob');
  await first.stop();
  await second.api(`DELETE /api/consumers/ann/keys/${id}`);
  await redis.kill();
  expect(await (await second.restart()).statusFor(key)).toBe(401);
});

test('no tenant is removed from under a consumer that joins it on another node', LONG, async () => {
  const [redis, upstream] = [await forThisTest(startRedis()), await startUpstream()];
  const [a, b] = await startShops(2, upstream, { store: { url: redis.url, timeout: '20s' } });
  await repeat(40, async (i) => {
    await a.api(`PUT /api/tenants/t${i}`, { plan: 'pro' });
    await Promise.all([
      b.api(`PUT /api/consumers/c${i}`, { tenant: `t${i}` }),
      a.api(`DELETE /api/tenants/t${i}`),
    ]);
    expect((await a.api(`GET /api/tenants/t${i}`)).status).toBe(200);
  });
});

const SEEDS = (process.env.SEEDS ?? '1').split(',').map(Number);

test.each(SEEDS)(
  'under faults of seed %i, no acknowledged change is lost, and usage is what was served',
  LONG,
  async (seed) => {
    const random = seededDraws(seed * 7919);
    const redis = await forThisTest(startRedis());
    const relay = await forThisTest(startRelay(redis.port));
    const upstream = await startUpstream();
    const shops = await startShops(3, upstream, {
      store: { url: relay.url, timeout: '300ms' },
      limits: PLANS,
    });
    const faults = [
      async function loseReplies() {
        // A connection cannot lose one reply and go on, so it is cut as a write is answered.
        relay.onRequest = (bytes, caller) => {
          caller.isDoomed ||= bytes.includes('["write"') && random(2) === 0;
          return true;
        };
        relay.onReply = (_, caller) => !(caller.isDoomed && caller.destroy());
        await repeat(3, () => sleep(700).then(work));
        relay.onRequest = () => true;
      },
      async function freeze() {
        redis.freeze();
        await work();
        redis.thaw();
      },
      async function restartEmpty() {
        await redis.kill();
        await work();
        await redis.launch();
      },
      async function restartNode() {
        const i = random(3);
        shops[i] = await shops[i].restart();
      },
      () => redis.admin.flushall().catch(() => {}),
    ];
    /** What each key must get in the end. One whose revocation went unanswered may get either. */
    const keys = new Map();
    let made = 0;
    async function work() {
      await Promise.all(
        shops.map(async ({ api, send }) => {
          for (const key of [...keys.keys()].slice(-6)) await send(key);
          const name = `c${made++}`;
          if (
            (await api(`PUT /api/consumers/${name}`, { tenant: `t${random(3)}`, plan: 'pro' }))
              .status !== 200
          )
            return;
          const { key, id } = await api(`POST /api/consumers/${name}/keys`, {});
          if (key) keys.set(key, 200);
          if (!key || random(3) > 0) return;
          keys.delete(key);
          if ((await api(`DELETE /api/consumers/${name}/keys/${id}`)).status === 204)
            keys.set(key, 401);
        }),
      );
    }
    await repeat(3, work);
    const order = faults.map((fault) => [random(1000), fault]).sort(([a], [b]) => a - b);
    for (const [, fault] of order) {
      await fault();
      await repeat(3, () => sleep(random(500)).then(work));
    }

    expect(keys.size).toBeGreaterThan(8);
    await untilAll(shops, (shop) => Promise.all([...keys.keys()].map(shop.statusFor)), [
      ...keys.values(),
    ]);
    const served = {};
    for (const { headers } of upstream.requests)
      served[headers['x-weirgate-tenant']] = (served[headers['x-weirgate-tenant']] ?? 0) + 1;
    const reported = async ({ api }) => {
      const sums = {};
      for (const { tenant, allowed } of (await api('GET /api/usage?from=2020-01-01')).usage ?? [])
        sums[tenant] = (sums[tenant] ?? 0) + allowed;
      return sums;
    };
    await untilAll(shops, reported, served);
  },
);

test('a failover that loses the latest writes loses no customer', LONG, async () => {
  const redis = await forThisTest(startSentinel());
  const upstream = await startUpstream();
  const settings = { store: { ...redis.options, timeout: '1s' } };
  const shop = await startShop(upstream, settings);
  const old = await shop.signUp('old', { tenant: 'acme', plan: 'pro' });
  await redis.primary.admin.wait(1, 5000);
  redis.replica.freeze();
  await redis.primary.admin.client('KILL', 'TYPE', 'replica');
  const { key } = await shop.signUp('ann', { tenant: 'acme' });
  await shop.api(`DELETE /api/consumers/old/keys/${old.id}`);
  await redis.primary.kill();
  redis.replica.thaw();
  await expect
    .poll(async () => (await shop.api('GET /api/usage')).status, { timeout: 60_000 })
    .toBe(200);
  const late = await startShop(upstream, settings);
  await untilAll(
    [late],
    async (each) => [await each.statusFor(key), await each.statusFor(old.key)],
    [200, 401],
  );
});
