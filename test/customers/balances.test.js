// Slow limits outlive the loss of Redis, and of the nodes that had seen their usage.
import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { startShop } from '../support/customers.js';
import { forThisTest, PATIENT } from '../support/fleet.js';
import { call } from '../support/http.js';
import { repeat } from '../support/limits.js';
import { startPricedUpstream } from '../support/plans.js';
import { query, startPostgres } from '../support/postgres.js';
import { spawnGateway } from '../support/processes.js';
import { NO_INFO, startRedis } from '../support/redis-servers.js';

const { BalanceFile } = createRequire(import.meta.url)('../../dist/stores/disk/balance-file.js');

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.stop());

const QUOTAS = [
  { rate: '100/year', algorithm: 'fixed-window' },
  { rate: '1/30d', burst: 100 },
  { rate: '100/30d', algorithm: 'sliding-log' },
];

async function setUp(quota = QUOTAS[0], more, redisOptions = []) {
  const redis = await forThisTest(startRedis(...redisOptions));
  const upstream = await startPricedUpstream();
  const settings = {
    store: { url: redis.url, timeout: PATIENT },
    database: await postgres.newDatabase(),
    limits: { quota: { ...quota, by: 'tenant' } },
    ...more,
  };
  // Each node has a new, empty state folder.
  return { redis, settings, startNode: (start) => startShop(upstream, settings, start) };
}

async function spend(shop, amounts) {
  const keys = await Promise.all(amounts.map(async (_, i) => (await shop.signUp(`c${i}`)).key));
  for (const [i, key] of keys.entries()) await repeat(amounts[i], () => shop.send(key));
  return keys;
}

async function passesOf(shop, key) {
  let passed = 0;
  while ((await shop.statusFor(key)) === 200) passed++;
  return passed;
}

async function restartEmpty(redis, shop) {
  await redis.kill();
  await redis.launch();
  if (shop) await expect.poll(() => shop.logs(/Redis is back/).length).toBeGreaterThan(0);
}

test.each(QUOTAS)('after a deploy, Redis restarts empty, and %j has what it had', async (quota) => {
  const { redis, startNode } = await setUp(quota);
  const old = await startNode();
  const keys = await spend(old, [49, 74]);
  await old.stop();
  const shop = await startNode();
  await restartEmpty(redis, shop);
  expect(await Promise.all(keys.map((key) => passesOf(shop, key)))).toEqual([51, 26]);
});

test('Redis and both nodes are killed together, and their disks are lost', async () => {
  const { redis, settings, startNode } = await setUp();
  const nodes = [await startNode(spawnGateway), await startNode(spawnGateway)];
  const keys = await spend(nodes[0], [60, 30]);
  await expect.poll(() => nodes[1].statusFor(keys[0]), { message: 'a new key' }).toBe(200);
  expect(await passesOf(nodes[1], keys[0])).toBe(39);
  const saved = () =>
    query(
      settings.database,
      "select (usage::json->>'used')::int as used from weirgate.balances order by 1",
    );
  await expect.poll(saved).toEqual([{ used: 30 }, { used: 100 }]);
  await Promise.all(nodes.map((node) => node.stop('SIGKILL')));
  await restartEmpty(redis);
  const shop = await startNode();
  expect(await Promise.all(keys.map((key) => passesOf(shop, key)))).toEqual([0, 70]);
});

test('a node restores what only a node that has left had seen, and no usage that was reset', async () => {
  const { redis, startNode } = await setUp();
  const [stays, leaves] = [await startNode(), await startNode()];
  const keys = await spend(leaves, [20, 30]);
  await leaves.stop();
  const third = await startNode();
  await third.api('POST /api/keys/reset', { limit: 'quota', key: 'c1' });
  await third.stop();
  await restartEmpty(redis, stays);
  const left = async (key) =>
    (await stays.api('POST /api/keys/lookup', { limit: 'quota', key })).balances[0].remaining;
  await expect.poll(() => left('c0')).toBe(80);
  expect(await passesOf(stays, keys[1])).toBe(100);
});

test('a flush is meant, and no later node undoes it', async () => {
  const { redis, startNode } = await setUp();
  const first = await startNode();
  const [key] = await spend(first, [40]);
  await redis.admin.flushall();
  // One heartbeat sees the flush, and the next tells Redis that it left no gap.
  const gap = async () => redis.admin.get((await redis.admin.keys('*:beats'))[0] ?? '');
  await expect.poll(gap).toMatch(/ 0 0$/);
  await first.stop();
  expect(await passesOf(await startNode(), key)).toBe(100);
});

describe('with no database, the state folder', () => {
  const limits = { address: { rate: '10/year', algorithm: 'fixed-window', refundOn: '5xx' } };
  const reset = (shop) => shop.api('POST /api/keys/reset', { limit: 'address', key: '127.0.0.1' });

  async function stoppedAfterThreeCalls(redisOptions) {
    const more = { limits, database: undefined, unknownCallers: undefined };
    const { redis, startNode } = await setUp(undefined, more, redisOptions);
    const stopped = await startNode();
    await repeat(3, () => call(stopped.url));
    await stopped.stop();
    return { redis, startNode, stopped };
  }

  test('keeps the balances of other slow limits', async () => {
    const { redis, stopped } = await stoppedAfterThreeCalls();
    await restartEmpty(redis);
    expect(await passesOf(await stopped.restart(), '')).toBe(7);
  });

  test('restores no balance that a later one has replaced', async () => {
    const { redis, stopped } = await stoppedAfterThreeCalls();
    const shop = await stopped.restart();
    await reset(shop);
    await shop.stop();
    await restartEmpty(redis);
    expect(await passesOf(await shop.restart(), '')).toBe(10);
  });

  test.each([
    ['restores what Redis had lost before a refund', 'refund', 7],
    ['undoes no top-up that was made after Redis lost the key', 'top-up', 10],
  ])('%s', async (_, kind, left) => {
    const { redis, startNode, stopped } = await stoppedAfterThreeCalls(NO_INFO);
    await restartEmpty(redis);
    const other = await startNode();
    const topUp = { limit: 'address', key: '127.0.0.1', tokens: 1 };
    await (kind === 'refund'
      ? call(other.url, '/?status=500')
      : other.api('POST /api/keys/top-up', topUp));
    await expect.poll(() => redis.admin.exists('weirgate:v1:{53t}:notices')).toBe(1);
    expect(await passesOf(await stopped.restart(), '')).toBe(left);
  });

  test('undoes no reset that was made while its node was stopped', async () => {
    const { redis, startNode, stopped } = await stoppedAfterThreeCalls(NO_INFO);
    await reset(await startNode());
    await expect
      .poll(() => redis.admin.pttl('weirgate:v1:{53t}:notices'), { message: 'the life of a reset' })
      .toBeGreaterThan(360 * 86_400_000);
    // The notice has been heard, and its empty usage swept away, before the folder is read.
    const { read } = BalanceFile.prototype;
    vi.spyOn(BalanceFile.prototype, 'read').mockImplementationOnce(async function* () {
      await sleep(1200);
      yield* read.call(this);
    });
    expect(await passesOf(await stopped.restart(), '')).toBe(10);
  });
});
