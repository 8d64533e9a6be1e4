// One address sends every kind of costly request at once, while another sends ordinary ones.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { startRedis } from '../../test/support/redis-servers.js';
import { startService, writeInputs } from '../envoy/index.js';
import { startWeirgate } from '../gateway/servers.js';
import { benchFile, freePort, OTHERS, output, startServer, TESTED } from '../lib/processes.js';
import { table, target } from '../lib/report.js';
import { scratchFile } from '../lib/scratch.js';
import { load } from '../lib/wrk.js';
import { PINNED } from '../redis/index.js';

const SECONDS = 30;

// The limits are generous wherever a refusal would spare the gateway the work.
const POLICY = `
limits:
  guesses: { rate: 5/15min, by: [ip, body:username], match: &login { method: POST, path: /login } }
  spraying: { rate: 30/15min, match: *login }
  names: { rate: 1000000/s, by: body:username, match: { path: /signup } }
  deletes: { rate: 1000000/s, match: { method: DELETE, path: /files } }
  closed: { rate: 1/h, match: { path: /closed } }
  tokens: { rate: 1000000/s, tokens: total, match: &model { path: /v1/* } }
  streams: { algorithm: concurrency, max: 1, by: global, match: *model }
  jobs: { algorithm: concurrency, max: 2, by: global, match: { path: /jobs } }
`;

/** Runs a flood and a bystander against a server, and checks how the server and the bystander fared. */
async function underFlood(name, { pid, port }, flood, ...bystanderArgs) {
  // V8's collector and compiler have threads, which on one core would push the main thread off it.
  await output(OTHERS, 'taskset', '-a', '-p', '-c', `${TESTED},${OTHERS}`, pid);
  const script = (file) => [process.execPath, benchFile(`hostile/${file}.js`), port, SECONDS];
  // The flood shares a core with the bystander, whose own delays must not count as the server's.
  const [sent, bystander] = await Promise.all([
    output(OTHERS, 'nice', '-n', '19', ...script(flood)).then(JSON.parse),
    output(OTHERS, ...script('bystander'), ...bystanderArgs).then(JSON.parse),
  ]);
  const peakMiB = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`))[1] / 1024;
  table(`What one address sent ${name}`, ['', 'Requests'], Object.entries(sent));
  const header = ['', 'Requests', 'Failed', 'p50, ms', 'p99, ms', 'Slowest, ms'];
  table("Another address's requests", header, bystander.map(Object.values));
  target('peak resident memory, MiB', peakMiB, { atMost: 512 });
  for (const { name, failed, p99 } of bystander) {
    target(`${name}: failed`, failed, { atMost: 0 });
    target(`${name}: p99, ms`, p99, { atMost: 50 });
  }
}

async function floodGateway() {
  const port = await freePort();
  const script = benchFile('hostile/upstream.js');
  const upstream = await startServer(OTHERS, port, process.execPath, script, port);
  const gateway = await startWeirgate(port, scratchFile(POLICY));
  await load(`http://127.0.0.1:${gateway.port}/`, 2, true);
  await underFlood('the gateway', gateway, 'flood');
  const most = await (await fetch(`http://127.0.0.1:${port}/most`)).json();
  target('streams at the upstream at once', most['/v1/responses'], { atMost: 1 });
  target('jobs at the upstream at once', most['/jobs'], { atMost: 2 });
  await gateway.stop();
  await upstream.stop();
}

async function floodEnvoyService() {
  const [redis, folder] = [await startRedis([], PINNED), writeInputs()];
  const { url, pid, stop } = await startService('weirgate', redis, folder);
  const service = { pid, port: new URL(url).port };
  await underFlood('the Envoy service', service, 'envoy-flood', join(folder, 'request'));
  await stop();
  await redis.stop();
}

export async function run() {
  await floodGateway();
  await floodEnvoyService();
}
