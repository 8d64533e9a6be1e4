import { gateways, startUpstream, startWithAdmin } from '../gateway/servers.js';
import { paired } from '../lib/paired.js';
import { table, target } from '../lib/report.js';

async function compare(upstreamPort, admits) {
  const servers = [
    await gateways.weirgate(upstreamPort, admits),
    await startWithAdmin(upstreamPort, admits),
  ];
  const urls = servers.map(({ port }) => `http://127.0.0.1:${port}/`);
  for (const url of urls) await fetch(url);
  const result = await paired(...urls, admits);
  await Promise.all(servers.map(({ stop }) => stop()));
  return result;
}

export async function run() {
  const upstream = await startUpstream();
  const results = {
    proxied: await compare(upstream.port, true),
    refused: await compare(upstream.port, false),
  };
  await upstream.stop();
  table(
    'Requests a second, with the admin port scraped every second',
    ['', 'Without', 'With', 'Ratio'],
    Object.entries(results).map(([name, figures]) => [name, ...Object.values(figures)]),
  );
  for (const [name, { ratio }] of Object.entries(results)) {
    target(`${name} with admin, × without`, ratio, { atLeast: 0.93 });
  }
}
