import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { h2load } from '../lib/h2load.js';
import { benchFile, freePort, startServer, TESTED } from '../lib/processes.js';
import { interleave, median, table, target } from '../lib/report.js';

const FRAMEWORKS = {
  express: { usual: 'express-rate-limit', requests: 800 },
  fastify: { usual: '@fastify/rate-limit', requests: 4000 },
  hono: { usual: 'hono-rate-limiter', requests: 4000 },
};
const [WARM_TURNS, TURNS] = [15, 40];

async function startApp(framework, limiter) {
  const port = await freePort();
  const program = [process.execPath, benchFile('middleware/app.js'), port, framework, limiter];
  const app = await startServer(TESTED, port, ...program);
  const url = `http://127.0.0.1:${port}/`;
  const names = [...(await fetch(url)).headers.keys()];
  assert.equal(
    names.some((name) => name.endsWith('ratelimit-remaining')),
    limiter !== 'none',
  );
  return { ...app, url, times: [] };
}

/** Over all of its threads. The figure in /proc/PID/stat counts only whole hundredths of a second. */
const cpuNanosecondsOf = (pid) =>
  readdirSync(`/proc/${pid}/task`)
    .map((thread) => Number.parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`), 10))
    .reduce((sum, each) => sum + each);

async function microsecondsEach({ url, pid }, requests) {
  const before = cpuNanosecondsOf(pid);
  assert.equal(await h2load(url, '--h1', '-c32', `-n${requests}`), requests);
  return (cpuNanosecondsOf(pid) - before) / 1000 / requests;
}

/** The differences are smaller than the machine's drift over a second, so the apps take short turns. */
async function compare(framework) {
  const apps = [];
  for (const limiter of ['none', 'weirgate', 'usual'])
    apps.push(await startApp(framework, limiter));
  for (let turn = 0; turn < WARM_TURNS + TURNS; turn++) {
    for (const app of turn % 2 ? apps : apps.toReversed()) {
      const time = await microsecondsEach(app, FRAMEWORKS[framework].requests);
      if (turn >= WARM_TURNS) app.times.push(time);
    }
  }
  await Promise.all(apps.map(({ stop }) => stop()));
  const [none, ours, usual] = apps.map(({ times }) => times);
  const added = (times) => median(times.map((time, turn) => time - none[turn]));
  return { none: median(none), ours: added(ours), usual: added(usual) };
}

export async function run() {
  const names = process.env.PARTS?.split(',') ?? Object.keys(FRAMEWORKS);
  const results = await interleave(names, compare);
  table(
    'µs of CPU time for each request',
    ['', 'With no limiter', 'Weirgate adds', 'The usual one adds', 'The usual one'],
    names.map((name) => [name, ...Object.values(results[name]), FRAMEWORKS[name].usual]),
  );
  for (const [name, { ours, usual }] of Object.entries(results))
    target(`what it adds, × ${FRAMEWORKS[name].usual}`, ours / usual, { atMost: 1 });
}
