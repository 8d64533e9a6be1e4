import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { benchFile, freePort, OTHERS, startServer, TESTED } from '../lib/processes.js';
import { scratchFile, scratchFolder } from '../lib/scratch.js';
import { envoyConfig, localLimit } from './envoy-config.js';

export const BODY = JSON.stringify({ hello: 'w'.repeat(88) });
const SCRAPE_MS = 1000;

export async function startNginx(cores, httpBlock, files = {}) {
  const port = await freePort();
  const folder = scratchFolder();
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (use) => `${use}_temp_path ${use};`,
  );
  writeFileSync(
    join(folder, 'nginx.conf'),
    `daemon off; master_process off; pid nginx.pid; error_log stderr crit; events {}
    http { access_log off; keepalive_requests 100000000; ${temporary.join(' ')} ${httpBlock(port)} }`,
  );
  return startServer(cores, port, 'nginx', '-p', folder, '-c', 'nginx.conf', '-e', 'stderr');
}

export const startUpstream = () =>
  startNginx(
    OTHERS,
    (port) => `server {
      listen 127.0.0.1:${port}; default_type application/json;
      location / { return 200 '${BODY}'; }
      location /large { root .; sendfile on; }
    }`,
    { large: 'x'.repeat(100_000) },
  );

export async function startWeirgate(upstreamPort, ...flags) {
  const port = await freePort();
  const addresses = [
    '--listen',
    `127.0.0.1:${port}`,
    '--upstream',
    `http://127.0.0.1:${upstreamPort}`,
  ];
  return startServer(
    TESTED,
    port,
    process.execPath,
    benchFile('../dist/cli/main.js'),
    'serve',
    ...addresses,
    // Each has a state folder of its own, unless a later flag says otherwise.
    ...['--state', scratchFolder()],
    ...flags,
  );
}

export async function startEnvoy(upstreamPort, limiter, usesHttp2) {
  const port = await freePort();
  const config = scratchFile(JSON.stringify(envoyConfig(port, upstreamPort, limiter, usesHttp2)));
  const flags = ['--concurrency', 1, '--disable-hot-restart', '-l', 'error'];
  return startServer(TESTED, port, 'envoy', '-c', config, ...flags);
}

/**
 * Each limits by address, and either admits every request or refuses all but the first. Envoy's local
 * limiter has one bucket for everyone, and Caddy has no limiter.
 */
export const gateways = {
  weirgate: (upstreamPort, admits) =>
    startWeirgate(upstreamPort, '--rate', `${admits ? 1e9 : 1}/h`),

  async fastify(upstreamPort, admits) {
    const port = await freePort();
    const args = [port, `http://127.0.0.1:${upstreamPort}`, admits ? 1e9 : 1];
    return startServer(TESTED, port, process.execPath, benchFile('gateway/fastify.js'), ...args);
  },

  nginx: (upstreamPort, admits) =>
    startNginx(
      TESTED,
      (port) => `
      limit_req_zone $binary_remote_addr zone=client:10m rate=${admits ? '1000000r/s' : '1r/m'};
      upstream api { server 127.0.0.1:${upstreamPort}; keepalive 128; keepalive_requests 100000000; }
      server {
        listen 127.0.0.1:${port};
        location / {
          limit_req zone=client ${admits ? 'burst=1000000 nodelay' : ''}; limit_req_status 429;
          proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection "";
        }
      }`,
    ),

  async haproxy(upstreamPort, admits) {
    const port = await freePort();
    const config = scratchFile(`
global
  nbthread 1
  maxconn 1000
listen gateway
  mode http
  bind 127.0.0.1:${port}
  timeout connect 5s
  timeout client 60s
  timeout server 60s
  stick-table type ip size 100k expire 1h store http_req_rate(1h)
  http-request track-sc0 src
  http-request deny deny_status 429 content-type text/plain string no if { sc_http_req_rate(0) gt ${admits ? 1e9 : 1} }
  http-reuse always
  server api 127.0.0.1:${upstreamPort}
`);
    return startServer(TESTED, port, 'haproxy', '-db', '-f', config);
  },

  envoy: (upstreamPort, admits) => startEnvoy(upstreamPort, localLimit(admits ? 1e9 : 1)),

  async caddy(upstreamPort) {
    const port = await freePort();
    const config = scratchFile(`{
      admin off
      log {
        level error
      }
    }
    http://:${port} {
      bind 127.0.0.1
      reverse_proxy 127.0.0.1:${upstreamPort} {
        transport http {
          keepalive_idle_conns_per_host 128
        }
      }
    }`);
    const home = [`XDG_CONFIG_HOME=${scratchFolder()}`, `XDG_DATA_HOME=${scratchFolder()}`];
    return startServer(
      TESTED,
      port,
      'env',
      ...home,
      'caddy',
      'run',
      '--adapter',
      'caddyfile',
      '--config',
      config,
    );
  },
};

/** As `gateways.weirgate`, with the admin port on and scraped. */
export async function startWithAdmin(upstreamPort, admits) {
  const admin = `127.0.0.1:${await freePort()}`;
  const flags = ['--rate', `${admits ? 1e9 : 1}/h`, '--admin', admin];
  const server = await startWeirgate(upstreamPort, ...flags);
  const scrape = async () =>
    assert.match(await (await fetch(`http://${admin}/metrics`)).text(), /^weirgate_requests/m);
  let lastScrape = scrape();
  const timer = setInterval(() => {
    lastScrape = lastScrape.then(scrape);
  }, SCRAPE_MS);
  const stop = async () => {
    clearInterval(timer);
    await lastScrape;
    await server.stop();
  };
  return { ...server, stop };
}
