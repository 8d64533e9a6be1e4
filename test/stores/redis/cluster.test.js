import { Cluster } from 'ioredis';
import { expect, test } from 'vitest';
import { KeyNames, slotOf, TAG_COUNT, tagOf } from '../../../src/stores/redis/keys.ts';
import {
  atOnce,
  balanceOf,
  forThisTest,
  startFleet,
  startNode,
  untilDegraded,
  usageKeys,
} from '../../support/fleet.js';
import { admitted, repeat } from '../../support/limits.js';
import { startCluster } from '../../support/redis-servers.js';

const perDay = (burst) => ({ rate: '1/day', burst });
const shardOf = (key) => Math.floor((slotOf(tagOf(key)) * 3) / 16_384);
const keyOn = (shard) =>
  Array.from({ length: 50 }, (_, i) => `key${i}`).find((key) => shardOf(key) === shard);

test('keys spread over the shards, and braces in one choose nothing', async () => {
  const { shards, options } = await forThisTest(startCluster());
  const names = new KeyNames('weirgate');
  const slots = await atOnce(TAG_COUNT, (tag) =>
    shards[0].admin.cluster('KEYSLOT', names.own(tag, 'x')),
  );
  expect(slots).toEqual(slots.map((_, tag) => slotOf(tag)));

  const client = new Cluster(
    options.cluster.map((node) => `redis://${node}`),
    { lazyConnect: true },
  );
  const limits = { client: perDay(1), tenant: perDay(1000), all: perDay(1000) };
  const node = startNode({ client }, { limits });
  const request = (i) => node.consume({ client: `{same}${i}`, tenant: `}{${i % 7}}`, all: 'all' });
  expect(admitted(await atOnce(600, (i) => request(i % 300)))).toBe(300);
  for (const shard of shards) expect((await usageKeys(shard)).length).toBeGreaterThan(70);
  expect(node.statuses).toEqual([]);
});

/** Moves a slot as `redis-cli --cluster reshard` does, one key at a time, pausing after each step. */
async function moveSlot(slot, from, to, shards, pause) {
  await to.admin.cluster('SETSLOT', slot, 'IMPORTING', from.id);
  await from.admin.cluster('SETSLOT', slot, 'MIGRATING', to.id);
  for (;;) {
    await pause();
    const [key] = await from.admin.cluster('GETKEYSINSLOT', slot, 1);
    if (key === undefined) break;
    await from.admin.migrate('127.0.0.1', to.port, key, 0, 5000);
  }
  for (const shard of new Set([to, from, ...shards]))
    await shard.admin.cluster('SETSLOT', slot, 'NODE', to.id);
}

test('limits stay exact, and all or nothing, while their slots move', async () => {
  const { shards, options } = await forThisTest(startCluster());
  const limits = {
    small: perDay(12),
    log: { rate: '1000/day', algorithm: 'sliding-log' },
    all: perDay(10_000),
  };
  const nodes = await repeat(2, () => startNode(options, { limits }));
  // Keys of one slot, so that one batch and one request each hold several that move.
  const tag = tagOf('all');
  const keys = Array.from({ length: 1000 }, (_, i) => `k${i}`)
    .filter((key) => tagOf(key) === tag)
    .slice(0, 6);
  const decisions = [];
  const round = async () => {
    const request = (i) => nodes[i % 2].consume({ small: keys[i], log: keys[i], all: 'all' });
    decisions.push(...(await atOnce(keys.length, request)));
  };
  await round();
  const from = shards[shardOf('all')];
  await moveSlot(
    slotOf(tag),
    from,
    shards.find((shard) => shard !== from),
    shards,
    round,
  );
  await repeat(3, round);

  expect(decisions.length).toBeGreaterThan(6 * 15);
  expect([admitted(decisions), decisions.filter(({ degraded }) => degraded)]).toEqual([6 * 12, []]);
  const { limits: left } = await nodes[0].peek(
    { small: keys[0], log: keys[0], all: 'all' },
    { cost: 0 },
  );
  expect([left.log.remaining, left.all.remaining]).toEqual([1000 - 12, 10_000 - 6 * 12]);
  expect(await usageKeys(from)).toEqual([]);
  expect(nodes.flatMap(({ statuses }) => statuses)).toEqual([]);
});

test('a frozen shard degrades its own keys alone', async () => {
  const { shards, options } = await forThisTest(startCluster());
  const limits = { a: perDay(10), b: perDay(100) };
  const nodes = await startFleet(2, { ...options, timeout: '1s' }, { limits });
  shards[0].freeze();
  await untilDegraded(nodes);
  expect((await nodes[0].consume({ a: keyOn(1), b: keyOn(2) })).degraded).toBe(false);
  const mixed = await repeat(20, () => nodes[0].consume({ a: keyOn(0), b: keyOn(1) }));
  expect([admitted(mixed), mixed.every(({ degraded }) => degraded)]).toEqual([5, true]);
  shards[0].thaw();
  await untilDegraded(nodes, false);
  const balances = async () =>
    Object.values((await nodes[1].peek({ a: keyOn(0), b: keyOn(1) }, { cost: 0 })).limits);
  await expect.poll(balances).toMatchObject([{ remaining: 5 }, { remaining: 95 }]);
});

test('a replica that takes over from the only seed is found, with the usage', async () => {
  const { shards, replica, options } = await forThisTest(startCluster({ withReplica: true }));
  const node = startNode({ ...options, timeout: '1s' }, perDay(100));
  await node.consume(keyOn(0), { cost: 10 });
  await expect.poll(() => usageKeys(replica)).toHaveLength(1);
  await shards[0].kill();
  await untilDegraded([node]);
  await node.consume(keyOn(0));
  await expect.poll(() => replica.stat('replication', 'role')).toBe('master');
  await untilDegraded([node], false);
  await expect.poll(() => balanceOf(node, keyOn(0))).toBe(89);
});
