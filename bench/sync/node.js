// Usage: node.js SETUP_JSON. One node of a fleet, which makes requests at a steady rate.
import { setTimeout as sleep } from 'node:timers/promises';
import { createLimiter } from 'weirgate';
import { redisStore } from 'weirgate/redis';

const { url, limit, perSecond, startAt, seconds } = JSON.parse(process.argv[2]);
const store = redisStore({ url, timeout: '5s' });
const limiter = createLimiter({ name: 'all', ...limit, store });
const figures = { requests: 0, waited: 0, times: [] };
const latencies = [];
let turn = 0;

async function request() {
  const [began, askedIn] = [performance.now(), turn];
  const { allowed, at, degraded } = await limiter.consume('k');
  if (degraded) throw new Error('Redis did not answer');
  latencies.push(performance.now() - began);
  // An answer that needs no round trip comes before this turn's promises run out.
  if (turn !== askedIn) figures.waited++;
  if (allowed) figures.times.push(at / 1000);
}

const endTurn = () => turn++;
await sleep(startAt - Date.now());
const began = performance.now();
for (let elapsed = 0; elapsed < seconds; ) {
  await sleep(1);
  elapsed = Math.min(seconds, (performance.now() - began) / 1000);
  for (; figures.requests < elapsed * perSecond; figures.requests++) request();
  process.nextTick(endTurn);
}
await limiter.close();
const sorted = Float64Array.from(latencies).sort();
const [p50, p99] = [0.5, 0.99].map((share) => sorted[Math.floor(sorted.length * share)]);
console.log(JSON.stringify({ ...figures, p50, p99 }));
