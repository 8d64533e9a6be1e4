import { writeFileSync } from 'node:fs';
import { Agent } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import {
  atOnce,
  balanceOf,
  forThisTest,
  PATIENT,
  startFleet,
  startNode,
  untilDegraded,
  usageKeys,
} from '../../../support/fleet.js';
import { policyText } from '../../../support/gateway.js';
import { call, startUpstream } from '../../../support/http.js';
import { admitted, limitOf, repeat } from '../../../support/limits.js';
import { spawnGateway } from '../../../support/processes.js';
import { startCluster, startRedis } from '../../../support/redis-servers.js';
import { startRelay } from '../../../support/relay.js';

let [redis, cluster, url] = [];
beforeAll(async () => {
  [redis, cluster] = await Promise.all([startRedis(), startCluster()]);
  url = redis.url;
});
beforeEach(() => Promise.all([redis, ...cluster.shards].map(({ admin }) => admin.flushall())));
afterAll(() => Promise.all([redis.stop(), cluster.stop()]));

const perDay = (burst, sync) => ({ rate: '1/day', burst, sync });
const PLACES = { 'one Redis': () => ({ url }), 'a Cluster': () => cluster.options };
const nextTurn = () => new Promise((resolve) => setImmediate(resolve, 'it waited'));

/** What Redis itself holds, read by an exact node. */
const inRedis = (options, limit, key = 'k') =>
  balanceOf(startNode(options, { ...limit, sync: 'exact' }), key);

describe.each(Object.keys(PLACES))('on %s', (place) => {
  test.each([
    perDay(5000, 'leased'),
    { rate: '5000/3650d', algorithm: 'fixed-window', sync: 'leased' },
  ])('racing nodes admit all of a leased %o and no more', async (limit) => {
    const nodes = await repeat(4, () => startNode(PLACES[place](), limit));
    let total = 0;
    const race = async () => {
      total += admitted(
        (await atOnce(16, (i) => repeat(400, () => nodes[i % 4].consume('k')))).flat(),
      );
      return total >= 5000;
    };
    await expect.poll(race).toBe(true);
    await sleep(1200);
    await race();
    expect(total).toBe(5000);
  });

  test.each(['leased', 'periodic'])(
    'close settles exactly what a %s node has spent',
    async (sync) => {
      const limit = perDay(100_000, sync);
      const node = startNode(PLACES[place](), limit);
      await atOnce(3, (i) => repeat(1000, () => node.consume(`k${i}`)));
      await node.close();
      expect(await repeat(3, (i) => inRedis(PLACES[place](), limit, `k${i}`))).toEqual([
        99_000, 99_000, 99_000,
      ]);
    },
  );

  test.each([
    ['exact', 'leased', 'periodic'],
    ['leased', 'exact', 'periodic'],
    ['periodic', 'leased', 'exact'],
    ['leased', 'leased', 'leased'],
  ])('a %s limit that refuses charges nothing to a %s and a %s one', async (...modes) => {
    const limits = {
      small: perDay(300, modes[0]),
      b: perDay(100_000, modes[1]),
      c: perDay(100_000, modes[2]),
    };
    const keys = { small: 'x', b: 'y', c: 'z' };
    const node = startNode(PLACES[place](), { limits });
    const decisions = (await atOnce(8, () => repeat(100, () => node.consume(keys)))).flat();
    const passed = admitted(decisions);
    expect(passed).toBeGreaterThan(280);
    expect(passed).toBeLessThanOrEqual(300);
    expect(decisions.find(({ allowed }) => !allowed)).toMatchObject({
      limitedBy: 'small',
      degraded: false,
    });
    expect((await node.peek(keys, { cost: { small: 301 } })).reason).toBe('never-fits');
    await node.close();
    const left = await repeat(2, (i) =>
      inRedis(PLACES[place](), { name: 'bc'[i], ...perDay(100_000) }, 'yz'[i]),
    );
    expect(left).toEqual([100_000 - passed, 100_000 - passed]);
  });
});

describe.each([perDay(1000), { rate: '1000/3650d', algorithm: 'fixed-window' }])(
  'a leased %o',
  (numbers) => {
    const limit = { name: 'g', ...numbers };

    test.each(['periodic', 'leased'])(
      'is not charged for a crowd that a %s limit refuses',
      async (sync) => {
        const node = startNode(
          { url },
          { limits: { g: { ...numbers, sync: 'leased' }, own: perDay(20, sync) } },
        );
        const passed = admitted(await atOnce(200, () => node.consume({ g: 'k', own: 'k' })));
        await node.close();
        expect([passed, await inRedis({ url }, limit)]).toEqual([20, 980]);
      },
    );

    test('takes every refund', async () => {
      const node = startNode({ url }, { ...limit, sync: 'leased' });
      await atOnce(4, () =>
        repeat(100, async () =>
          node.adjust('k', -10, { at: (await node.consume('k', { cost: 10 })).at }),
        ),
      );
      await node.close();
      expect(await inRedis({ url }, limit)).toBe(1000);
    });
  },
);

test.each(['leased', 'periodic'])(
  'close, however often, settles %s decisions that are in flight',
  async (sync) => {
    const node = startNode({ url }, { limits: { own: perDay(1000), g: perDay(1000, sync) } });
    const decisions = atOnce(50, () => node.consume({ own: 'k', g: 'k' }));
    await Promise.all([node.close(), node.store.close()]);
    expect([
      admitted(await decisions),
      await inRedis({ url }, { name: 'g', ...perDay(1000) }),
    ]).toEqual([50, 950]);
  },
);

describe('periodic', () => {
  test('starts from what the node saw under exact', async () => {
    const { store } = startNode({ url }, perDay(1));
    const spend = (sync) =>
      repeat(20, () => store.consume([{ limit: limitOf(perDay(20, sync)), key: 'k', cost: 1 }]));
    expect([admitted(await spend('exact')), admitted(await spend('periodic'))]).toEqual([20, 0]);
  });

  test('owes nothing for what onFailure: allow let through', async () => {
    const own = await forThisTest(startRedis());
    await own.kill();
    const node = startNode({ url: own.url, onFailure: 'allow' }, perDay(10, 'periodic'));
    await node.store.ready();
    expect(admitted(await repeat(100, () => node.consume('k')))).toBe(100);
    await own.launch();
    await untilDegraded([node], false);
    expect((await node.consume('k')).remaining).toBe(9);
  });

  test('counts nothing twice after a sync', async () => {
    const node = startNode({ url }, { rate: '10/h', sync: 'periodic', syncInterval: '40ms' });
    const decisions = await repeat(15, () => sleep(40).then(() => node.consume('k')));
    expect(decisions.map(({ remaining }) => remaining)).toEqual([
      9, 8, 7, 6, 5, 4, 3, 2, 1, 0, 0, 0, 0, 0, 0,
    ]);
    expect(admitted(decisions)).toBe(10);
  });

  test('never waits, not for a new key and not for the first connection', async () => {
    const frozen = await forThisTest(startRedis());
    frozen.freeze();
    const node = startNode({ url: frozen.url }, perDay(5, 'periodic'));
    expect(await Promise.race([node.consume('new'), nextTurn()])).toMatchObject({
      allowed: true,
      remaining: 4,
    });
    frozen.thaw();
  });

  test('learns what others spent, repays the overshoot, and hears of a reset elsewhere', async () => {
    const nodes = await repeat(2, () =>
      startNode({ url }, { rate: '1/h', burst: 10, sync: 'periodic' }),
    );
    expect(admitted(await repeat(16, (i) => nodes[i % 2].consume('k')))).toBe(16);
    for (const node of nodes) {
      await expect
        .poll(async () => Math.round((await node.peek('k')).retryAfterMs / 3_600_000))
        .toBe(7);
    }
    await nodes[0].reset('k');
    await expect.poll(async () => (await nodes[1].consume('k')).allowed).toBe(true);
  });

  test('reports only keys that changed, in batches, and then falls silent', async () => {
    // The keys of a slow limit would be surveyed at the next heartbeat.
    const node = startNode({ url }, { rate: '1/min', burst: 50, sync: 'periodic' });
    await node.store.ready();
    const before = await redis.calls('mget');
    await atOnce(6400, (i) => node.consume(`k${i % 3200}`));
    await expect.poll(async () => (await usageKeys(redis)).length).toBe(3200);
    await expect.poll(() => node.store.router.periodic.tallies.size).toBe(0);
    const calls = (await redis.calls('mget')) - before;
    await sleep(600);
    expect([calls < 320, (await redis.calls('mget')) - before]).toEqual([true, calls]);
  });

  test('takes a refund before or after its charge is reported', async () => {
    const limit = perDay(100, 'periodic');
    const node = startNode({ url }, limit);
    await node.consume('k', { cost: 50 });
    await node.adjust('k', -10);
    await expect.poll(() => usageKeys(redis)).toHaveLength(1);
    await node.adjust('k', -5);
    expect(await balanceOf(node, 'k')).toBe(65);
    await node.close();
    expect(await inRedis({ url }, limit)).toBe(65);
  });

  test('still syncs under a loop that never leaves the microtask queue', async () => {
    const node = startNode({ url }, { ...perDay(1e9, 'periodic'), syncInterval: '20ms' });
    await node.store.ready();
    let stored = false;
    const watching = expect
      .poll(() => usageKeys(redis))
      .toHaveLength(1)
      .then(() => {
        stored = true;
      });
    for (let i = 0; i < 5e7 && !stored; i++) await node.consume('k');
    expect(stored).toBe(true);
    await watching;
  });
});

describe('leased', () => {
  const limit = perDay(100_000, 'leased');

  test('gives a quiet key no lease', async () => {
    const node = startNode({ url }, limit);
    await repeat(5, () => node.consume('k'));
    expect(await inRedis({ url }, limit)).toBe(99_995);
  });

  test('spends locally on a busy key, and hands back what lies idle', async () => {
    const node = startNode({ url }, limit);
    await node.store.ready();
    const before = await redis.calls('mget');
    expect(admitted(await repeat(20_000, () => node.consume('k')))).toBe(20_000);
    expect((await redis.calls('mget')) - before).toBeLessThan(200);
    const exact = startNode({ url }, { ...limit, sync: 'exact' });
    await expect.poll(() => balanceOf(exact, 'k')).toBe(80_000);
    await expect
      .poll(() => node.store.router.leases.leases.size + node.store.router.leases.demands.size)
      .toBe(0);
  });

  test('hands back a lease whose request first had to wait for an exact limit', async () => {
    const relay = await forThisTest(startRelay(redis.port));
    const node = startNode({ url: relay.url }, { limits: { own: perDay(1000), g: limit } });
    await node.store.ready();
    relay.delayMs = 250;
    await atOnce(20, () => node.consume({ own: 'k', g: 'k' }));
    relay.delayMs = 0;
    await node.consume({ own: 'k', g: 'other' });
    await node.close();
    expect(await inRedis({ url }, { name: 'g', ...limit })).toBe(99_980);
  });

  test('lets one node spend all of a small limit at once', async () => {
    const node = startNode({ url }, perDay(100, 'leased'));
    expect(admitted(await repeat(150, () => node.consume('k')))).toBe(100);
    await node.reset('k');
    expect(admitted(await repeat(150, () => node.consume('k')))).toBe(100);
  });
});

describe.each(['leased', 'periodic'])('%s', (sync) => {
  test.each(['token-bucket', 'fixed-window'])('keys of a %s all expire', async (algorithm) => {
    const node = startNode({ url }, { rate: '500/200ms', algorithm, sync });
    await atOnce(8, (i) => repeat(100, () => Promise.all([node.consume(`k${i % 2}`), sleep(4)])));
    const lives = await Promise.all((await usageKeys(redis)).map((key) => redis.admin.pttl(key)));
    expect(lives.filter((ms) => ms === -1 || ms > 2500)).toEqual([]);
    await expect.poll(() => usageKeys(redis)).toEqual([]);
  });

  test('keeps to its share through an outage, and accounts for it afterwards', async () => {
    const own = await forThisTest(startRedis());
    const limit = perDay(1000, sync);
    const nodes = await startFleet(2, { url: own.url, timeout: '1s' }, limit);
    await repeat(200, () => nodes[0].consume('k'));
    await expect.poll(() => balanceOf(nodes[0], 'k')).toBe(800);
    await sleep(600);
    own.freeze();
    await untilDegraded(nodes);
    const during = await repeat(1000, () => nodes[0].consume('k'));
    expect([admitted(during), during.every(({ degraded }) => degraded)]).toEqual([400, true]);
    own.thaw();
    await untilDegraded(nodes, false);
    for (const node of nodes.toReversed()) await expect.poll(() => balanceOf(node, 'k')).toBe(400);
    expect(admitted(await repeat(1000, () => nodes[0].consume('k')))).toBe(400);
  });

  test('in gateways keeps usage across a reload, and settles on SIGTERM', async () => {
    const upstream = await startUpstream();
    const policy = (burst) => ({
      upstream: upstream.url,
      store: { url, timeout: PATIENT },
      limits: { client: perDay(5000), all: { ...perDay(burst, sync), by: 'global' } },
    });
    const gateways = await atOnce(2, () => spawnGateway(policy(1000)));
    const agent = new Agent({ keepAlive: true });
    const flood = () =>
      atOnce(8, (i) => repeat(50, () => call(gateways[i % 2].url, '/', { agent })));
    await flood();
    for (const gateway of gateways) {
      writeFileSync(gateway.file, policyText(policy(2000)));
      gateway.child.kill('SIGHUP');
      await expect.poll(() => gateway.logs(/^reloaded/).length).toBeGreaterThan(0);
    }
    await flood();
    for (const { child } of gateways) child.kill('SIGTERM');
    expect(await Promise.all(gateways.map(({ exit }) => exit))).toEqual([0, 0]);
    expect(upstream.requests).toHaveLength(800);
    expect(await inRedis({ url }, { name: 'all', ...perDay(2000) }, 'global')).toBe(1200);
  });
});
