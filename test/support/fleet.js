import { expect, onTestFinished } from 'vitest';
import { createLimiter } from '../../src/index.ts';
import { redisStore } from '../../src/redis.ts';

/** Long enough that a busy test machine is never taken for an outage. */
export const PATIENT = '20s';

/** Has a server or relay stopped after the test. */
export async function forThisTest(starting) {
  const started = await starting;
  onTestFinished(() => started.stop());
  return started;
}

/** A limiter with a store of its own, like one node of a fleet. `statuses` is what it reported. */
export function startNode(storeOptions, options) {
  const statuses = [];
  const store = redisStore({
    timeout: PATIENT,
    ...storeOptions,
    onStatus: (status) => statuses.push(status),
  });
  const limiter = createLimiter({ ...(options.limits ? {} : { name: 'test' }), ...options, store });
  onTestFinished(() => limiter.close());
  return Object.assign(limiter, { store, statuses });
}

/** The store that ships, on a clock that the test holds. Every call reaches the scripts. */
export const storeOnClock = (options, fixedTime) =>
  redisStore({ timeout: PATIENT, remembersRefusals: false, ...options, fixedTime });

/** Nodes that have all seen each other. */
export async function startFleet(size, storeOptions, options) {
  const nodes = Array.from({ length: size }, () => startNode(storeOptions, options));
  await expect.poll(() => nodes.map(({ store }) => store.fleetSize)).toEqual(nodes.map(() => size));
  return nodes;
}

export const untilDegraded = (nodes, degraded = true) =>
  expect
    .poll(() => nodes.every(({ statuses }) => statuses.at(-1)?.degraded === degraded))
    .toBe(true);

export const atOnce = (count, call) =>
  Promise.all(Array.from({ length: count }, (_, i) => call(i)));

export const balanceOf = async (limiter, key) => (await limiter.peek(key, { cost: 0 })).remaining;

/** The keys that hold usage, without the store's own. */
export const usageKeys = async ({ admin }) =>
  (await admin.keys('*')).filter(
    (key) =>
      !/}:(nodes[^:]*|notices|bans|customers|processes|refusals|usage[^:]*|probe|survey[^:]*|[^:]*:cc~.*)$/.test(
        key,
      ),
  );
