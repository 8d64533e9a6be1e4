import { periodicBound, worstExcess } from '../../test/support/bound.js';
import { startRedis } from '../../test/support/redis-servers.js';
import { startRelay } from '../../test/support/relay.js';
import { measure, OTHERS, TESTED } from '../lib/processes.js';
import { interleave, table, target } from '../lib/report.js';
import { PINNED } from '../redis/index.js';

const PEER = 'rate-limiter-flexible';
const MODES = ['leased', 'periodic'];
const [rate, burst] = [10_000, 10_000];

/** Each node's requests, as a multiple of the rate, and how many seconds they go on. */
const LOADS = {
  '3×, even': [[0.75, 0.75, 0.75, 0.75], 30],
  '3×, 90% on one node': [[2.7, 0.1, 0.1, 0.1], 30],
  '0.8×, even': [[0.2, 0.2, 0.2, 0.2], 10],
};

async function runFleet(redis, relay, sync, [shares, seconds]) {
  await redis.admin.flushall();
  const callsBefore = await redis.calls('eval', 'evalsha');
  const common = {
    url: relay.url,
    limit: { rate: `${rate}/s`, burst, sync },
    seconds,
    startAt: Date.now() + 2000,
  };
  const nodes = await Promise.all(
    shares.map((share) =>
      measure(
        'sync/node.js',
        [JSON.stringify({ ...common, perSecond: share * rate })],
        `${TESTED},${OTHERS}`,
      ),
    ),
  );
  const sum = (figure) => nodes.reduce((total, node) => total + node[figure], 0);
  const times = nodes.flatMap((node) => node.times);
  const requests = sum('requests');
  return {
    p50: Math.max(...nodes.map(({ p50 }) => p50)),
    p99: Math.max(...nodes.map(({ p99 }) => p99)),
    waitedPercent: (100 * sum('waited')) / requests,
    callsPer100: (100 * ((await redis.calls('eval', 'evalsha')) - callsBefore)) / requests,
    excess: worstExcess(times, { rate, burst }),
    percentOfDue: (100 * times.length) / Math.min(requests, burst + rate * seconds),
  };
}

async function fleets(redis) {
  const relay = Object.assign(await startRelay(redis.port), { delayMs: 1 });
  const results = [];
  for (const [load, numbers] of Object.entries(LOADS)) {
    for (const sync of ['exact', ...MODES]) {
      const shorter = sync === 'exact' ? [numbers[0], 10] : numbers;
      results.push({ load, sync, ...(await runFleet(redis, relay, sync, shorter)) });
    }
  }
  relay.stop();
  table(
    'Four nodes on one key at 10000/s, with 1 ms added to each round trip',
    [
      'Load',
      'Mode',
      'p50, ms',
      'p99, ms',
      'Waited, %',
      'Calls per 100',
      'Worst overshoot',
      'Admitted, % of due',
    ],
    results.map((r) => [
      r.load,
      r.sync,
      r.p50,
      r.p99,
      r.waitedPercent,
      r.callsPer100,
      Math.max(0, Math.round(r.excess)),
      r.percentOfDue.toFixed(2),
    ]),
  );
  const bound = periodicBound({ nodes: 4, rate, burst, interval: 0.2, roundTrip: 0.002 });
  for (const { load, sync, ...r } of results.filter(({ sync }) => sync !== 'exact')) {
    const label = `${sync} at ${load}`;
    // Times in epoch seconds are good to a microsecond, which is a hundredth of a token.
    target(`${label}: overshoot`, r.excess, { atMost: sync === 'leased' ? 0.02 : bound });
    target(`${label}: calls per 100`, r.callsPer100, { atMost: 1 });
    if (load.startsWith('3')) {
      target(`${label}: % off the allowance`, Math.abs(100 - r.percentOfDue), { atMost: 3 });
    } else {
      target(`${label}: % refused`, 100 - r.percentOfDue, { atMost: 0.1 });
      target(`${label}: % that waited`, r.waitedPercent, { atMost: 1 });
    }
  }
}

async function oneInFlight({ url }) {
  const results = await interleave([...MODES, PEER], (name) => {
    const setup = {
      store: { url },
      servers: [url],
      keys: 1,
      inFlight: 1,
      limits: 1,
      limit: { sync: name },
    };
    return measure('redis/speed.js', [name === PEER ? PEER : 'weirgate', JSON.stringify(setup)]);
  });
  table(
    'One decision in flight, on one key',
    ['', 'Decisions a second'],
    Object.entries(results).map(([name, r]) => [name, r.perSecond]),
  );
  for (const sync of MODES)
    target(`${sync}, × ${PEER}`, results[sync].perSecond / results[PEER].perSecond, {
      atLeast: 50,
    });
}

async function activeKeys({ url }) {
  const rows = [];
  for (const sync of MODES) {
    for (const keys of [10_000, 100_000]) {
      const { heapMiB, sentPerUse, idleBytes } = await measure('sync/active-keys.js', [
        url,
        sync,
        keys,
      ]);
      rows.push([sync, keys, heapMiB, sentPerUse, idleBytes]);
    }
  }
  table(
    'Active keys, each used once a second',
    ['', 'Keys', 'Memory, MiB', 'Bytes sent a use', 'Bytes sent in an idle second'],
    rows,
  );
  for (const [i, sync] of MODES.entries()) {
    target(`${sync}: memory for 10 times the keys, ×`, rows[2 * i + 1][2] / rows[2 * i][2], {
      atMost: 11,
    });
  }
}

export async function run() {
  const redis = await startRedis([], PINNED);
  await oneInFlight(redis);
  await activeKeys(redis);
  await fleets(redis);
  await redis.stop();
}
