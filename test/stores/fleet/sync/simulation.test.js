import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { periodicBound, worstExcess } from '../../../support/bound.js';
import { startRedis } from '../../../support/redis-servers.js';
import { simulate } from './simulation.js';

let redis;
beforeAll(async () => {
  redis = await startRedis();
});
afterAll(() => redis.stop());

const [rate, burst] = [2000, 2000];
// What rounding times to the microsecond can add.
const ROUNDING = 0.01;

/** Each gives a node's requests a second, in a fleet of `n`. */
const LOADS = {
  even: (n) => () => (3 * rate) / n,
  skewed: (n) => (i) => (i === 0 ? 2.7 * rate : (0.3 * rate) / (n - 1)),
  'on and off': (n) => (i, time) => (Math.floor(time / 0.7 + i / 3) % 3 === 0 ? (8 * rate) / n : 0),
  spiky: (n) => (_, time) => ((time % 2.5 > 2.4 ? 40 : 0.5) * rate) / n,
};

const NETWORKS = {
  calm: { latency: 0.001, jitter: 0.0005 },
  rough: { latency: 0.02, jitter: 0.02, loss: 0.03, stragglers: 0.02, faults: 6 },
};

const CASES = [1, 4, 50].flatMap((nodes) =>
  Object.keys(LOADS).flatMap((load) =>
    Object.keys(NETWORKS).map((network) => [nodes, load, network]),
  ),
);

const run = (sync, nodes, load, network, more) =>
  simulate(redis.url, {
    seed: nodes + load.length,
    nodes,
    seconds: 5,
    limit: { rate: `${rate}/s`, burst, sync },
    load: LOADS[load]?.(nodes),
    ...NETWORKS[network],
    ...more,
  });

const byWindow = (times) =>
  times.reduce(
    (counts, time) => counts.with(Math.floor(time), counts[Math.floor(time)] + 1),
    Array(12).fill(0),
  );

test('a simulation gives the same result every time', async () => {
  expect(await run('leased', 4, 'spiky', 'rough')).toEqual(
    await run('leased', 4, 'spiky', 'rough'),
  );
});

describe('leased', () => {
  test.each(CASES)('never passes the bound: %i nodes, %s load, %s network', async (...settings) => {
    const { times } = await run('leased', ...settings);
    expect(worstExcess(times, { rate, burst })).toBeLessThan(ROUNDING);
    expect(times.length).toBeGreaterThan(rate);
  });

  test('keeps the bound when each node believes that it is alone', async () => {
    const { times } = await run('leased', 20, 'spiky', 'rough', { knownNodes: 1 });
    expect(worstExcess(times, { rate, burst })).toBeLessThan(ROUNDING);
  });

  test('would fail that check if leases were not counted against capacity', async () => {
    const rewriteScript = (source) => source.replace('usage.used <= usage.held', 'false');
    const { times } = await run('leased', 4, 'spiky', 'calm', { rewriteScript });
    expect(worstExcess(times, { rate, burst })).toBeGreaterThan(20);
  });

  test.each([
    [4, 'even'],
    [4, 'skewed'],
    [50, 'even'],
  ])('admits 97%% of the allowance on %i nodes under %s load', async (nodes, load) => {
    const { times } = await run('leased', nodes, load, 'calm', { seconds: 10 });
    expect(times.length / (burst + rate * 10)).toBeGreaterThan(0.97);
  });

  test.each([5, 100])(
    'gives a node with %i requests a second its turn beside a busy one',
    async (quiet) => {
      const load = (i) => (i === 0 ? 10 * rate : quiet);
      const { admittedBy } = await run('leased', 2, 'own', 'calm', { load, seconds: 10 });
      expect(admittedBy[1] / (quiet * 10)).toBeGreaterThan(quiet === 5 ? 0.7 : 0.9);
    },
  );

  test.each(CASES.filter(([nodes]) => nodes > 1))(
    'keeps each fixed window: %i nodes, %s load, %s network',
    async (...settings) => {
      const limit = { rate: `${rate}/s`, algorithm: 'fixed-window', sync: 'leased' };
      const counts = byWindow((await run('leased', ...settings, { limit, seconds: 3 })).times);
      expect(Math.max(...counts)).toBeLessThanOrEqual(rate);
      expect(Math.max(...counts)).toBeGreaterThan(rate * (settings[2] === 'calm' ? 0.9 : 0.4));
    },
  );
});

describe('periodic', () => {
  test.each(CASES)(
    'stays inside its bound: %i nodes, %s load, %s network',
    async (nodes, load, network) => {
      const { times, disruptions, waited } = await run('periodic', nodes, load, network);
      const roundTrip = network === 'calm' ? 0.002 : 0.1;
      const bound = periodicBound({ nodes, rate, burst, interval: 0.2, roundTrip, disruptions });
      // A report is rounded up to whole tokens, and the copy's fraction starts afresh with it.
      expect(worstExcess(times, { rate, burst })).toBeLessThanOrEqual(bound + 1);
      expect(waited).toBe(0);
    },
  );

  test('comes near that bound when every node meets a flood at once', async () => {
    const { times } = await run('periodic', 4, 'own', 'calm', {
      load: () => 50 * rate,
      seconds: 0.5,
    });
    const bound = periodicBound({ nodes: 4, rate, burst, interval: 0.2, roundTrip: 0.002 });
    expect(worstExcess(times, { rate, burst }) / bound).toBeGreaterThan(0.9);
    expect(worstExcess(times, { rate, burst }) / bound).toBeLessThanOrEqual(1);
  });

  test.each([
    ['token-bucket', 'even', burst + rate * 30],
    ['token-bucket', 'skewed', burst + rate * 30],
    ['fixed-window', 'even', rate * 30],
    ['fixed-window', 'skewed', rate * 30],
    ['sliding-window', 'even', rate * 30],
  ])('repays its overshoot in a %s under %s load', async (algorithm, load, allowance) => {
    const limit = { rate: `${rate}/s`, algorithm, sync: 'periodic' };
    const { times } = await run('periodic', 4, load, 'calm', { limit, seconds: 30 });
    expect(times.length / allowance).toBeCloseTo(1, 1);
  });

  test.each(['fixed-window', 'sliding-window'])(
    'holds a %s that is shorter than its interval',
    async (algorithm) => {
      const limit = { rate: '10/100ms', algorithm, sync: 'periodic', syncInterval: '1s' };
      const { times } = await run('periodic', 2, 'own', 'calm', {
        limit,
        load: () => 1000,
        seconds: 20,
      });
      expect(times.length).toBeLessThanOrEqual(2000 + 20);
      expect(times.length).toBeGreaterThan(1800);
    },
  );

  test('loses nothing of a bucket that is smaller than one round', async () => {
    const limit = { rate: `${rate}/s`, burst: 50, sync: 'periodic' };
    const { times, requests } = await run('periodic', 1, 'own', 'calm', {
      limit,
      load: () => 0.8 * rate,
    });
    expect(times.length).toBe(requests);
  });
});

test.each(['leased', 'periodic'])(
  '%s under 0.8 times the rate refuses nothing, and seldom calls',
  async (sync) => {
    const limit = { rate: '10000/s', burst: 10_000, sync };
    const { times, requests, waited, calls } = await run(sync, 4, 'own', 'calm', {
      limit,
      load: () => 2000,
    });
    expect(times.length).toBe(requests);
    expect(waited / requests).toBeLessThan(0.01);
    expect(calls / requests).toBeLessThan(0.01);
  },
);
