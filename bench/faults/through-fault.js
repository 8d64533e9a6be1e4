import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Pool } from 'undici';
import { stringify } from 'yaml';
import {
  startCluster,
  startRedis,
  startSentinel,
  until,
} from '../../test/support/redis-servers.js';
import { startUpstream, startWeirgate } from '../gateway/servers.js';
import { scratchFile } from '../lib/scratch.js';

const [GATEWAYS, CALLERS, PAUSE_MS] = [2, 8, 5];
// This value's key lies on the first shard of a Cluster.
const KEY = 'c';
const [RATE, BURST] = [200, 100];

const oneRedis = async () => {
  const redis = await startRedis();
  return Object.assign(redis, { options: { url: redis.url } });
};
const promoted = (replica) =>
  until(async () => (await replica.stat('replication', 'role')) === 'master', 'a failover');

/** Each starts Redis, and has a fault that ends when Redis can serve again. */
export const FAULTS = {
  'Frozen for 3 s': [
    oneRedis,
    async (redis) => {
      redis.freeze();
      await sleep(3000);
      redis.thaw();
    },
  ],
  'Killed, and restarted empty after 3 s': [
    oneRedis,
    async (redis) => {
      await redis.kill();
      await sleep(3000);
      await redis.launch();
    },
  ],
  'Primary killed, under Sentinel': [
    startSentinel,
    ({ primary, replica }) => primary.kill().then(() => promoted(replica)),
  ],
  'Primary frozen, in a Cluster': [
    () => startCluster({ withReplica: true }),
    ({ shards, replica }) => {
      shards[0].freeze();
      return promoted(replica);
    },
  ],
};

/** Drives two gateways at several times their shared limit, through one fault, on default settings. */
export async function throughFault(name) {
  const [start, inflict] = FAULTS[name];
  const [redis, upstream] = [await start(), await startUpstream()];
  const limits = {
    all: { rate: `${RATE}/s`, burst: BURST, by: 'header:x-key', fingerprint: false },
  };
  const policy = scratchFile(stringify({ store: redis.options, limits }));
  const gateways = [];
  for (let i = 0; i < GATEWAYS; i++) gateways.push(await startWeirgate(upstream.port, policy));
  const pools = gateways.map(({ port }) => new Pool(`http://127.0.0.1:${port}`));

  let [measuring, running] = [false, true];
  const figures = { admitted: 0, failed: 0, longestMs: 0 };
  const callers = Array.from({ length: CALLERS }, async (_, i) => {
    while (running) {
      const began = performance.now();
      const { statusCode, body } = await pools[i % GATEWAYS].request({
        method: 'GET',
        path: '/',
        headers: { 'x-key': KEY },
      });
      await body.dump();
      if (measuring) {
        figures.longestMs = Math.max(figures.longestMs, performance.now() - began);
        if (statusCode === 200) figures.admitted++;
        else if (statusCode !== 429) figures.failed++;
      }
      await sleep(PAUSE_MS);
    }
  });
  // The gateways meet, and the burst is used up.
  await sleep(2500);
  const began = performance.now();
  measuring = true;
  await inflict(redis);
  const servesAt = performance.now();
  const ofAllowance = figures.admitted / ((RATE * (servesAt - began)) / 1000);
  const isBack = ({ log }) => log.findLast((line) => line.includes('Redis'))?.includes('is back');
  await until(async () => gateways.every(isBack), 'exact limiting');
  const backMs = performance.now() - servesAt;
  await sleep(500);
  running = false;
  await Promise.all(callers);
  for (const { log } of gateways)
    assert.equal(log.filter((line) => line.includes('without Redis')).length, 1);
  await Promise.all(pools.map((pool) => pool.close()));
  await Promise.all([...gateways, upstream].map(({ stop }) => stop()));
  await redis.stop();
  return { failed: figures.failed, longestMs: figures.longestMs, ofAllowance, backMs };
}
