import assert from 'node:assert/strict';
import { benchFile, freePort, startServer, TESTED } from '../lib/processes.js';
import { interleave, table, target } from '../lib/report.js';
import { load } from '../lib/wrk.js';

const USUAL = {
  express: 'express-rate-limit',
  fastify: '@fastify/rate-limit',
  hono: 'hono-rate-limiter',
};

async function timeOf(framework, limiter) {
  const port = await freePort();
  const { stop } = await startServer(
    TESTED,
    port,
    process.execPath,
    benchFile('middleware/app.js'),
    port,
    framework,
    limiter,
  );
  const url = `http://127.0.0.1:${port}/`;
  const names = [...(await fetch(url)).headers.keys()];
  assert.equal(
    names.some((name) => name.endsWith('ratelimit-remaining')),
    limiter !== 'none',
  );
  await load(url, 2, true);
  // The differences are small, and a busy neighbour can only add time, so the best second counts.
  let best = 0;
  for (let second = 0; second < 3; second++) best = Math.max(best, await load(url, 1, true));
  const microseconds = 1e6 / best;
  await stop();
  return { microseconds };
}

export async function run() {
  const rows = [];
  for (const [framework, usual] of Object.entries(USUAL)) {
    const times = await interleave(['none', 'weirgate', 'usual'], (limiter) =>
      timeOf(framework, limiter),
    );
    const added = (limiter) => times[limiter].microseconds - times.none.microseconds;
    rows.push([framework, times.none.microseconds, added('weirgate'), added('usual'), usual]);
  }
  table(
    'µs for each request',
    ['', 'With no limiter', 'Weirgate adds', 'The usual one adds', 'The usual one'],
    rows,
  );
  for (const [, , ours, theirs, usual] of rows)
    target(`what it adds, × ${usual}`, ours / theirs, { atMost: 1 });
}
