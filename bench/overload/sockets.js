// A flood on real sockets, through Weirgate and its peers.
import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { adaptiveConcurrency } from '../gateway/envoy-config.js';
import { startEnvoy, startNginx, startWeirgate } from '../gateway/servers.js';
import { benchFile, freePort, measure, OTHERS, startServer, TESTED } from '../lib/processes.js';
import { table, target } from '../lib/report.js';
import { chartOf } from './chart.js';

/** Loads are in multiples of the capacity, and times in seconds. Goodput and latency count from `from`. */
const SCENE = {
  workers: 16,
  meanMs: 40,
  load: 0.5,
  flood: 3,
  floodAt: 10,
  from: 15,
  end: 40,
  patienceMs: 2000,
};

const has = (program) => spawnSync(program, ['--version']).status === 0;

const nginxWith = (limits) => (upstreamPort) =>
  startNginx(
    TESTED,
    (port) => `
    limit_conn_zone $server_port zone=all:1m; limit_conn_zone $http_x_tenant zone=tenant:1m;
    upstream api { server 127.0.0.1:${upstreamPort}; keepalive 128; }
    server {
      listen 127.0.0.1:${port};
      location / { ${limits} proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection ""; }
    }`,
  );

const weirgate = (port) =>
  startWeirgate(port, '--algorithm', 'fair-queue', '--by', 'header:x-tenant');
const unprotected = (port) => ({ port, stop() {} });

const startBackend = (port) =>
  startServer(
    OTHERS,
    port,
    process.execPath,
    benchFile('overload/backend.js'),
    port,
    SCENE.workers,
  );

function startGunicorn(port) {
  const flags = [
    '--chdir',
    benchFile('overload'),
    '--bind',
    `127.0.0.1:${port}`,
    '--log-level',
    'critical',
    '--graceful-timeout',
    0,
  ];
  return startServer(
    OTHERS,
    port,
    'env',
    'PYTHONDONTWRITEBYTECODE=1',
    'gunicorn',
    ...flags,
    '--workers',
    SCENE.workers,
    'backend:app',
  );
}

/** Each has a gateway, a backend and the program that it needs. nginx is given the capacity, which the others must find. */
const CONTESTANTS = {
  Weirgate: [weirgate, startBackend],
  'No protection': [unprotected, startBackend],
  "Envoy's adaptive concurrency": [
    (port) => startEnvoy(port, adaptiveConcurrency),
    startBackend,
    'envoy',
  ],
  'nginx, 20 at once': [nginxWith('limit_conn all 20;'), startBackend],
  'nginx, and 10 for each tenant': [
    nginxWith('limit_conn all 30; limit_conn tenant 10;'),
    startBackend,
  ],
  'Weirgate before gunicorn': [weirgate, startGunicorn, 'gunicorn'],
  'gunicorn alone': [unprotected, startGunicorn, 'gunicorn'],
};
const CHARTED = 4;

async function play([startGateway, startUpstream]) {
  const backend = await startUpstream(await freePort());
  const gateway = await startGateway(backend.port);
  const seconds = await measure(
    'overload/callers.js',
    [gateway.port, JSON.stringify(SCENE)],
    OTHERS,
  );
  await backend.stop();
  await gateway.stop();
  return seconds;
}

function figuresOf(seconds) {
  const total = (field, from) =>
    seconds.slice(from).reduce((sum, second) => sum + second[field], 0);
  const latencies = Float64Array.from(
    seconds.slice(SCENE.from).flatMap((second) => second.latencies),
  ).sort();
  return {
    served: (100 * total('served', SCENE.floodAt)) / total('polite', SCENE.floodAt),
    goodput: total('workMs', SCENE.from) / (10 * SCENE.workers * (SCENE.end - SCENE.from)),
    p99: latencies[Math.floor(0.99 * latencies.length)] ?? '',
  };
}

export async function floodRealSockets() {
  const runs = {};
  for (const [name, contestant] of Object.entries(CONTESTANTS)) {
    const [, , program] = contestant;
    if (program && !has(program))
      console.log(`${name} is left out, as ${program} is not on the PATH.`);
    else runs[name] = await play(contestant);
  }
  table(
    'A flood of 3 times capacity, on real sockets',
    ['', 'Polite requests served, %', 'Goodput, %', 'Their p99, ms'],
    Object.entries(runs).map(([name, seconds]) => [name, ...Object.values(figuresOf(seconds))]),
  );
  const { served, goodput } = figuresOf(runs.Weirgate);
  target('polite requests served, %', served, { atLeast: 98 });
  target('goodput, %', goodput, { atLeast: 88 });
  writeFileSync(
    benchFile('../docs/images/overload.svg'),
    chartOf(Object.entries(runs).slice(0, CHARTED), SCENE),
  );
}
