import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { benchFile, freePort, OTHERS, startServer, TESTED } from '../lib/processes.js';
import { scratchFolder } from '../lib/scratch.js';

export const BODY = '{"hello":"world"}';
const SCRAPE_MS = 1000;

async function startNginx(cores, httpBlock) {
  const port = await freePort();
  const folder = scratchFolder();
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
    (port) =>
      `server { listen 127.0.0.1:${port}; default_type application/json; return 200 '${BODY}'; }`,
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

/** Each limits by address, and either admits every request or refuses all but the first. */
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
