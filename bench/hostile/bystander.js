// Usage: bystander.js PORT SECONDS [GRPC_MESSAGE_FILE]. Sends ordinary requests from 127.0.0.2, and prints how they fared.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Agent, request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { callOver, sessionTo } from './grpc.js';

const [port, seconds] = process.argv.slice(2).map(Number);
const grpcMessage = process.argv[4] && readFileSync(process.argv[4]);
const EVERY_MS = 20;

async function timed(options, body) {
  const start = performance.now();
  const sent = request({ port, host: '127.0.0.1', localAddress: '127.0.0.2', ...options });
  const [response] = await once(sent.end(body), 'response').catch(() => []);
  if (response) await once(response.resume(), 'end');
  return { ms: performance.now() - start, succeeded: response?.statusCode === 200 };
}

const agent = new Agent({ keepAlive: true });
const HTTP_KINDS = {
  'GET, on an open connection': () => timed({ agent }),
  'A body that a limit reads': (i) =>
    timed({ agent, method: 'POST', path: '/signup' }, JSON.stringify({ username: `user${i}` })),
  'GET, on a new connection': () => timed({ agent: false }),
};

function grpcKinds() {
  const session = sessionTo(port, '127.0.0.2');
  const call = async () => {
    const start = performance.now();
    const succeeded = (await callOver(session, grpcMessage)) === '0';
    return { ms: performance.now() - start, succeeded };
  };
  return { 'A call to the Envoy service': call };
}

const KINDS = grpcMessage ? grpcKinds() : HTTP_KINDS;
const results = Object.fromEntries(Object.keys(KINDS).map((name) => [name, []]));
// Requests go out on time whether or not earlier ones are back, so a stall counts for each that it delays.
for (let i = 0, end = performance.now() + seconds * 1000; performance.now() < end; i++) {
  for (const [name, send] of Object.entries(KINDS)) results[name].push(send(i));
  await sleep(EVERY_MS);
}
const summaries = Object.entries(results).map(async ([name, calls]) => {
  const all = await Promise.all(calls);
  const times = all.map(({ ms }) => ms).sort((a, b) => a - b);
  const at = (share) => times[Math.floor(share * (times.length - 1))];
  const failed = all.filter(({ succeeded }) => !succeeded).length;
  return { name, requests: all.length, failed, p50: at(0.5), p99: at(0.99), most: at(1) };
});
console.log(JSON.stringify(await Promise.all(summaries)));
process.exit();
