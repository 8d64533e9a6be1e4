import fc from 'fast-check';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { RATE_ALGORITHMS } from '../../../src/algorithms/index.ts';
import { memoryStore } from '../../../src/index.ts';
import { storeOnClock } from '../../support/fleet.js';
import { limitOf, START } from '../../support/limits.js';
import { seededDraws } from '../../support/random.js';
import { startCluster, startRedis } from '../../support/redis-servers.js';
import { amountOf, check, limitOptions, steps, waitOf } from '../../support/timelines.js';
import { storeSuite } from '../store-suite.js';

let [redis, cluster, open] = [];
let prefixes = 0;
beforeAll(async () => {
  [redis, cluster] = await Promise.all([startRedis(), startCluster()]);
});
afterEach(() => open?.close());
afterAll(() => Promise.all([redis.stop(), cluster.stop()]));

/** The scripts run on the given clock in place of Redis's. */
async function openStore(options, clock) {
  await open?.close();
  open = storeOnClock({ ...options, prefix: `p${prefixes++}` }, clock);
  return open;
}

describe('Redis', () =>
  storeSuite((clock) => openStore({ url: redis.url, remembersRefusals: true }, clock), {
    runs: 100,
  }));
describe('Redis Cluster', () =>
  storeSuite((clock) => openStore(cluster.options, clock), { runs: 10 }));

describe('each Lua twin gives the answers of its TypeScript', () => {
  let now;
  async function openBoth(options = { url: redis.url }) {
    now = START * 1000;
    const memory = memoryStore();
    memory.useClock(() => now);
    // Past the layer that would decide a periodic limit on this node.
    return [memory, (await openStore(options, () => now)).exact];
  }

  const VERBS = ['consume', 'consume', 'consume', 'consume', 'peek', 'charge', 'refund', 'reset'];

  function play(store, { verb, stepsBack }, charges, times) {
    if (verb === 'consume' || verb === 'peek' || verb === 'reset') return store[verb](charges);
    const signed = charges.map((charge) => ({
      ...charge,
      cost: verb === 'refund' ? -charge.cost : charge.cost,
    }));
    return store.adjust(signed, stepsBack ? times.at(-stepsBack) : undefined);
  }

  const figuresOf = (decision) => decision?.outcomes.map(({ limit, part, ...figures }) => figures);

  /** Steps of one instant go to Redis together, as one batch, unless they are marked `alone`. */
  async function compare([memory, store], timeline, chargesOf) {
    const [expected, actual, times] = [[], [], []];
    for (const [i, step] of timeline.entries()) {
      const charges = chargesOf(step, i);
      const wait = waitOf(step, charges[0].limit);
      if (wait > 0 || step.alone) await Promise.all(actual);
      now += wait;
      times.push(now);
      expected.push(figuresOf(play(memory, step, charges, times)));
      actual.push(play(store, step, charges, times).then(figuresOf));
    }
    expect(await Promise.all(actual)).toEqual(expected);
  }

  test.each(RATE_ALGORITHMS)('for a %s whose numbers keep changing', (algorithm) =>
    check(
      150,
      fc.array(limitOptions(algorithm), { minLength: 3, maxLength: 3 }),
      steps(VERBS, 60),
      async (options, timeline) => {
        const period = options[0].rate.split('/')[1];
        const limits = options.map((each) =>
          limitOf(
            algorithm.endsWith('bucket')
              ? each
              : { ...each, rate: each.rate.replace(/\/.*/, `/${period}`) },
          ),
        );
        // A batch that meets other numbers is sent again, and later ones may overtake it.
        const inTurn = timeline.map((step) => ({ ...step, alone: true }));
        await compare(await openBoth(), inTurn, (step, i) => {
          const limit = limits[(i >> 2) % 3];
          return [{ limit, key: 'k', cost: amountOf(step, limit) }];
        });
      },
    ),
  );

  const anyLimits = fc.array(fc.tuple(fc.oneof(...RATE_ALGORITHMS.map(limitOptions)), fc.nat(4)), {
    minLength: 2,
    maxLength: 4,
  });
  const limitsOf = (set) =>
    set.map(([options, n], i) => limitOf({ ...options, shadow: n === 0 }, `l${i}`));

  test('for batches that mix limits, keys and verbs', () =>
    check(150, anyLimits, steps(VERBS, 80), async (set, timeline) => {
      const limits = limitsOf(set);
      await compare(await openBoth(), timeline, (step, i) =>
        limits
          .slice(i % limits.length)
          .map((limit) => ({ limit, key: `k${i % 2}`, cost: amountOf(step, limit) })),
      );
    }));

  test.each(['fixed-window', 'sliding-window'])(
    'for a periodic %s, whose debt later windows repay',
    (algorithm) =>
      check(
        100,
        limitOptions(algorithm),
        steps([...VERBS, 'charge', 'charge']),
        async (options, timeline) => {
          const limit = limitOf({ ...options, sync: 'periodic' });
          await compare(await openBoth(), timeline, (step) => [
            { limit, key: 'k', cost: amountOf(step, limit) },
          ]);
        },
      ),
  );

  test('for batches of equal requests', () =>
    check(
      200,
      fc.oneof(...RATE_ALGORITHMS.map(limitOptions)),
      steps(['consume'], 60),
      async (options, timeline) => {
        const limit = limitOf(options);
        const cost = amountOf(timeline[0], limit);
        await compare(await openBoth(), timeline, (_, i) => [
          { limit, key: `k${i % 5 ? 0 : i % 3}`, cost },
        ]);
      },
    ));

  test('for requests whose keys lie on different shards', () =>
    check(60, anyLimits, steps(['consume', 'consume', 'peek']), async (set, timeline) => {
      const limits = limitsOf(set);
      const inTurn = timeline.map((step) => ({ ...step, alone: true }));
      await compare(await openBoth(cluster.options), inTurn, (step) =>
        limits.map((limit, n) => ({ limit, key: `k${n}`, cost: amountOf(step, limit) })),
      );
    }));

  test('for a log of many blocks, with refunds that reach across them', async () => {
    const limit = limitOf({ algorithm: 'sliding-log', rate: '3000/s' });
    const random = seededDraws(1);
    const timeline = Array.from({ length: 6000 }, (_, i) => {
      const rare = i % 40 === 39;
      const verb = rare ? ['refund', 'refund', 'peek'][random(3)] : 'consume';
      const cost = rare && random(8) === 0 ? random(1500) : 1 + random(4);
      return {
        verb,
        cost,
        periods: i % 2500 === 2499 ? 0.7 : 0,
        microseconds: random(1200),
        stepsBack: random(1500),
      };
    });
    await compare(await openBoth(), timeline, ({ cost }) => [{ limit, key: 'k', cost }]);
    const [key] = await redis.admin.keys(`p${prefixes - 1}:*:test:*`);
    expect(await redis.admin.hlen(key)).toBeGreaterThan(3);
    expect(await redis.admin.hlen(key)).toBeLessThan(12);
  });
});
