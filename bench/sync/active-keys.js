// Usage: active-keys.js URL SYNC KEYS, under --expose-gc. Uses each key once a second for 3 s.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { createLimiter } from 'weirgate';
import { redisStore } from 'weirgate/redis';
import { bytesInUse } from '../lib/heap.js';
import { addressOf } from '../lib/keys.js';

const [url, sync, keys] = [process.argv[2], process.argv[3], Number(process.argv[4])];
const [PASSES, SLICES] = [3, 200];
const admin = new Redis(url);
const bytesSent = async () =>
  Number(/total_net_input_bytes:(\d+)/.exec(await admin.info('stats'))[1]);
await admin.flushall();
const store = redisStore({ url, timeout: '5s' });
const limiter = createLimiter({ name: 'client', rate: '100/h', sync, store });
await limiter.consume('warm');

const [heapBefore, sentBefore] = [await bytesInUse(), await bytesSent()];
for (let slice = 0; slice < PASSES * SLICES; slice++) {
  const first = ((slice % SLICES) * keys) / SLICES;
  const requests = Array.from({ length: keys / SLICES }, (_, i) =>
    limiter.consume(addressOf(first + i)),
  );
  const [decisions] = await Promise.all([Promise.all(requests), sleep(1000 / SLICES)]);
  assert.ok(decisions.every(({ allowed, degraded }) => allowed && !degraded));
}
const heapMiB = ((await bytesInUse()) - heapBefore) / 2 ** 20;
await sleep(1000);
const sentAfter = await bytesSent();
await sleep(1000);
const idleBytes = (await bytesSent()) - sentAfter;
console.log(
  JSON.stringify({ heapMiB, sentPerUse: (sentAfter - sentBefore) / (PASSES * keys), idleBytes }),
);
process.exit(0);
