// HTTP/2 and unary gRPC through one core, beside nginx and Envoy, and large bodies in flat memory.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { localLimit } from '../gateway/envoy-config.js';
import { BODY, startEnvoy, startNginx, startWeirgate } from '../gateway/servers.js';
import { cpuSecondsOf } from '../lib/cpu.js';
import { asGrpc, h2load } from '../lib/h2load.js';
import { benchFile, freePort, OTHERS, output, startServer, TESTED } from '../lib/processes.js';
import { interleave, table, target } from '../lib/report.js';
import { scratchFile } from '../lib/scratch.js';

const SECONDS = 3;
const GIGABYTE = 1e9;

const GATEWAYS = {
  weirgate: (upstreamPort) => startWeirgate(upstreamPort, '--rate', '1000000000/h'),
  nginx: (upstreamPort, isGrpc) =>
    startNginx(
      TESTED,
      (port) => `
      limit_req_zone $binary_remote_addr zone=client:10m rate=1000000r/s;
      upstream api { server 127.0.0.1:${upstreamPort}; keepalive 128; keepalive_requests 100000000; }
      server {
        listen 127.0.0.1:${port} http2;
        location / {
          limit_req zone=client burst=1000000 nodelay;
          ${isGrpc ? 'grpc_pass grpc://api;' : 'proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection "";'}
        }
      }`,
    ),
  envoy: (upstreamPort, isGrpc) => startEnvoy(upstreamPort, localLimit(1e9), isGrpc),
};

async function through(name, upstream, flags, isGrpc) {
  const { port, pid, stop } = await GATEWAYS[name](upstream.port, isGrpc);
  const load = () =>
    h2load(`http://127.0.0.1:${port}/bench.Echo/Say`, '-c', 8, '-m', 8, '-D', SECONDS, ...flags);
  await load();
  const before = cpuSecondsOf(pid);
  const count = await load();
  const cpuUs = (1e6 * (cpuSecondsOf(pid) - before)) / count;
  // A gRPC error is an HTTP 200 too, so one answer is read whole.
  if (isGrpc)
    assert.match(
      await output(OTHERS, 'nghttp', '-v', ...flags, `http://127.0.0.1:${port}/bench.Echo/Say`),
      /grpc-status: 0/,
    );
  await stop();
  return { perSecond: count / SECONDS, cpuUs };
}

async function compare(title, upstream, flags, isGrpc) {
  const hasEnvoy = await output(OTHERS, 'envoy', '--version').catch(() => false);
  const names = Object.keys(GATEWAYS).filter((name) => hasEnvoy || name !== 'envoy');
  const runs = await interleave(names, (name) => through(name, upstream, flags, isGrpc));
  await upstream.stop();
  table(
    title,
    ['', 'Requests a second', 'CPU for each, µs'],
    names.map((name) => [name, runs[name].perSecond, runs[name].cpuUs]),
  );
  if (hasEnvoy)
    target(`${title}, × Envoy, by CPU`, runs.envoy.cpuUs / runs.weirgate.cpuUs, { atLeast: 0.5 });
}

async function startEcho() {
  const port = await freePort();
  return startServer(OTHERS, port, process.execPath, benchFile('http2/upstream.js'), port);
}

const peakMiBOf = (pid) =>
  Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;

async function largeBodies() {
  const upstream = await startEcho();
  const policy = {
    limits: { client: { rate: '1000/s' } },
    upstream: { url: `http://127.0.0.1:${upstream.port}`, protocol: 'http2' },
  };
  const port = await freePort();
  const command = [
    benchFile('../dist/cli/main.js'),
    'serve',
    scratchFile(JSON.stringify(policy)),
    '--listen',
    `127.0.0.1:${port}`,
    '--state',
    'none',
  ];
  const { pid, stop } = await startServer(TESTED, port, process.execPath, ...command);
  const rows = [];
  for (const bytes of [GIGABYTE / 10, GIGABYTE]) {
    const curl = `curl -s --http2-prior-knowledge http://127.0.0.1:${port}`;
    for (const [way, line] of [
      ['Up', `head -c ${bytes} /dev/zero | ${curl}/count -T -`],
      ['Down', `${curl}/${bytes} | wc -c`],
    ]) {
      const start = performance.now();
      assert.equal(Number(await output(OTHERS, 'sh', '-c', line)), bytes);
      rows.push([
        `${way}, ${bytes / 1e6} MB`,
        bytes / 1000 / (performance.now() - start),
        peakMiBOf(pid),
      ]);
    }
  }
  await Promise.all([stop(), upstream.stop()]);
  table(
    'One large body, over HTTP/2 on both sides',
    ['', 'MB a second', 'Peak memory so far, MiB'],
    rows,
  );
  target('peak memory after 1 GB, × after 100 MB', rows[3][2] / rows[1][2], { atMost: 1.25 });
}

export async function run() {
  const plain = await startNginx(
    OTHERS,
    (port) => `server { listen 127.0.0.1:${port}; return 200 '${BODY}'; }`,
  );
  await compare('HTTP/2 to an upstream of HTTP/1.1', plain, [], false);
  await compare(
    'Unary gRPC',
    await startEcho(),
    asGrpc(scratchFile(`\0\0\0\0\x64${'m'.repeat(100)}`)),
    true,
  );
  await largeBodies();
}
