import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { startRedis } from '../../test/support/redis-servers.js';
import { paired } from '../lib/paired.js';
import { OTHERS } from '../lib/processes.js';
import { interleave, table, target } from '../lib/report.js';
import { scratchFile, scratchFolder } from '../lib/scratch.js';
import { load, ORDINARY_HEADERS } from '../lib/wrk.js';
import { pacedP99 } from './latency.js';
import { BODY, gateways, startUpstream, startWeirgate } from './servers.js';
import { memoryOfIdle, peakMemoryAfter } from './streaming.js';

const urlOf = ({ port }) => `http://127.0.0.1:${port}/`;

async function warmRate(url, admits) {
  await load(url, 2, admits, ...ORDINARY_HEADERS);
  return load(url, 3, admits, ...ORDINARY_HEADERS);
}

async function measure(name, upstream, admits) {
  const server = await gateways[name](upstream.port, admits);
  const url = urlOf(server);
  assert.equal(await (await fetch(url)).text(), BODY);
  const perSecond = await warmRate(url, admits);
  const p99 = admits ? await pacedP99(url, ORDINARY_HEADERS) : undefined;
  assert.equal((await fetch(url)).status, admits ? 200 : 429);
  await server.stop();
  return { perSecond, p99 };
}

async function comparePeers(upstream) {
  const hasEnvoy = spawnSync('envoy', ['--version']).status === 0;
  if (!hasEnvoy) console.log('Envoy is left out, as it is not on the PATH.');
  const names = Object.keys(gateways).filter((name) => hasEnvoy || name !== 'envoy');
  const results = await interleave(names, async (name) => {
    const { perSecond: proxied, p99 } = await measure(name, upstream, true);
    const added = p99 - (await pacedP99(urlOf(upstream), ORDINARY_HEADERS));
    const refused = name === 'caddy' ? '' : (await measure(name, upstream, false)).perSecond;
    return { proxied, refused, added };
  });
  table(
    'The gateway on one core',
    ['', 'Proxied a second', '429s a second', 'p99 added at 5,000 a second, ms'],
    Object.entries(results).map(([name, figures]) => [name, ...Object.values(figures)]),
  );
  const { weirgate, nginx } = results;
  target('proxied, × nginx', weirgate.proxied / nginx.proxied, { atLeast: 0.35 });
  target('refused, × nginx', weirgate.refused / nginx.refused, { atLeast: 0.3 });
}

function certificate() {
  const [cert, key] = ['cert.pem', 'key.pem'].map((name) => join(scratchFolder(), name));
  const request = 'req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=bench';
  execFileSync('openssl', [...request.split(' '), '-out', cert, '-keyout', key], {
    stdio: 'ignore',
  });
  return { cert, key };
}

async function compareSetUps(upstream) {
  const redis = await startRedis([], { launcher: ['taskset', '-c', OTHERS] });
  const rate = '1000000000/s';
  const three = { client: { rate }, host: { rate, by: 'host' }, all: { rate, by: 'global' } };
  const setUps = {
    'With TLS': [{ tls: certificate() }, (url) => url.replace('http', 'https')],
    'With a 100 KB body': [{}, (url) => `${url}large`],
    'On Redis, with three limits': [{ store: redis.url, limits: three }, (url) => url],
  };
  const results = await interleave(Object.keys(setUps), async (name) => {
    const [settings, toUrl] = setUps[name];
    const policy = scratchFile(JSON.stringify({ limits: { client: { rate } }, ...settings }));
    const server = await startWeirgate(upstream.port, policy);
    const proxied = await warmRate(toUrl(urlOf(server)), true);
    await server.stop();
    return { proxied };
  });
  await redis.stop();
  table(
    'Weirgate',
    ['', 'Proxied a second'],
    Object.entries(results).map(([name, { proxied }]) => [name, proxied]),
  );
}

/** One limit for all, against 200 on paths of their own, of which the request meets the last. */
async function compareManyLimits(upstream) {
  const rate = '1000000000/s';
  const onPath = (i) => [`path${i}`, { rate, match: { path: `/api/v1/things${i}/:id` } }];
  const policies = [
    { all: { rate } },
    Object.fromEntries(Array.from({ length: 200 }, (_, i) => onPath(i))),
  ];
  const servers = await Promise.all(
    policies.map((limits) => startWeirgate(upstream.port, scratchFile(JSON.stringify({ limits })))),
  );
  const { ratio } = await paired(
    ...servers.map((server) => `${urlOf(server)}api/v1/things199/7`),
    true,
    ...ORDINARY_HEADERS,
  );
  await Promise.all(servers.map(({ stop }) => stop()));
  target('with 200 limits on different paths, × with one', ratio, { atLeast: 0.8 });
}

export async function run() {
  const upstream = await startUpstream();
  await comparePeers(upstream);
  await compareSetUps(upstream);
  await compareManyLimits(upstream);
  table(
    'Memory with 10,000 idle connections, MiB',
    ['Before', 'After'],
    [await memoryOfIdle(upstream.port, 10_000)],
  );
  await upstream.stop();

  const sizes = [1, 256, 1024];
  const peaks = await peakMemoryAfter(sizes);
  table(
    'Peak memory after an upload and a download, MiB',
    sizes.map((size) => `${size} MiB each`),
    [peaks],
  );
  target('peak after 1 GiB, × that after 256 MiB', peaks[2] / peaks[1], { atMost: 1.2 });
}
