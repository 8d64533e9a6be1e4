// Random timelines of anchors, plans, grants, requests and refunds, against a slow model. SEEDS=500 plays more.
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { parse } from '../../../src/admin/api/fields.ts';
import { ROUTES } from '../../../src/admin/api/routes.ts';
import { Admitter } from '../../../src/admission/admitter.ts';
import { loadPolicy } from '../../../src/config/load.ts';
import { billingPeriods } from '../../../src/core/billing-periods.ts';
import { ReplicatedMap } from '../../../src/core/replicated-map.ts';
import { EmbeddedDatabase } from '../../../src/customers/database/embedded/embedded.ts';
import { MemoryRecords } from '../../../src/customers/database/embedded/memory-records.ts';
import { Follower } from '../../../src/customers/database/follower.ts';
import { LiveCustomers } from '../../../src/customers/live-customers.ts';
import { LiveDirectory } from '../../../src/customers/live-directory.ts';
import { UsageWriter } from '../../../src/customers/usage/writer.ts';
import { memoryStore } from '../../../src/index.ts';
import { admitOptionsOf } from '../../../src/policy/evaluation.ts';
import { policyFile } from '../../support/files.js';
import { storeOnClock } from '../../support/fleet.js';
import { seededDraws } from '../../support/random.js';
import { startRedis } from '../../support/redis-servers.js';
import { sentRequest } from '../../support/requests.js';
import { boundariesOf, TenantModel } from './model.js';

// Seed 195 has a cost above the count with no credits, and 197 moves an anchor between two plans with overage.
const SEEDS = [
  195,
  197,
  ...Array.from({ length: Number(process.env.SEEDS ?? 10) }, (_, i) => i + 1),
];
const [HOUR, DAY] = [3_600_000, 86_400_000];
const YEARS = [2038, 2046];
const ZONES = [
  'UTC',
  'America/New_York',
  'Europe/Berlin',
  'Australia/Lord_Howe',
  'Asia/Kathmandu',
  'America/Santiago',
];
const PLANS = {
  none: { count: 6, overage: 0 },
  capped: { count: 8, overage: 7 },
  pro: { count: 12, overage: Number.POSITIVE_INFINITY },
  mixed: { count: 4, overage: 'credits' },
  prepaid: { count: 0, overage: 'credits' },
};
const iso = (time) => new Date(time).toISOString();

let redis;
beforeAll(async () => {
  redis = await startRedis();
});
afterAll(() => redis.stop());

/** Mostly at the end of a month, in a leap year, or in the small hours of a day when clocks change. */
function randomAnchor(draw) {
  const date = [29, 30, 31, 1, 8, 25, 1 + draw(28)][draw(7)];
  const day = draw(5) === 0 ? Date.UTC(2040, 1, 29) : Date.UTC(2039 + draw(2), draw(12), date);
  return day + [0, 1.5 * HOUR, 4 * HOUR, 7.5 * HOUR, 15.25 * HOUR, draw(DAY)][draw(6)];
}

/** A node without ports, on a clock that the test holds. Its calls go through the admin API's own handlers. */
async function openNode(store, clock, { months, timeZone: timezone }) {
  const numbersOf = ({ count, overage }) => ({
    rate: `${count}/${months}month`,
    overage: overage === Number.POSITIVE_INFINITY ? 'unlimited' : overage,
  });
  const { none, ...named } = PLANS;
  const plans = Object.fromEntries(
    Object.entries(named).map(([name, plan]) => [name, numbersOf(plan)]),
  );
  const costs = [2, 3, 9].map((cost) => ({ match: { path: `/${cost}` }, cost }));
  const quota = {
    ...numbersOf(none),
    algorithm: 'fixed-window',
    by: 'tenant',
    timezone,
    plans,
    costs,
    settle: 'header:cost',
    refundOn: 500,
  };
  const loaded = await loadPolicy(
    policyFile(stringify({ upstream: 'http://127.0.0.1:1', limits: { quota } })),
  );
  const records = new MemoryRecords();
  const database = new EmbeddedDatabase(
    { existing: async () => records, made: async () => records },
    expect.fail,
  );
  const live = new LiveCustomers(new ReplicatedMap(clock), new ReplicatedMap(clock));
  await new Follower(database, live.map, { onReached() {}, onOutage() {} }).start(false);
  const usage = new UsageWriter(
    { addBatches: database.addBatches.bind(database), isReachable: () => true },
    undefined,
    () => live.map.now,
    expect.fail,
  );
  onTestFinished(() => usage.close().then(() => store.close()));
  const policy = {
    ...loaded,
    directory: new LiveDirectory(loaded.directory, loaded.rules, live, usage.counter, () => {}),
  };
  const context = {
    policy,
    listed: loaded.directory,
    store,
    live,
    database: { database, usage },
    log: { info() {} },
  };
  async function api(operation, sent = {}, query = {}) {
    const route = ROUTES[operation];
    const call = {
      operation,
      names: ['acme'],
      sent,
      actor: {},
      body: route.body && parse(route.body, sent),
      query: route.query && parse(route.query, query),
    };
    const answer = await route.handle(context, call);
    if (!answer.body) return answer;
    let text = '';
    for await (const piece of answer.body) text += piece;
    return JSON.parse(text);
  }
  await api('PUT /api/consumers/{name}', { tenant: 'acme' });
  const { key } = await api('POST /api/consumers/{name}/keys');
  const admitter = new Admitter(store, { failed: expect.fail });
  async function admit(cost) {
    const evaluation = policy.evaluate(sentRequest(`/${cost}`, { headers: ['x-api-key', key] }));
    const admission = await admitter.admit(evaluation.charges, admitOptionsOf(evaluation));
    if (admission.allowed) admission.countIn(evaluation.tally);
    else evaluation.tally.count(0, 1);
    return admission;
  }
  return { api, admit };
}

describe.each(['memory', 'Redis'])('in %s', (kind) => {
  test.each(SEEDS)('the timeline of seed %i agrees with the model', async (seed) => {
    const draw = seededDraws(seed * 2_654_435_761);
    const calendar = { timeZone: ZONES[seed % ZONES.length], months: seed % 5 === 0 ? 3 : 1 };
    let now = Date.UTC(2039, 10, 1) + draw(60 * DAY);
    const clock = () => now * 1000;
    const store =
      kind === 'Redis'
        ? storeOnClock({ url: redis.url, prefix: `seed${seed}` }, clock)
        : memoryStore();
    store.useClock?.(clock);
    const { api, admit } = await openNode(store, clock, calendar);
    const model = new TenantModel(PLANS, calendar, YEARS);
    const anyPlan = () => [null, 'capped', 'pro', 'mixed', 'prepaid'][draw(5)];
    const patch = (body) => api('PATCH /api/tenants/{name}', body);
    const history = [];

    async function request() {
      const cost = [1, 1, 2, 3, 9][draw(5)];
      const [admission, expected] = [await admit(cost), model.admit(cost, now)];
      const { reason, remaining, retryAfterMs } = admission.decision;
      const context = `cost ${cost}\n${history.slice(-12).join('\n')}`;
      expect({ reason, remaining }, context).toEqual({
        reason: typeof expected === 'string' ? expected : undefined,
        remaining: model.remainingAt(now),
      });
      if (reason === 'rate-limited')
        expect(now + retryAfterMs, context).toBe(model.periodAt(now)[1]);
      if (reason || draw(2)) return cost;
      // A count without overage may go into debt, which other tests cover.
      const settled = model.termsAt(now).overage === 0 ? draw(cost + 1) : draw(12);
      admission.settle(() => settled, settled === 0 && draw(2) ? 500 : 200);
      await admission.bill.overage.latest;
      model.settle(expected, settled);
      return `${cost}, settled to ${settled}`;
    }
    const steps = {
      request,
      wait: () => (now += draw(6 * DAY)),
      toBoundary: () => (now = Math.max(now, model.periodAt(now)[1] - draw(2))),
      async plan() {
        const plan = anyPlan();
        model.termsAt(now);
        model.plan = plan ?? undefined;
        return (await patch({ plan })).plan;
      },
      async next() {
        const [plan, at] = [anyPlan(), now + 1 + draw(10 * DAY)];
        model.termsAt(now);
        model.next = { plan: plan ?? undefined, at };
        return JSON.stringify((await patch({ next: { plan, at: iso(at) } })).next);
      },
      async anchor() {
        const anchor = draw(8) ? randomAnchor(draw) : undefined;
        if (model.requests.length > 0) await request();
        model.moveAnchor(anchor, now);
        return (await patch({ billingAnchor: anchor === undefined ? null : iso(anchor) }))
          .billingAnchor;
      },
      async grant() {
        const amount = model.balance > 3 && draw(3) === 0 ? -1 - draw(3) : 1 + draw(15);
        model.granted += amount;
        expect(
          (await api('POST /api/tenants/{name}/credits', { limit: 'quota', amount })).credits,
        ).toEqual({ quota: model.balance });
        return amount;
      },
      async report() {
        const current = model.periodAt(now);
        for (const [period, span] of Object.entries({
          current,
          previous: model.periodAt(current[0] - 1),
        })) {
          const [row] = (await api('GET /api/usage', {}, { period })).usage;
          const [count, overage, credits] = ['count', 'overage', 'credits'].map((field) =>
            model.totalIn(span, field),
          );
          const isUsed = model.requests.some(({ at }) => at >= span[0] && at < span[1]);
          const shown = row && {
            from: row.from,
            to: row.to,
            tokens: row.tokens.quota ?? 0,
            overage: row.overage.quota ?? 0,
            credits: row.credits.quota ?? 0,
          };
          expect(shown, `${period}\n${history.slice(-12).join('\n')}`).toEqual(
            isUsed
              ? {
                  from: iso(span[0]),
                  to: iso(span[1]),
                  tokens: count + overage + credits,
                  overage,
                  credits,
                }
              : undefined,
          );
        }
      },
    };
    const weights = {
      request: 20,
      wait: 4,
      toBoundary: 1,
      plan: 2,
      next: 1,
      anchor: 1,
      grant: 2,
      report: 1,
    };
    const deck = Object.entries(weights).flatMap(([name, weight]) => Array(weight).fill(name));
    for (let i = 0; i < 300; i++) {
      const name = i === 0 && draw(2) ? 'anchor' : deck[draw(deck.length)];
      history.push(`${iso(now)} ${name} ${await steps[name]()}`);
    }
    await steps.report();
    expect((await api('GET /api/tenants/{name}/credits')).credits).toEqual({
      quota: model.balance,
    });
    expect(
      model.totalIn([0, now + 1], 'overage'),
      'a timeline without overage tests little',
    ).toBeGreaterThan(0);
  });
});

test.each(ZONES)('periods in %s begin where the model says, for any anchor', (timeZone) => {
  const draw = seededDraws(timeZone.length);
  for (let i = 0; i < 12; i++) {
    const [anchor, months] = [randomAnchor(draw), [1, 1, 3, 12][draw(4)]];
    const boundaries = boundariesOf(anchor, { timeZone, months }, [2039, 2044]).map(
      (time) => time * 1000,
    );
    const periodAt = billingPeriods({ timeZone, months }, { billingAnchor: anchor });
    boundaries.slice(1).forEach((end, j) => {
      for (const time of [end - 1, boundaries[j]])
        expect(periodAt(time), iso(anchor)).toEqual({ start: boundaries[j], end });
    });
  }
});

test.each([
  [
    '2027-01-31T00:00:00Z',
    'UTC',
    1,
    '2027-03-01',
    ['2027-02-28T00:00:00Z', '2027-03-31T00:00:00Z'],
  ],
  [
    '2027-01-31T00:00:00Z',
    'UTC',
    1,
    '2028-03-01',
    ['2028-02-29T00:00:00Z', '2028-03-31T00:00:00Z'],
  ],
  [
    '2028-02-29T12:00:00Z',
    'UTC',
    12,
    '2029-06-01',
    ['2029-02-28T12:00:00Z', '2030-02-28T12:00:00Z'],
  ],
  [
    '2027-01-14T02:30:00-05:00',
    'America/New_York',
    1,
    '2027-03-20',
    ['2027-03-14T03:30:00-04:00', '2027-04-14T02:30:00-04:00'],
  ],
  [
    '2027-01-07T01:30:00-05:00',
    'America/New_York',
    1,
    '2027-11-20',
    ['2027-11-07T01:30:00-04:00', '2027-12-07T01:30:00-05:00'],
  ],
])('the anchor %s in %s, by %i months, puts %s in %j', (anchor, timeZone, months, day, period) => {
  const { start, end } = billingPeriods(
    { timeZone, months },
    { billingAnchor: Date.parse(anchor) },
  )(Date.parse(day) * 1000);
  expect([start / 1000, end / 1000]).toEqual(period.map(Date.parse));
});
