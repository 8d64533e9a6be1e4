// Envoy's external processor on one core and Redis, and the delay that it adds behind a real Envoy.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { startRedis } from '../../test/support/redis-servers.js';
import { EMPTY, load, startService, writeInputs } from '../envoy/index.js';
import { BODY, startNginx } from '../gateway/servers.js';
import { h2load } from '../lib/h2load.js';
import {
  benchFile,
  freePort,
  measure,
  OTHERS,
  output,
  startServer,
  TESTED,
} from '../lib/processes.js';
import { interleave, table, target } from '../lib/report.js';
import { scratchFile, scratchFolder } from '../lib/scratch.js';
import { PINNED } from '../redis/index.js';

const SECONDS = 3;
const [PACE, WARM_UP_S, PACED_S] = [1000, 5, 10];

async function startProcessor(redis) {
  const port = await freePort();
  const policy = {
    ...{ extProc: port, store: `redis://${redis.address}`, database: 'none' },
    limits: { client: { rate: '1000000/h' } },
  };
  await redis.admin.flushall();
  const command = [benchFile('../dist/cli/main.js'), 'serve', scratchFile(JSON.stringify(policy))];
  return startServer(TESTED, port, process.execPath, ...command);
}

async function latencyBehindEnvoy(processor, upstream) {
  const [port, log] = [await freePort(), join(scratchFolder(), 'log')];
  const recipe = readFileSync(benchFile('../examples/envoy-ext-proc/envoy.yaml'), 'utf8')
    .replace('0.0.0.0, port_value: 8000', `127.0.0.1, port_value: ${port}`)
    .replace('port_value: 9002', `port_value: ${processor?.port ?? 1}`)
    .replace('port_value: 3000', `port_value: ${upstream.port}`)
    .replace(/( +)- name: envoy.filters.http.ext_proc/, `$&\n$1  disabled: ${!processor}`);
  const flags = '-l error --concurrency 1 --disable-hot-restart --config-yaml'.split(' ');
  const envoy = await startServer(OTHERS, port, 'envoy', ...flags, recipe);
  const pace = ['--h1', '-c', 10, '-r', 1, '--rate-period', '1ms', '--rps', PACE / 10];
  await h2load(
    `http://127.0.0.1:${port}/`,
    ...pace,
    '-n',
    PACE * (WARM_UP_S + PACED_S),
    '--log-file',
    log,
  );
  await envoy.stop();
  const rows = readFileSync(log, 'utf8')
    .trim()
    .split('\n')
    .slice(PACE * WARM_UP_S);
  const latencies = Float64Array.from(rows, (row) => row.split('\t')[2] / 1000).sort();
  return [0.5, 0.99].map((share) => latencies[Math.floor(latencies.length * share)]);
}

async function reportLatency(redis) {
  const processor = await startProcessor(redis);
  const upstream = await startNginx(
    OTHERS,
    (port) => `server { listen 127.0.0.1:${port}; return 200 '${BODY}'; }`,
  );
  table(
    `Behind Envoy, at ${PACE} requests a second`,
    ['', 'p50, ms', 'p99, ms'],
    [
      ['Envoy alone', ...(await latencyBehindEnvoy(undefined, upstream))],
      ['With ext_proc', ...(await latencyBehindEnvoy(processor, upstream))],
    ],
  );
  await Promise.all([processor.stop(), upstream.stop()]);
}

export async function run() {
  const [redis, folder] = [await startRedis([], PINNED), writeInputs()];
  const contestants = {
    async ext_proc() {
      const { port, stop } = await startProcessor(redis);
      const count = await measure('ext-proc/callers.js', [port, SECONDS], OTHERS);
      await stop();
      return { perSecond: count / SECONDS };
    },
    async [EMPTY]() {
      const { url, stop } = await startService(EMPTY, redis, folder);
      await load(url, join(folder, 'request'), SECONDS);
      return load(url, join(folder, 'request'), SECONDS).finally(stop);
    },
  };
  const runs = await interleave(Object.keys(contestants), (name) => contestants[name]());
  const rows = Object.entries(runs).map(([name, { perSecond }]) => [name, perSecond]);
  table('On Redis, with 100,000 keys', ['', 'A second'], rows);
  target(`requests, × ${EMPTY}`, runs.ext_proc.perSecond / runs[EMPTY].perSecond, { atLeast: 1 });
  if (await output(OTHERS, 'envoy', '--version').catch(() => false)) await reportLatency(redis);
  await redis.stop();
}
