// Usage: callers.js PORT SCENE. Sends Poisson traffic that never slows down, and prints what each second came to.
import { Agent, get } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { seededRandom } from './random.js';

const port = Number(process.argv[2]);
const { workers, meanMs, load, flood, floodAt, end, patienceMs } = JSON.parse(process.argv[3]);
const random = seededRandom(1);
const agent = new Agent({ keepAlive: true, maxFreeSockets: 4096 });
const seconds = Array.from({ length: end + 3 }, () => ({
  polite: 0,
  served: 0,
  workMs: 0,
  latencies: [],
}));
const start = performance.now();
const now = () => performance.now() - start;

function send(isPolite) {
  const sentAt = now();
  const second = seconds[Math.floor(sentAt / 1000)];
  const headers = { 'x-tenant': isPolite ? `tenant-${Math.floor(random() * 20)}` : 'flooder' };
  const path = `/${(-meanMs * Math.log(random())).toFixed(1)}`;
  if (isPolite) second.polite++;
  const request = get({ host: '127.0.0.1', port, agent, path, headers }, async (response) => {
    const body = await response.toArray().catch(() => undefined);
    clearTimeout(patience);
    if (response.statusCode !== 200 || body === undefined) return;
    seconds[Math.floor(now() / 1000)].workMs += Number(body.join(''));
    if (!isPolite) return;
    second.served++;
    second.latencies.push(now() - sentAt);
  }).on('error', () => {});
  const patience = setTimeout(() => request.destroy(), patienceMs);
}

for (let at = 0; at < end * 1000; ) {
  if (at > now()) await sleep(1);
  const total = load + (at >= floodAt * 1000 ? flood : 0);
  for (const until = now(); at <= until; at += (-Math.log(random()) * meanMs) / workers / total)
    send(random() * total < load);
}
await sleep(patienceMs);
agent.destroy();
console.log(JSON.stringify(seconds.slice(0, end)));
