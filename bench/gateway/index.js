import assert from 'node:assert/strict';
import { interleave, table, target } from '../lib/report.js';
import { load } from '../lib/wrk.js';
import { BODY, gateways, startUpstream } from './servers.js';
import { peakMemoryAfter } from './streaming.js';

async function throughput(name, upstreamPort, admits) {
  const { port, stop } = await gateways[name](upstreamPort, admits);
  const url = `http://127.0.0.1:${port}/`;
  assert.equal(await (await fetch(url)).text(), BODY);
  await load(url, 2, admits);
  const perSecond = await load(url, 3, admits);
  assert.equal((await fetch(url)).status, admits ? 200 : 429);
  await stop();
  return perSecond;
}

export async function run() {
  const upstream = await startUpstream();
  const results = await interleave(Object.keys(gateways), async (name) => ({
    proxied: await throughput(name, upstream.port, true),
    refused: await throughput(name, upstream.port, false),
  }));
  await upstream.stop();
  table(
    'The gateway on one core',
    ['', 'Proxied a second', '429s a second'],
    Object.entries(results).map(([name, { proxied, refused }]) => [name, proxied, refused]),
  );
  const { weirgate, fastify } = results;
  target('proxied, × fastify', weirgate.proxied / fastify.proxied, { atLeast: 1.6 });
  target('refused, × fastify', weirgate.refused / fastify.refused, { atLeast: 1.6 });

  const sizes = [1, 256, 1024];
  const peaks = await peakMemoryAfter(sizes);
  table(
    'Peak memory after an upload and a download, MiB',
    sizes.map((size) => `${size} MiB each`),
    [peaks],
  );
  target('peak after 1 GiB, × that after 256 MiB', peaks[2] / peaks[1], { atMost: 1.2 });
}
