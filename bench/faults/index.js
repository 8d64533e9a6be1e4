import { createLimiter } from 'weirgate';
import { redisStore } from 'weirgate/redis';
import { startRedis } from '../../test/support/redis-servers.js';
import { table, target } from '../lib/report.js';
import { FAULTS, throughFault } from './through-fault.js';

/** Every script call counts, heartbeats too. Requests come 5,000 a second. */
async function callsInFlood() {
  const redis = await startRedis();
  const limiter = createLimiter({
    name: 'client',
    rate: '100/min',
    burst: 20,
    store: redisStore(redis.url),
  });
  await limiter.consume('flooder', { cost: 20 });
  const before = await redis.calls('eval', 'evalsha');
  const began = performance.now();
  for (let sent = 0; sent < 10_000; sent++) {
    while (performance.now() - began < sent / 5) await new Promise(setImmediate);
    await limiter.consume('flooder');
  }
  const calls = (await redis.calls('eval', 'evalsha')) - before;
  await limiter.close();
  await redis.stop();
  return calls;
}

export async function run() {
  const results = [];
  for (const name of Object.keys(FAULTS)) results.push({ name, ...(await throughFault(name)) });
  table(
    'Two gateways through a fault of Redis',
    ['', '5xx', 'Longest request, ms', 'Admitted ÷ allowance', 'Exact again after, ms'],
    results.map(({ name, failed, longestMs, ofAllowance, backMs }) => [
      name,
      failed,
      longestMs,
      ofAllowance,
      backMs,
    ]),
  );
  const worst = (figure) => Math.max(...results.map((result) => result[figure]));
  target('5xx answers', worst('failed'), { atMost: 0 });
  target('longest request, ms', worst('longestMs'), { atMost: 150 });
  target('admitted ÷ allowance', worst('ofAllowance'), { atMost: 1.01 });
  target('exact again after, ms', worst('backMs'), { atMost: 5000 });
  target('Redis calls for 10,000 requests of an exhausted client', await callsInFlood(), {
    atMost: 99,
  });
}
