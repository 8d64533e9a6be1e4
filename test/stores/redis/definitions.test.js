import { expect, onTestFinished, test, vi } from 'vitest';
import { Metrics } from '../../../src/observe/metrics.ts';
import { PLANS, startShop } from '../../support/customers.js';
import { forThisTest, PATIENT, startNode } from '../../support/fleet.js';
import { startUpstream } from '../../support/http.js';
import { limitOf } from '../../support/limits.js';
import { scrape } from '../../support/metrics.js';
import { startRedis } from '../../support/redis-servers.js';

const CONFLICTS = 'weirgate_limit_conflicts_total{limit="test"}';

/** Nodes on one Redis, whose clock the test moves. */
async function startNodes(...limits) {
  const { url } = await forThisTest(startRedis());
  let now = Date.now() * 1000;
  const nodes = limits.map((limit) => {
    const [conflicts, metrics] = [[], new Metrics()];
    const { isQuiet = true, ...options } = limit;
    const onConflict = isQuiet ? (conflict) => conflicts.push(conflict) : undefined;
    const node = startNode({ url, fixedTime: () => now, onConflict }, { ...options, metrics });
    return Object.assign(node, { conflicts, metrics });
  });
  await Promise.all(nodes.map(({ store }) => store.ready()));
  async function pass(minutes, live = nodes) {
    for (let second = 0; second < minutes * 60; second++) {
      now += 1e6;
      for (const { store } of live) await store.exact.node.backend.checkIn([0]);
    }
  }
  return { nodes, pass };
}

test('two definitions under one name are reported by both nodes, once a rollout is over', async () => {
  const { nodes, pass } = await startNodes({ rate: '5/min' }, { rate: '1000/s' });
  const [a, b] = nodes;
  await pass(4.5);
  expect([...a.conflicts, ...b.conflicts], 'during a rollout').toEqual([]);
  await pass(1.5);
  const [slow, fast] = ['token-bucket 5/min', 'token-bucket 1000/s'];
  expect(a.conflicts).toEqual([{ limit: 'test', ours: slow, theirs: fast }]);
  expect(b.conflicts).toEqual([{ limit: 'test', ours: fast, theirs: slow }]);
  for (const { metrics } of nodes) expect((await scrape(metrics))[CONFLICTS]).toBeGreaterThan(1);
});

test('a rollout that ends in time is no conflict', async () => {
  const { nodes, pass } = await startNodes({ rate: '5/min' }, { rate: '9/min' }, { rate: '9/min' });
  const [old, ...updated] = nodes;
  await pass(4);
  await old.close();
  await pass(3, updated);
  expect(updated.flatMap(({ conflicts }) => conflicts)).toEqual([]);
});

test('another algorithm is a conflict, which the library writes to standard error', async () => {
  const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const { pass } = await startNodes(
    { rate: '5/min', isQuiet: false },
    { rate: '5/min', algorithm: 'fixed-window' },
  );
  await pass(6);
  expect(warn.mock.calls).toEqual([
    [
      expect.stringMatching(
        /"test" is token-bucket 5\/min here and fixed-window 5\/min on another/,
      ),
    ],
  ]);
});

test("plans, a customer's own numbers and another spelling are no conflict", async () => {
  const { nodes, pass } = await startNodes(
    { rate: '60/min', plans: { pro: { rate: '1000/s' } } },
    { rate: '1/s', burst: 60 },
  );
  nodes[1].store.declare([limitOf({ rate: '7/day' }, 'test')], true);
  await pass(6);
  expect(nodes.flatMap(({ conflicts }) => conflicts)).toEqual([]);
});

test('a gateway logs a conflict that began before it started', async () => {
  const [redis, upstream] = [await forThisTest(startRedis()), await startUpstream()];
  const store = { url: redis.url, timeout: PATIENT };
  const other = { monthly: { ...PLANS.monthly, rate: '6/month' } };
  await Promise.all([
    startShop(upstream, { store }),
    startShop(upstream, { store, limits: other }),
  ]);
  const stored = async () => redis.admin.get((await redis.admin.keys('*definitions.*'))[0]);
  await expect.poll(stored).toMatch('\n');
  const [key] = await redis.admin.keys('*definitions.*');
  await redis.admin.set(
    key,
    (await stored()).replace(/^\d+/gm, (since) => since - 600_000),
  );
  const late = await startShop(upstream, { store });
  await expect
    .poll(() => late.logs(/another node defines this limit differently/))
    .toMatchObject([{ limit: 'monthly', theirs: 'fixed-window 6/month in UTC' }]);
});
