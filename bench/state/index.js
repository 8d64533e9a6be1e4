import assert from 'node:assert/strict';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { startUpstream, startWeirgate } from '../gateway/servers.js';
import { paired } from '../lib/paired.js';
import { benchFile, measure, OTHERS, TESTED } from '../lib/processes.js';
import { interleave, table, target } from '../lib/report.js';
import { scratchFolder } from '../lib/scratch.js';
import { load } from '../lib/wrk.js';

// It refills so slowly that no key is forgotten during a run.
const SLOW_LIMIT = ['--rate', '1/h', '--burst', '10000000'];
const TRAFFIC = {
  'one key': { by: 'ip', extras: [], atLeast: 0.95 },
  '100,000 keys': {
    by: 'query:key',
    extras: [{ script: benchFile('state/keys.lua') }],
    atLeast: 0.85,
  },
};
const FILL_SECONDS = 20;

async function compare(upstreamPort, { by, extras }) {
  const flags = [...SLOW_LIMIT, '--by', by];
  const servers = [
    await startWeirgate(upstreamPort, ...flags, '--state', 'none'),
    await startWeirgate(upstreamPort, ...flags),
  ];
  const urls = servers.map(({ port }) => `http://127.0.0.1:${port}/`);
  if (extras.length > 0) for (const url of urls) await load(url, FILL_SECONDS, true, ...extras);
  const result = await paired(...urls, true, ...extras);
  await Promise.all(servers.map(({ stop }) => stop()));
  assert.match(servers[1].log.join(), /keeping usage/);
  assert.doesNotMatch(servers[1].log.join(), /cannot save/);
  return result;
}

/** Writes a folder under load, and then starts the command on it. */
async function writeAndLoad(shape, upstreamPort) {
  const folder = scratchFolder();
  // On one core, a turn of the writer thread would look like a hold.
  const { keys, ...pauses } = await measure(
    'state/writes.js',
    [shape, folder],
    `${TESTED},${OTHERS}`,
  );
  const megabytes = statSync(join(folder, 'state.mdb')).size / 1e6;
  const start = performance.now();
  const gateway = await startWeirgate(upstreamPort, ...SLOW_LIMIT, '--state', folder);
  const startSeconds = (performance.now() - start) / 1000;
  await gateway.stop();
  assert.equal(JSON.parse(gateway.log[0]).keys, keys);
  return { ...pauses, megabytes, startSeconds };
}

export async function run() {
  const upstream = await startUpstream();
  const speeds = {};
  for (const [name, traffic] of Object.entries(TRAFFIC))
    speeds[name] = await compare(upstream.port, traffic);
  const shapes = { keys: 'A million keys', log: 'A log of 100,000 entries' };
  const stored = await interleave(Object.keys(shapes), (shape) =>
    writeAndLoad(shape, upstream.port),
  );
  await upstream.stop();

  table(
    'Requests proxied a second, on one core',
    ['', 'With `state: none`', 'Keeping state', 'Ratio'],
    Object.entries(speeds).map(([name, figures]) => [name, ...Object.values(figures)]),
  );
  table(
    'A state folder',
    [
      '',
      'Longest hold by a write, ms',
      'Longest collection, ms',
      'File, MB',
      'Start on one core, s',
    ],
    Object.entries(stored).map(([shape, figures]) => [shapes[shape], ...Object.values(figures)]),
  );
  for (const [name, { atLeast }] of Object.entries(TRAFFIC))
    target(`${name} with state, × without`, speeds[name].ratio, { atLeast });
  target('start with a million stored keys, s', stored.keys.startSeconds, { atMost: 5 });
  const holdMs = Math.max(stored.keys.holdMs, stored.log.holdMs);
  target('longest hold of the event loop by a write, ms', holdMs, { atMost: 10 });
}
