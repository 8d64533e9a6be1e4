import { expect, onTestFinished } from 'vitest';
import { createLimiter } from '../../src/index.ts';
import { redisStore } from '../../src/redis.ts';
import { FleetStore } from '../../src/stores/fleet/fleet-store.ts';
import { RedisBackend } from '../../src/stores/redis/redis-backend.ts';
import { Scripts } from '../../src/stores/redis/scripts.ts';

/** Long enough that a busy test machine is never taken for an outage. */
export const PATIENT = '20s';

/** Has a server or relay stopped after the test. */
export async function forThisTest(starting) {
  const started = await starting;
  onTestFinished(() => started.stop());
  return started;
}

/**
 * `redisStore`, with some parts replaced. `fixedTime` stands in for Redis's clock, `rewriteScript`
 * changes the Lua, and `remembersRefusals: false` sends Redis even the requests that it will refuse.
 */
export function testStore({ fixedTime, rewriteScript, remembersRefusals = true, ...options }) {
  class RewrittenScripts extends Scripts {
    join(...parts) {
      return super.join(rewriteScript(parts.join('\n')));
    }
  }
  const clock = fixedTime && { now: fixedTime, scriptTime: fixedTime, saw() {} };
  const scripts = rewriteScript && new RewrittenScripts();
  const store =
    clock || scripts
      ? new FleetStore(options, (listener) => new RedisBackend(options, listener, clock, scripts))
      : redisStore(options);
  if (!remembersRefusals) store.exact.node.refusals.note = () => {};
  return store;
}

/** A limiter with a store of its own, like one node of a fleet. `statuses` is what it reported. */
export function startNode(storeOptions, options) {
  const statuses = [];
  const store = testStore({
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
  testStore({ timeout: PATIENT, remembersRefusals: false, ...options, fixedTime });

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
      !/}:(nodes[^:]*|definitions[^:]*|notices|bans|customers|processes|refusals|usage[^:]*|probe|survey[^:]*|[^:]*:cc~.*)$/.test(
        key,
      ),
  );
