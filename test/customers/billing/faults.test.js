// Four nodes spend credits under seeded faults. SEEDS=1,2,3 plays more.
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { expect, test } from 'vitest';
import { startShop } from '../../support/customers.js';
import { forThisTest } from '../../support/fleet.js';
import { startUpstream } from '../../support/http.js';
import { repeat } from '../../support/limits.js';
import { SOLD } from '../../support/plans.js';
import { startPostgres } from '../../support/postgres.js';
import { spawnGateway } from '../../support/processes.js';
import { seededDraws } from '../../support/random.js';
import { startRedis } from '../../support/redis-servers.js';
import { startRelay } from '../../support/relay.js';

const SEEDS = (process.env.SEEDS ?? '1').split(',').map(Number);
const NODES = 4;
const LONG = { timeout: 90_000, interval: 250 };
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

test.each(SEEDS)(
  'under faults of seed %i, grants less usage are the balance, and overspending keeps its bound',
  { timeout: 300_000 },
  async (seed) => {
    const draw = seededDraws(seed * 104_729);
    const [redis, postgres] = await Promise.all([
      forThisTest(startRedis()),
      forThisTest(startPostgres()),
    ]);
    const relay = await forThisTest(startRelay(postgres.port));
    const tenants = ['a', 'b', 'c'].map((name) => ({
      name,
      granted: 0,
      served: [],
      mayOverspend: 0,
      mayBeLost: 0,
    }));
    const upstream = await startUpstream((request, response) => {
      const [, name, node] = request.url.split('/');
      tenants
        .find((each) => each.name === name)
        .served.push({ node: Number(node), at: Date.now() });
      response.end();
    });
    const settings = {
      store: {
        url: redis.url,
        timeout: '1s',
        minNodes: NODES,
        onFailure: seed % 2 ? 'local' : 'allow',
      },
      database: `postgres://postgres@127.0.0.1:${relay.port}/postgres`,
      limits: SOLD,
      quotaPath: '/quota',
    };
    const shops = await Promise.all(
      Array.from({ length: NODES }, () => startShop(upstream, settings, spawnGateway)),
    );
    for (const tenant of tenants)
      tenant.key = (
        await shops[0].signUp(tenant.name, { tenant: tenant.name, plan: 'prepaid' })
      ).key;
    const anyShop = () => shops[draw(NODES)];
    const leftOf = ({ granted, served }) => Math.max(0, granted - served.length);

    /** As a payment provider does, it repeats the call until that is answered. */
    async function grant(tenant) {
      const [amount, headers] = [
        20 + draw(40),
        { 'idempotency-key': `${tenant.name} ${tenant.granted}` },
      ];
      const post = () =>
        anyShop().api(
          `POST /api/tenants/${tenant.name}/credits`,
          { limit: 'monthly', amount },
          headers,
        );
      await expect.poll(async () => (await post()).status, LONG).toBe(201);
      tenant.granted += amount;
    }
    const traffic = (rounds) =>
      repeat(rounds, async () => {
        await Promise.all(
          shops.flatMap(({ send }, node) =>
            tenants.map(({ key, name }) => send(key, `/${name}/${node}`)),
          ),
        );
        await sleep(draw(40));
      });
    const untilSound = () =>
      expect
        .poll(
          () =>
            Promise.all(
              shops.map(({ api }) =>
                api('GET /api/status').then(
                  ({ store, database }) => store.degraded || database.away,
                ),
              ),
            ),
          LONG,
        )
        .toEqual(shops.map(() => false));
    /** No node believes in more than twice the balance, and a fresh share always fits one request. */
    const allowForOutage = () => {
      for (const tenant of tenants) tenant.mayOverspend += leftOf(tenant) + NODES;
    };

    const faults = {
      async killNode() {
        const node = draw(NODES);
        await traffic(3);
        for (const tenant of tenants) {
          const recent = tenant.served.filter(
            (each) => each.node === node && each.at > Date.now() - 5000,
          ).length;
          tenant.mayOverspend += recent;
          tenant.mayBeLost += recent;
        }
        shops[node] = await shops[node].restart('SIGKILL');
      },
      async restartRedisEmpty() {
        allowForOutage();
        await redis.kill();
        await traffic(20);
        await redis.launch();
      },
      async freezeRedis() {
        allowForOutage();
        redis.freeze();
        await traffic(20);
        redis.thaw();
      },
      async flushRedis() {
        await traffic(3);
        allowForOutage();
        const client = new Redis(redis.url);
        await client.flushall().finally(() => client.disconnect());
      },
      async killDatabase() {
        await postgres.kill();
        await traffic(20);
        // This is long enough for a count to be corrected wrongly, if unsaved usage did not hold that back.
        await sleep(10_000);
        await traffic(2);
        await postgres.restart();
      },
      async loseCommitReplies() {
        relay.onRequest = (bytes, caller) => {
          caller.isDoomed ||= bytes.includes('commit\0') && draw(2) === 0;
          return true;
        };
        relay.onReply = (_, caller) => !(caller.isDoomed && caller.destroy());
        await repeat(2, () => Promise.all([traffic(5), ...tenants.map(grant)]));
        relay.onRequest = () => true;
      },
    };
    for (const [, name] of Object.keys(faults)
      .map((each) => [draw(1000), each])
      .sort(([a], [b]) => a - b)) {
      await Promise.all(tenants.map(grant));
      await traffic(2);
      await faults[name]();
      await traffic(10);
      await untilSound();
      await traffic(10);
      for (const { name: tenant, served, granted, mayOverspend } of tenants)
        expect(served.length - granted, `${tenant} overspent, after ${name}`).toBeLessThanOrEqual(
          mayOverspend,
        );
    }

    for (const tenant of tenants)
      while (tenant.granted < tenant.served.length + 20) await grant(tenant);
    for (const tenant of tenants) {
      const { name, key, granted, served, mayBeLost } = tenant;
      const booksOf = async ({ api, send }) => {
        const { credits, ledger } = await api(`GET /api/tenants/${name}/credits`);
        const { usage } = await api(`GET /api/usage?from=2020-01-01&tenant=${name}`);
        tenant.used = sum(usage.map((row) => row.credits?.monthly ?? 0));
        const spendable = (await send(key, '/quota')).json().limits.monthly.credits;
        return {
          grants: sum(ledger.map(({ amount }) => amount)),
          balanceAndUsage: credits.monthly + tenant.used,
          spendableAndUsage: spendable + tenant.used,
          unrecordedBeyondBound: Math.max(0, served.length - tenant.used - mayBeLost),
        };
      };
      const agreed = {
        grants: granted,
        balanceAndUsage: granted,
        spendableAndUsage: granted,
        unrecordedBeyondBound: 0,
      };
      await expect
        .poll(() => Promise.all(shops.map(booksOf)), LONG)
        .toEqual(shops.map(() => agreed));
      expect(served.length, 'served').toBeGreaterThanOrEqual(tenant.used);
    }
    const before = tenants.map(({ served }) => served.length);
    await traffic(
      Math.ceil(Math.max(...tenants.map(({ granted, used }) => granted - used)) / NODES) + 2,
    );
    expect(
      tenants.map(({ served }, i) => served.length - before[i]),
      'the rest, spent',
    ).toEqual(tenants.map(({ granted, used }) => granted - used));
    if (process.env.SEEDS)
      console.log(
        tenants.map(({ name, granted, served, used, mayOverspend }, i) => ({
          name,
          granted,
          overspent: served.length - granted,
          unrecorded: before[i] - used,
          mayOverspend,
        })),
      );
  },
);

test('without Redis, even `allow` keeps credits to the shares of their balance', async () => {
  const [redis, postgres] = await Promise.all([
    forThisTest(startRedis()),
    forThisTest(startPostgres()),
  ]);
  const store = { url: redis.url, timeout: '1s', minNodes: 2, onFailure: 'allow' };
  const shop = await startShop(await startUpstream(), {
    store,
    database: postgres.url,
    limits: SOLD,
  });
  const { key } = await shop.signUp('ann', { tenant: 'acme', plan: 'prepaid' });
  await shop.api('POST /api/tenants/acme/credits', { limit: 'monthly', amount: 22 });
  await repeat(2, () => shop.send(key));
  await redis.kill();
  await expect.poll(async () => (await shop.api('GET /api/status')).store.degraded).toBe(true);
  const answers = await repeat(11, () => shop.send(key));
  expect(answers.map(({ status }) => status)).toEqual([...Array(10).fill(200), 429]);
  expect(answers[10].headers['retry-after'], 'since the fleet has credits left').toBe('5');
});
