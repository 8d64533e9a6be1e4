// On Redis, setting a node's own clock must change nothing.
import { expect, onTestFinished, test, vi } from 'vitest';
import { UsageCounter } from '../../../src/customers/usage/counter.ts';
import { dayOf } from '../../../src/customers/usage/rows.ts';
import { systemTiming } from '../../../src/stores/fleet/sync/shared-backend.ts';
import { startShop } from '../../support/customers.js';
import { forThisTest, PATIENT, startNode } from '../../support/fleet.js';
import { startUpstream } from '../../support/http.js';
import { startPostgres } from '../../support/postgres.js';
import { startRedis } from '../../support/redis-servers.js';

const DAY_MS = 86_400_000;

test.each([
  ['slow', -DAY_MS],
  ['fast', DAY_MS],
])(
  'a node that is a day %s keeps its bans and its date when it is corrected',
  async (_, errorMs) => {
    const redis = await forThisTest(startRedis());
    const trueNow = Date.now;
    const wallClock = vi.spyOn(Date, 'now').mockImplementation(() => trueNow() + errorMs);
    onTestFinished(() => wallClock.mockRestore());
    const node = startNode({ url: redis.url }, { rate: '100/min' });
    await node.block('banned', '1h');
    const customers = node.store.replicatedMap('customers');
    const counter = new UsageCounter(() => customers.now);
    await node.consume('other');

    wallClock.mockImplementation(trueNow);
    // These come before any further reply from Redis could put the node right.
    const [before, { page }, after] = [trueNow(), counter.rowOf({ consumer: 'ann' }), trueNow()];
    const decision = await node.consume('banned');
    expect([dayOf(before - 5000), dayOf(after + 5000)], 'the day billed').toContain(
      dayOf(page.hour),
    );
    expect(decision.allowed, 'the ban at the correction').toBe(false);
    expect(Math.round(decision.retryAfterMs / 60_000), 'minutes left of the ban').toBe(60);
    await node.consume('other');
    expect((await node.consume('banned')).allowed, 'the ban afterwards').toBe(false);
  },
);

test("an API key expires by Redis's clock, whatever the node's is set to", async () => {
  const [redis, upstream] = [await forThisTest(startRedis()), await startUpstream()];
  const shop = await startShop(upstream, {
    store: { url: redis.url, timeout: PATIENT },
    database: (await forThisTest(startPostgres())).url,
  });
  await shop.signUp('ann');
  const expiresAt = new Date(Date.now() + 3_600_000).toISOString();
  const { key } = await shop.api('POST /api/consumers/ann/keys', { expiresAt });
  const trueNow = Date.now;
  const wallClock = vi.spyOn(Date, 'now').mockImplementation(() => trueNow() + 40 * DAY_MS);
  onTestFinished(() => wallClock.mockRestore());
  expect(await shop.statusFor(key)).toBe(200);
});

test('leases are timed by a clock that cannot be set', () => {
  const before = systemTiming.now();
  const wallClock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + DAY_MS);
  onTestFinished(() => wallClock.mockRestore());
  expect(Math.round((systemTiming.now() - before) / 1000 / DAY_MS), 'days passed').toBe(0);
});
