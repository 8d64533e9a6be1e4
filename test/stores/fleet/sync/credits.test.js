// A reset, a top-up or a refund on one node must reach a node that decides without asking Redis.
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { balanceOf, startFleet, startNode } from '../../../support/fleet.js';
import { admitted, repeat } from '../../../support/limits.js';
import { startRedis } from '../../../support/redis-servers.js';

let redis;
beforeAll(async () => {
  redis = await startRedis();
});
afterAll(() => redis.stop());

let fleets = 0;
const newFleet = () => ({ url: redis.url, prefix: `fleet${fleets++}` });
// A second, and room for a busy machine. The first request after it must pass.
const HEARD_MS = 1500;

describe.each(['periodic', 'leased'])('under %s, a node that has spent keys', (sync) => {
  test.each([
    ['a slow limit', { rate: '1/day', burst: 20 }],
    ['a limit that recovers in an hour', { rate: '20/h' }],
  ])('admits them after a reset, a top-up or a refund elsewhere, on %s', async (_, limit) => {
    const options = newFleet();
    const [a, b] = await startFleet(2, options, { ...limit, sync });
    const keys = { quiet: 'q', long: 'x'.repeat(100), flooded: 'f', toppedUp: 't' };
    for (const key of Object.values(keys)) {
      expect(admitted(await repeat(25, () => a.consume(key)))).toBe(20);
    }
    const paid = await b.consume('refunded', { cost: 20 });
    const exact = startNode(options, limit);
    await expect.poll(() => balanceOf(exact, 'refunded')).toBe(0);
    await expect.poll(() => balanceOf(a, 'refunded')).toBe(0);
    await expect.poll(() => balanceOf(exact, keys.toppedUp)).toBe(0);
    // By now the node has stopped looking these keys up.
    await sleep(1200);
    await a.consume(keys.flooded);
    for (const key of [keys.quiet, keys.long, keys.flooded]) await b.reset(key);
    await b.adjust(keys.toppedUp, -5);
    await b.adjust('refunded', -5, { at: paid.at });
    await sleep(HEARD_MS);
    for (const [name, key] of Object.entries({ ...keys, refunded: 'refunded' })) {
      expect((await a.consume(key)).allowed, name).toBe(true);
    }
  });
});

test.each([
  ['short', 'k'],
  ['long', 'x'.repeat(100)],
])(
  'a reset forgives what another node has yet to report of a %s key, and a top-up does not',
  async (_, key) => {
    const [a, b] = await startFleet(2, newFleet(), {
      rate: '20/h',
      sync: 'periodic',
      syncInterval: '1min',
    });
    await a.consume(key, { cost: 20 });
    await a.consume('toppedUp', { cost: 20 });
    await sleep(20);
    await b.reset(key);
    await b.adjust('toppedUp', -5);
    await sleep(HEARD_MS);
    expect(await balanceOf(a, key)).toBe(20);
    expect(await balanceOf(a, 'toppedUp')).toBeLessThanOrEqual(5);
  },
);
