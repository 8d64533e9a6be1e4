import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PROTOCOL, SHOULD_RATE_LIMIT } from '../../dist/fronts/envoy/protocol.js';
import { framed } from '../../dist/transport/grpc/messages.js';
import { startRedis } from '../../test/support/redis-servers.js';
import { asGrpc, h2load } from '../lib/h2load.js';
import { benchFile, freePort, startServer, TESTED } from '../lib/processes.js';
import { interleave, table, target } from '../lib/report.js';
import { scratchFolder } from '../lib/scratch.js';
import { PINNED } from '../redis/index.js';

export const [WEIRGATE, EMPTY, ORIGINAL] = [
  'weirgate',
  'an empty grpc-js handler',
  'envoyproxy/ratelimit',
];
const ORIGINAL_BINARY = process.env.RATELIMIT_BINARY;
const ENVOY_TIMEOUT_MS = 20;
const [CONNECTIONS, STREAMS] = [4, 64];
// Long enough that a rare collection counts for no more than its share.
const [WARM_UP_S, PACED_S] = [10, 60];
const RULES = `domain: edge
descriptors:
  - { key: remote_address, rate_limit: { unit: year, requests_per_unit: 1000000000 } }
  - { key: path, rate_limit: { unit: year, requests_per_unit: 2000000000 } }
`;
const REQUEST = {
  domain: 'edge',
  descriptors: [
    { entries: [{ key: 'remote_address', value: '203.0.113.9' }] },
    { entries: [{ key: 'path', value: '/search' }] },
  ],
};

export function writeInputs() {
  const folder = scratchFolder();
  mkdirSync(join(folder, 'ratelimit/config'), { recursive: true });
  writeFileSync(join(folder, 'ratelimit/config/rules.yaml'), RULES);
  const message = PROTOCOL.lookupType('Request').encode(REQUEST).finish();
  writeFileSync(join(folder, 'request'), framed(message));
  return folder;
}

const callWith = (url, request, ...shape) =>
  h2load(url, ...shape, '-m', STREAMS, ...asGrpc(request), '-H', 'grpc-timeout: 1S');

export async function load(url, request, seconds) {
  const calls = await callWith(url, request, '-c', CONNECTIONS, '-D', seconds);
  return { calls, perSecond: calls / seconds };
}

/** Each connection sends a burst every 10 ms, so ten that start 1 ms apart make the load even. */
async function latencyAt(url, request, perSecond) {
  const log = join(scratchFolder(), 'log');
  const pace = ['-c', 10, '-r', 1, '--rate-period', '1ms', '--rps', Math.round(perSecond / 10)];
  const count = Math.round(perSecond * (WARM_UP_S + PACED_S));
  const calls = await callWith(url, request, ...pace, '-n', count, '--log-file', log);
  const rows = readFileSync(log, 'utf8').trim().split('\n');
  const latencies = Float64Array.from(
    rows.slice(perSecond * WARM_UP_S),
    (row) => row.split('\t')[2] / 1000,
  ).sort();
  const [p50, p99] = [0.5, 0.99].map((share) => latencies[Math.floor(latencies.length * share)]);
  const late = latencies.filter((ms) => ms > ENVOY_TIMEOUT_MS).length / latencies.length;
  return { calls, p50, p99, late };
}

/** The service's variables, as arguments of `env`. */
export function environmentOf(folder, redis, ports) {
  return Object.entries({
    ...{ RUNTIME_ROOT: folder, RUNTIME_SUBDIRECTORY: 'ratelimit', RUNTIME_WATCH_ROOT: false },
    ...{ REDIS_URL: redis.address, REDIS_SOCKET_TYPE: 'tcp' },
    ...{ USE_STATSD: false, USE_PROMETHEUS: true, PROMETHEUS_ADDR: '127.0.0.1:0' },
    ...{ HOST: '127.0.0.1', GRPC_HOST: '127.0.0.1', DEBUG_HOST: '127.0.0.1' },
    ...{ GRPC_PORT: 0, PORT: 0, DEBUG_PORT: 0, ...ports },
  }).map((pair) => pair.join('='));
}

export async function startService(name, redis, folder) {
  const port = await freePort();
  const env = environmentOf(folder, redis, { GRPC_PORT: port });
  const program = {
    [WEIRGATE]: [process.execPath, benchFile('../dist/cli/main.js'), 'envoy'],
    [EMPTY]: [process.execPath, benchFile('envoy/empty.js'), port],
    [ORIGINAL]: [ORIGINAL_BINARY],
  }[name];
  await redis.admin.flushall();
  const { stop, pid } = await startServer(TESTED, port, 'env', ...env, ...program);
  return { stop, pid, url: `http://127.0.0.1:${port}${SHOULD_RATE_LIMIT}` };
}

/** A gRPC error is an HTTP 200 too, so the proof of the answers is that Redis counted them. */
async function assertCounted(name, { admin }, calls) {
  const counters = await admin.keys('*edge*');
  assert.equal(counters.length, name === EMPTY ? 0 : 2);
  for (const key of counters) {
    const value = await admin.getBuffer(key);
    assert.ok((name === WEIRGATE ? value.readDoubleLE(8) : Number(value)) >= calls);
  }
}

export async function run() {
  const [redis, folder] = [await startRedis([], PINNED), writeInputs()];
  const request = join(folder, 'request');
  const names = [WEIRGATE, EMPTY, ...(ORIGINAL_BINARY ? [ORIGINAL] : [])];
  const against = async (name, drive) => {
    const { url, stop } = await startService(name, redis, folder);
    const result = await drive(url);
    await stop();
    await assertCounted(name, redis, result.calls);
    return result;
  };
  const full = await interleave(names, (name) =>
    against(name, (url) => load(url, request, 3).then(() => load(url, request, 3))),
  );
  const pace = Math.round(full[EMPTY].perSecond / 2);
  const paced = {};
  for (const name of names)
    paced[name] = await against(name, (url) => latencyAt(url, request, pace));
  await redis.stop();

  table(
    `ShouldRateLimit on Redis, with two descriptors. Latency is at ${pace} calls a second`,
    ['', 'Calls a second', 'p50, ms', 'p99, ms', `Over ${ENVOY_TIMEOUT_MS} ms, %`],
    names.map((name) => {
      const { p50, p99, late } = paced[name];
      return [name, full[name].perSecond, p50, p99, late * 100];
    }),
  );
  const compare = (name, rate, p99) => {
    target(`calls, × ${name}`, full[WEIRGATE].perSecond / full[name].perSecond, { atLeast: rate });
    target(`p99, × ${name}`, paced[WEIRGATE].p99 / paced[name].p99, { atMost: p99 });
  };
  compare(EMPTY, 3, 0.2);
  if (ORIGINAL_BINARY) compare(ORIGINAL, 2, 1);
  else console.log('Set RATELIMIT_BINARY to the path of the original, to measure it too.');
}
