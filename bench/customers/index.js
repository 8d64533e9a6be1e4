import assert from 'node:assert/strict';
import { hash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { startPgBouncer } from '../../test/support/pgbouncer.js';
import { startPostgres } from '../../test/support/postgres.js';
import { startRedis } from '../../test/support/redis-servers.js';
import { startUpstream } from '../gateway/servers.js';
import { paired } from '../lib/paired.js';
import { benchFile, OTHERS } from '../lib/processes.js';
import { table, target } from '../lib/report.js';
import { load, ORDINARY_HEADERS } from '../lib/wrk.js';
import { measureLargeDatabase } from './large.js';
import { fill, keyOf, mebibytesOf, start } from './node.js';
import { comparePlans } from './plans.js';
import { compareTraffic } from './traffic.js';

const KEYS = { script: benchFile('customers/keys.lua') };

/** Sends one request at a time while 200 changes are made, and gives the slowest in ms. */
async function slowestDuringChanges(gateway) {
  let [slowest, isOver] = [0, false];
  for (let i = 0; i < 2000; i++) await gateway.send(keyOf(1));
  const changes = (async () => {
    for (let i = 0; i < 50; i++) {
      await gateway.api('PUT', `consumers/new-${i}`, '{"tenant":"tenant-1"}');
      const { id } = await gateway.api('POST', `consumers/new-${i}/keys`, '{}');
      await gateway.api('PUT', `tenants/tenant-${i}`, '{"plan":"pro"}');
      await gateway.api('DELETE', `consumers/new-${i}/keys/${id}`);
    }
    isOver = true;
  })();
  while (!isOver) {
    const sentAt = performance.now();
    assert.equal((await gateway.send(keyOf(1))).status, 200);
    slowest = Math.max(slowest, performance.now() - sentAt);
  }
  await changes;
  return slowest;
}

async function compareSpeed(upstream) {
  const consumers = { only: { keys: [`sha256:${hash('sha256', keyOf(1))}`], tenant: 'only' } };
  // Without an admin port it keeps no history.
  const [one, many] = [
    await start(upstream, { consumers, admin: undefined }),
    await start(upstream),
  ];
  await fill(many, 100_000);
  const { base, other, ratio } = await paired(
    `${one.url}1`,
    `${many.url}100000`,
    true,
    KEYS,
    ...ORDINARY_HEADERS,
  );
  await sleep(3000);
  const slowest = await slowestDuringChanges(many);
  await Promise.all([one.stop(), many.stop()]);
  table(
    'Proxied a second',
    ['One consumer', '100,000, all active, with usage history'],
    [[base, other]],
  );
  target('100,000 consumers and usage history, × one and none', ratio, { atLeast: 0.9 });
  target('slowest request during changes, ms', slowest, { atMost: 20 });
}

async function startAt(upstream, count) {
  const first = await start(upstream);
  await fill(first, count);
  await first.stop();
  const again = await start(upstream, {}, first.state);
  assert.equal((await again.send(keyOf(count))).status, 200);
  const mebibytes = mebibytesOf(again);
  await again.stop();
  return [count, again.startS, mebibytes];
}

/** The longest that a new key, a change of plan or a revocation takes to reach three busy nodes. */
async function slowestSpread(upstream, database) {
  const redis = await startRedis([], { launcher: ['taskset', '-c', OTHERS] });
  const nodes = [];
  while (nodes.length < 4)
    nodes.push(await start(upstream, { store: { url: redis.url, timeout: '1s' }, database }));
  const [{ api }, ...others] = nodes;
  await fill(nodes[0], 1000);
  await sleep(1000);
  // All four share one core, which could not also compile them.
  for (const { url } of nodes) await load(`${url}1000`, 3, true, KEYS);
  const loads = Promise.all(nodes.map(({ url }) => load(`${url}1000`, 15, true, KEYS)));
  await sleep(2000);
  let slowest = 0;
  async function until(key, holds) {
    const from = performance.now();
    await Promise.all(
      others.map(async ({ send }) => {
        while (!holds(await send(key)));
      }),
    );
    slowest = Math.max(slowest, performance.now() - from);
  }
  for (let i = 0; i < 10; i++) {
    await api('PUT', `consumers/new-${i}`, `{"tenant":"new-${i}"}`);
    const { id, key } = await api('POST', `consumers/new-${i}/keys`, '{}');
    await until(key, ({ status }) => status === 200);
    await api('PUT', `tenants/new-${i}`, '{"plan":"pro"}');
    await until(key, ({ headers }) => headers.get('x-ratelimit-limit') === '2000000');
    await api('DELETE', `consumers/new-${i}/keys/${id}`);
    await until(key, ({ status }) => status === 401);
  }
  await loads;
  await Promise.all(nodes.map(({ stop }) => stop()));
  await redis.stop();
  return slowest;
}

async function measureSpread(upstream, postgres) {
  const bouncer = await startPgBouncer(await postgres.newDatabase());
  for (const [how, url] of [
    ['directly', await postgres.newDatabase()],
    ['through PgBouncer', bouncer.url],
  ])
    target(
      `a change reaches three other nodes under load ${how}, ms`,
      await slowestSpread(upstream, url),
      { atMost: 1000 },
    );
  await bouncer.stop();
}

async function measureStateFolder(upstream) {
  const [small, large] = [await startAt(upstream, 100_000), await startAt(upstream, 1_000_000)];
  table('Starting from the state folder', ['Consumers', 'Seconds', 'Memory, MiB'], [small, large]);
  target('start with a million, × that with 100,000', large[1] / small[1], { atMost: 10 });
  target('memory with a million, × that with 100,000', large[2] / small[2], { atMost: 10 });
}

const PARTS = {
  speed: compareSpeed,
  plans: comparePlans,
  spread: measureSpread,
  traffic: compareTraffic,
  large: measureLargeDatabase,
  folder: measureStateFolder,
};

/** PARTS=spread,large chooses among the parts. */
export async function run() {
  const [upstream, postgres] = await Promise.all([startUpstream(), startPostgres({})]);
  for (const name of process.env.PARTS?.split(',') ?? Object.keys(PARTS))
    await PARTS[name](upstream, postgres);
  await Promise.all([upstream.stop(), postgres.stop()]);
}
