// Usage: speed.js CONTESTANT SETUP_JSON. Prints decisions a second, latency, and Redis's work.
import assert from 'node:assert/strict';
import { Redis } from 'ioredis';
import { addressOf, randomKeys } from '../lib/keys.js';
import { contestants } from './contestants.js';

const { store, servers, keys: distinct, inFlight, limits, limit } = JSON.parse(process.argv[3]);
const admins = servers.map((url) => new Redis(url));
await Promise.all(admins.map((admin) => admin.flushall()));
const { decide, charged } = await contestants[process.argv[2]](store, limits, limit);

async function total(section, pattern) {
  const reports = await Promise.all(admins.map((admin) => admin.info(section)));
  return [...reports.join('\n').matchAll(pattern)].reduce(
    (sum, [, figure]) => sum + Number(figure),
    0,
  );
}
const cpuSeconds = () => total('cpu', /^used_cpu_(?:sys|user):([\d.]+)/gm);
const bytesUsed = () => total('memory', /^used_memory:(\d+)/gm);

/** Keeps `workers` decisions in flight until `count` are made or `ms` have passed. */
async function drive(keys, workers, { count = Infinity, ms = 60_000 }) {
  const latencies = [];
  const start = performance.now();
  // Reading the clock around every decision would weigh on the fastest contestants.
  const timeEvery = 7;
  let [next, late] = [0, false];
  const work = async () => {
    while (next < count && !late) {
      const n = next++;
      const began = n % timeEvery === 0 ? performance.now() : 0;
      if (!charged(await decide(keys[n % keys.length]))) assert.fail('a decision was not charged');
      if (began === 0) continue;
      latencies.push(performance.now() - began);
      late = began - start > ms;
    }
  };
  await Promise.all(Array.from({ length: workers }, work));
  return { decisions: next, seconds: (performance.now() - start) / 1000, latencies };
}

const bytesBefore = await bytesUsed();
await drive(
  Array.from({ length: distinct }, (_, n) => addressOf(n)),
  256,
  { count: distinct },
);
const bytesPerKey = ((await bytesUsed()) - bytesBefore) / distinct;

const keys = randomKeys(distinct, 500_000);
await drive(keys, inFlight, { ms: 1500 });
const cpuBefore = await cpuSeconds();
const { decisions, seconds, latencies } = await drive(keys, inFlight, { ms: 1500 });
const redisMicroseconds = (((await cpuSeconds()) - cpuBefore) * 1e6) / decisions;
const sorted = Float64Array.from(latencies).sort();
const [p50, p99] = [0.5, 0.99].map((share) => sorted[Math.floor(sorted.length * share)]);
console.log(
  JSON.stringify({ perSecond: decisions / seconds, p50, p99, redisMicroseconds, bytesPerKey }),
);
process.exit(0);
