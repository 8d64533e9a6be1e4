// Faults slip through where two well-tested features meet. So this plays seeded random mixes of
// features, hang-ups and failures through a real gateway, and checks what must always hold.
// A new feature adds itself to scenario.js. INVARIANT_SEEDS makes the run longer.
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { loadPolicy } from '../../src/config/load.ts';
import { Gateway } from '../../src/fronts/gateway/gateway.ts';
import { Exchange } from '../../src/gate/exchange.ts';
import { memoryStore } from '../../src/index.ts';
import { redisStore } from '../../src/redis.ts';
import { createBudgets } from '../../src/transport/budgets.ts';
import { HttpServer } from '../../src/transport/server.ts';
import { policyFile } from '../support/files.js';
import { PATIENT } from '../support/fleet.js';
import { seededDraws } from '../support/random.js';
import { startRedis } from '../support/redis-servers.js';
import { QUOTA, randomCaller, randomScenario, startWorkingUpstream } from './scenario.js';

const SEEDS = Array.from({ length: Number(process.env.INVARIANT_SEEDS ?? 16) }, (_, i) => i + 1);
const CALLERS = 8;
const REQUESTS_EACH = 8;

let redis;
beforeAll(async () => {
  redis = await startRedis();
});
afterAll(() => redis.stop());

/** A gateway whose insides can be seen, and that counts each tenant's usage in `usage`. */
async function startOpenGateway({ settings, sizes, usesRedis }, seed) {
  const seen = { records: [], failures: [], queues: [], usage: { requests: 0, quota: 0 } };
  const observer = {
    recorded: (record) => seen.records.push(record),
    queueOpened: (queue) => seen.queues.push(queue),
    failed: (error) => seen.failures.push(error),
  };
  const tally = {
    count(allowed) {
      seen.usage.requests += allowed;
    },
    spend(name, tokens) {
      if (name === 'quota') seen.usage.quota += tokens;
    },
  };
  const policy = await loadPolicy(policyFile(stringify({ listen: '127.0.0.1:0', ...settings })));
  policy.directory.tallyOf = () => tally;
  const store = usesRedis
    ? redisStore({ url: redis.url, prefix: `seed${seed}`, timeout: PATIENT })
    : memoryStore();
  const budgets = createBudgets(observer, sizes);
  const gateway = new Gateway(policy, store, observer, { budgets });
  const server = new HttpServer(undefined, gateway.handle.bind(gateway), observer, budgets);
  onTestFinished(async () => {
    await server.drain(0);
    gateway.close();
    await store.close();
  });
  const usedOf = async (name, key) => {
    const limit = policy.rules.find((rule) => rule.limit.name === name)?.limit;
    return limit ? limit.capacity - (await store.inspect({ limit, key })).remaining : 0;
  };
  const held = async () => ({
    bytes: budgets.bytes.used,
    connections: budgets.connections.callers,
    queuePlaces: gateway.admitter.waiting.used,
    orphanedCalls: gateway.parts.relays.orphans.size,
    reservations: gateway.admitter.reservations.byAccount.size,
    slots: await usedOf('slots', 'global'),
    seats: seen.queues
      .map((queue) => queue.state())
      .reduce((sum, { seatsTaken, waiting }) => sum + seatsTaken + waiting, 0),
  });
  return { url: await server.listen(policy.listen), seen, held, usedOf };
}

test.each(SEEDS)(
  'with seed %i, every request frees what it held and is counted once',
  async (seed) => {
    const draw = seededDraws(seed * 104_729);
    const protocol = seed % 2 ? 'http1' : 'http2';
    const upstream = await startWorkingUpstream(protocol);
    const scenario = randomScenario(draw, { url: upstream.url, protocol });
    const context = stringify(scenario);
    const starts = vi.spyOn(Exchange.prototype, 'start');
    const ends = vi.spyOn(Exchange.prototype, 'end');
    onTestFinished(() => vi.restoreAllMocks());
    const { url, seen, held, usedOf } = await startOpenGateway(scenario, seed);

    const callers = Array.from({ length: CALLERS }, (_, i) => randomCaller(draw, i, REQUESTS_EACH));
    const answers = (await Promise.all(callers.map((play) => play(url)))).flat();

    const nothing = {
      bytes: 0,
      connections: 0,
      queuePlaces: 0,
      orphanedCalls: 0,
      reservations: 0,
      slots: 0,
      seats: 0,
    };
    await expect.poll(held, { message: context }).toEqual(nothing);
    await expect.poll(() => upstream.working).toBe(0);
    expect(seen.failures, context).toEqual([]);
    const endsOfEach = () =>
      starts.mock.contexts.map((it) => ends.mock.contexts.filter((each) => each === it).length);
    const message = `how often each exchange ended\n${context}`;
    await expect.poll(() => new Set(endsOfEach()), { message }).toEqual(new Set([1]));
    expect(seen.records.length, 'lines in the decision log').toBe(endsOfEach().length);

    const { slots, seats } = scenario.settings.limits;
    for (const max of [slots?.max, seats?.max].filter(Number.isInteger))
      expect(upstream.mostAtOnce, context).toBeLessThanOrEqual(max);

    const allowed = new Set(seen.records.filter((it) => it.allowed).map((it) => it.requestId));
    const served = [...upstream.begun].filter((id) => allowed.has(id));
    expect(served.length, 'a scenario that serves nothing tests little').toBeGreaterThan(0);
    expect(
      [...upstream.whole].filter((id) => !allowed.has(id)),
      'refused, but served',
    ).toEqual([]);
    const succeeded = answers.filter(({ status }) => status === 200).map(({ id }) => id);
    expect(
      succeeded.filter((id) => !upstream.begun.has(id)),
      'answered, but not served',
    ).toEqual([]);
    await expect.poll(() => upstream.begun.size >= seen.usage.requests).toBe(true);
    expect(seen.usage, context).toEqual({ requests: served.length, quota: served.length });

    // A caller who leaves a bucket's queue is still charged, though it is not served. So is a form
    // that is refused for a late `_method`.
    const cut = seen.records.filter((it) => !it.allowed && it.path === '/form');
    const spent = await usedOf('quota', '=acme');
    expect(spent, `spent of ${QUOTA}\n${context}`).toBeGreaterThanOrEqual(served.length);
    expect(spent, `spent of ${QUOTA}\n${context}`).toBeLessThanOrEqual(allowed.size + cut.length);
  },
);
