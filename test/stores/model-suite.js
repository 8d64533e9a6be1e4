import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { RATE_ALGORITHMS } from '../../src/algorithms/index.ts';
import { ExactModel } from '../support/exact-model.js';
import { limitOf, START } from '../support/limits.js';
import { amountOf, check, limitOptions, steps, waitOf } from '../support/timelines.js';

const VERBS = ['consume', 'consume', 'consume', 'consume', 'peek', 'charge', 'refund', 'refund'];
const anyLimit = fc.oneof(...RATE_ALGORITHMS.map(limitOptions));

/** Holds a store against the exact model. `openStore` takes a clock in epoch microseconds. */
export function modelSuite(openStore, runs) {
  let now;
  let nextKey = 0;
  const begin = async () => {
    now = START * 1000;
    return { store: await openStore(() => now), key: `model-${nextKey++}` };
  };

  describe.each(RATE_ALGORITHMS)('%s', (algorithm) => {
    test('gives the answers of exact fractions', () =>
      check(
        runs,
        limitOptions(algorithm),
        steps([...VERBS, ...VERBS, 'reset']),
        async (options, timeline) => {
          const { store, key } = await begin();
          const limit = limitOf(options);
          const model = new ExactModel(limit);
          const times = [];
          for (const step of timeline) {
            now += waitOf(step, limit);
            times.push(now);
            const cost = amountOf(step, limit);
            const [t, amount] = [BigInt(now), BigInt(cost)];
            if (step.verb === 'consume') {
              const decision = await store.consume([{ limit, key, cost }]);
              const expected = model.consume(t, amount);
              expect(decision.limits.test).toEqual(expected);
              expect({ ...decision, capacity: limit.capacity }).toMatchObject(expected);
            } else if (step.verb === 'peek') {
              const copy = Object.assign(new ExactModel(limit), structuredClone({ ...model }));
              const decision = await store.peek([{ limit, key, cost }]);
              expect(decision.limits.test).toEqual(copy.consume(t, amount));
            } else if (step.verb === 'reset') {
              await store.reset([{ limit, key }]);
              model.reset();
            } else if (step.verb === 'charge') {
              await store.adjust([{ limit, key, cost }]);
              model.visit(t);
              model.charge(t, amount);
            } else {
              const chargedAt = step.stepsBack && times.at(-step.stepsBack);
              await store.adjust([{ limit, key, cost: -cost }], chargedAt || undefined);
              model.visit(t);
              model.refund(t, amount, chargedAt ? BigInt(chargedAt) : undefined);
            }
          }
        },
      ));

    test('admits a retry at retryAfterMs, and not a millisecond sooner', async () => {
      let retries = 0;
      await check(
        runs / 2,
        limitOptions(algorithm),
        steps(['consume']),
        async (options, timeline) => {
          const { store, key } = await begin();
          const limit = limitOf(options);
          for (const step of timeline) {
            now += waitOf(step, limit);
            const charges = [{ limit, key, cost: amountOf(step, limit) }];
            const { reason, retryAfterMs } = await store.consume(charges);
            if (reason !== 'rate-limited') continue;
            retries++;
            now += (retryAfterMs - 1) * 1000;
            expect((await store.consume(charges)).allowed).toBe(false);
            now += 1000;
            expect((await store.consume(charges)).allowed).toBe(true);
          }
        },
      );
      expect(retries).toBeGreaterThan(runs / 2);
    });
  });

  test.each(['fixed-window', 'sliding-window'])(
    'a periodic %s in debt gives a true retry time',
    (algorithm) =>
      check(runs / 2, limitOptions(algorithm), steps(['consume'], 8), async (options, timeline) => {
        const { store, key } = await begin();
        const limit = limitOf({ ...options, sync: 'periodic' });
        for (const step of timeline) {
          await store.adjust([{ limit, key, cost: limit.count + 3 * amountOf(step, limit) }]);
          const charges = [{ limit, key, cost: Math.min(limit.count, 1 + amountOf(step, limit)) }];
          now += ((await store.consume(charges)).retryAfterMs - 1) * 1000;
          expect((await store.peek(charges)).allowed).toBe(false);
          now += 1000;
          expect((await store.consume(charges)).allowed).toBe(true);
        }
      }),
  );

  test('charges several limits all or nothing, with shadows apart', () => {
    const limitSets = fc.array(fc.tuple(anyLimit, fc.nat(3)), { minLength: 2, maxLength: 4 });
    return check(runs, limitSets, steps(['consume']), async (limitSet, timeline) => {
      const { store, key } = await begin();
      const limits = limitSet.map(([options, n], i) =>
        limitOf({ ...options, shadow: n === 0 }, `l${i}`),
      );
      const models = limits.map((limit) => new ExactModel(limit));
      for (const [i, step] of timeline.entries()) {
        now += waitOf(step, limits[i % limits.length]);
        const t = BigInt(now);
        const charges = limits.map((limit) => ({ limit, key, cost: amountOf(step, limit) }));
        const decision = await store.consume(charges);

        for (const model of models) model.visit(t);
        const fits = models.map((model, n) => model.fits(t, BigInt(charges[n].cost)));
        const allowed = limits.every((limit, n) => limit.shadow || fits[n]);
        const figures = models.map((model, n) =>
          model.figures(t, BigInt(charges[n].cost), allowed && fits[n]),
        );
        const enforced = figures.filter((_, n) => !limits[n].shadow);
        expect(Object.values(decision.limits)).toEqual(figures);
        expect(decision).toMatchObject({
          allowed,
          retryAfterMs: Math.max(0, ...enforced.map(({ retryAfterMs }) => retryAfterMs)),
          delayMs: Math.max(0, ...enforced.map(({ delayMs }) => delayMs)),
        });
      }
    });
  });
}
