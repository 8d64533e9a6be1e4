import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { RATE_LIMIT_SERVICE } from '../../dist/fronts/envoy/protocol.js';
import { startRedis } from '../../test/support/redis-servers.js';
import { benchFile, freePort, OTHERS, output, startServer, TESTED } from '../lib/processes.js';
import { interleave, table, target } from '../lib/report.js';
import { scratchFolder } from '../lib/scratch.js';
import { PINNED } from '../redis/index.js';

const { path, requestSerialize } = RATE_LIMIT_SERVICE.ShouldRateLimit;
const [CONNECTIONS, STREAMS] = [4, 64];
// Long enough that a rare collection counts for no more than its share.
const [WARM_UP_S, PACED_S] = [4, 20];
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

function writeInputs() {
  const folder = scratchFolder();
  mkdirSync(join(folder, 'config'));
  writeFileSync(join(folder, 'config/rules.yaml'), RULES);
  const message = requestSerialize(REQUEST);
  writeFileSync(
    join(folder, 'request'),
    Buffer.concat([Buffer.from([0, 0, 0, 0, message.length]), message]),
  );
  return folder;
}

async function h2load(url, request, ...shape) {
  const headers = ['content-type: application/grpc', 'te: trailers', 'grpc-timeout: 1S'].flatMap(
    (header) => ['-H', header],
  );
  const report = await output(
    OTHERS,
    'h2load',
    ...shape,
    '-m',
    STREAMS,
    '-d',
    request,
    ...headers,
    url,
  );
  assert.match(report, /0 failed, 0 errored/);
  return Number(/(\d+) succeeded/.exec(report)[1]);
}

async function load(url, request, seconds) {
  const calls = await h2load(url, request, '-c', CONNECTIONS, '-D', seconds);
  return { calls, perSecond: calls / seconds };
}

/** Each connection sends a burst every 10 ms, so ten that start 1 ms apart make the load even. */
async function p99At(url, request, perSecond) {
  const log = join(scratchFolder(), 'log');
  const pace = ['-c', 10, '-r', 1, '--rate-period', '1ms', '--rps', Math.round(perSecond / 10)];
  await h2load(
    url,
    request,
    ...pace,
    '-n',
    Math.round(perSecond * (WARM_UP_S + PACED_S)),
    '--log-file',
    log,
  );
  const rows = readFileSync(log, 'utf8').trim().split('\n');
  const latencies = Float64Array.from(
    rows.slice(perSecond * WARM_UP_S),
    (row) => row.split('\t')[2] / 1000,
  ).sort();
  return latencies[Math.floor(latencies.length * 0.99)];
}

async function startService(name, redis, folder) {
  const port = await freePort();
  const env = Object.entries({
    ...{ RUNTIME_ROOT: folder, REDIS_URL: redis.address, USE_STATSD: false, USE_PROMETHEUS: true },
    ...{
      HOST: '127.0.0.1',
      GRPC_HOST: '127.0.0.1',
      DEBUG_HOST: '127.0.0.1',
      PROMETHEUS_ADDR: '127.0.0.1:0',
    },
    ...{ GRPC_PORT: port, PORT: 0, DEBUG_PORT: 0 },
  }).map((pair) => pair.join('='));
  const program =
    name === 'weirgate'
      ? [benchFile('../dist/cli/main.js'), 'envoy']
      : [benchFile('envoy/empty.js'), port];
  await redis.admin.flushall();
  const { stop } = await startServer(TESTED, port, 'env', ...env, process.execPath, ...program);
  return { stop, url: `http://127.0.0.1:${port}${path}` };
}

async function measureOne(name, redis, folder) {
  const request = join(folder, 'request');
  const { url, stop } = await startService(name, redis, folder);
  await load(url, request, 3);
  const full = await load(url, request, 3);
  await stop();
  // A gRPC error is an HTTP 200 too, so the proof of the answers is that Redis counted them.
  const counters = await redis.admin.keys('*envoy.edge*');
  assert.equal(counters.length, name === 'weirgate' ? 2 : 0);
  for (const key of counters)
    assert.ok((await redis.admin.getBuffer(key)).readDoubleLE(8) >= full.calls);
  const fresh = await startService(name, redis, folder);
  const p99 = await p99At(fresh.url, request, full.perSecond / 2);
  await fresh.stop();
  console.log(`${name}: ${Math.round(full.perSecond)} a second, p99 ${p99} ms`);
  return { perSecond: full.perSecond, p99 };
}

export async function run() {
  const [redis, folder] = [await startRedis([], PINNED), writeInputs()];
  const results = await interleave(['weirgate', 'an empty handler'], (name) =>
    measureOne(name, redis, folder),
  );
  await redis.stop();
  table(
    'ShouldRateLimit on Redis, with two descriptors',
    ['', 'Calls a second', 'p99 at half that load, ms'],
    Object.entries(results).map(([name, { perSecond, p99 }]) => [name, perSecond, p99]),
  );
  target('× an empty handler', results.weirgate.perSecond / results['an empty handler'].perSecond, {
    atLeast: 0.7,
  });
  target('p99 at half load, ms', results.weirgate.p99, { atMost: 10 });
}
