import { startCluster, startRedis } from '../../test/support/redis-servers.js';
import { measure, OTHERS } from '../lib/processes.js';
import { interleave, table, target } from '../lib/report.js';
import { contestants } from './contestants.js';
import { longLogCalls } from './long-log.js';

const PEER = 'rate-limiter-flexible';
export const PINNED = { launcher: ['taskset', '-c', OTHERS] };

const LOADS = {
  '100,000 keys': { keys: 100_000, inFlight: 256, limits: 1 },
  'Hot key': { keys: 1, inFlight: 256, limits: 1 },
  'One in flight': { keys: 100_000, inFlight: 1, limits: 1 },
  'Three limits': { keys: 100_000, inFlight: 256, limits: 3 },
};

async function compare(title, store, servers) {
  const results = {};
  for (const [load, numbers] of Object.entries(LOADS)) {
    const setup = JSON.stringify({ store, servers: servers.map(({ url }) => url), ...numbers });
    results[load] = await interleave(Object.keys(contestants), (name) =>
      measure('redis/speed.js', [name, setup]),
    );
  }
  table(
    title,
    ['', '', 'Decisions a second', 'p50, ms', 'p99, ms', 'Redis µs each', 'Bytes a key'],
    Object.entries(results).flatMap(([load, byName]) =>
      Object.entries(byName).map(
        ([name, { perSecond, p50, p99, redisMicroseconds, bytesPerKey }]) => [
          load,
          name,
          perSecond,
          p50,
          p99,
          redisMicroseconds,
          load === '100,000 keys' ? bytesPerKey : '',
        ],
      ),
    ),
  );
  return results;
}

export async function run() {
  const redis = await startRedis([], PINNED);
  const results = await compare('One Redis', { url: redis.url }, [redis]);
  const times = (load) => results[load].weirgate.perSecond / results[load][PEER].perSecond;
  target(`100,000 keys, × ${PEER}`, times('100,000 keys'), { atLeast: 2.5 });
  target(`hot key, × ${PEER}`, times('Hot key'), { atLeast: 8 });
  target(`one in flight, × ${PEER}`, times('One in flight'), { atLeast: 1 });
  target('one in flight, p99 in ms', results['One in flight'].weirgate.p99, { atMost: 1 });

  await redis.admin.flushall();
  const calls = await longLogCalls(redis);
  table(
    'One call on a sliding log of 100,000 entries',
    ['', 'Holds Redis for, ms'],
    Object.entries(calls),
  );
  target('longest call, ms', Math.max(...Object.values(calls)), { atMost: 5 });
  await redis.stop();

  const cluster = await startCluster(PINNED);
  await compare('A Cluster of three, on one core', cluster.options, cluster.shards);
  await cluster.stop();
}
