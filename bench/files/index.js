// Counts the source files that a healthy request runs, which is how much a reader has to follow.
// PROJECT names another checkout to count, and LIST=1 prints the files.
import assert from 'node:assert/strict';
import { execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import { symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startRedis } from '../../test/support/redis-servers.js';
import { benchFile, freePort } from '../lib/processes.js';
import { target } from '../lib/report.js';
import { scratchFile, scratchFolder } from '../lib/scratch.js';

const RATE = '1000000/min';
const [WARM_UP, ROUNDS, REQUESTS_PER_ROUND] = [200, 30, 5];

/** Compiles the project afresh, since its bundle no longer shows which file a function is from. */
function compile(project) {
  const folder = scratchFolder();
  for (const name of ['node_modules', 'package.json']) {
    symlinkSync(join(project, name), join(folder, name));
  }
  const dist = join(folder, 'dist');
  const tsc = join(project, 'node_modules/typescript/bin/tsc');
  execFileSync(process.execPath, [tsc, '-p', project, '--outDir', dist, '--noCheck']);
  return dist;
}

/** Runs a script under coverage. `ask` sends it a message, and gives its answer. */
function startCovered(script, args) {
  const execArgv = ['--import', benchFile('files/coverage.js')];
  const child = fork(script, args, { execArgv, stdio: ['ignore', 'ignore', 2, 'ipc'] });
  const exited = once(child, 'exit');
  const answer = async () => {
    const died = exited.then(() => assert.fail(`${script} has exited`));
    return (await Promise.race([once(child, 'message'), died]))[0];
  };
  const ask = (message) => child.send(message) && answer();
  return { answer, ask, stop: () => child.kill('SIGKILL') && exited };
}

/** The files that ran in every round. That leaves out timers, such as the heartbeat. */
async function filesRun(dist, covered, request) {
  for (let i = 0; i < WARM_UP; i++) await request();
  await sleep(1500);
  await covered.ask('coverage');
  const rounds = [];
  while (rounds.length < ROUNDS) {
    for (let i = 0; i < REQUESTS_PER_ROUND; i++) await request();
    rounds.push(await covered.ask('coverage'));
  }
  return rounds[0]
    .filter((file) => file.startsWith(dist) && rounds.every((round) => round.includes(file)))
    .map((file) => file.slice(dist.length + 1))
    .sort();
}

async function libraryFiles(dist, redis) {
  const library = startCovered(benchFile('files/library.js'), [dist, redis.url, RATE]);
  try {
    await library.answer();
    return await filesRun(dist, library, async () => assert.ok(await library.ask('decide')));
  } finally {
    await library.stop();
  }
}

async function gatewayFiles(dist, redis) {
  const upstream = createServer((_, response) => response.end('hello'));
  await once(upstream.listen(0, '127.0.0.1'), 'listening');
  const listen = `127.0.0.1:${await freePort()}`;
  const policy = scratchFile(
    JSON.stringify({
      listen,
      upstream: `http://127.0.0.1:${upstream.address().port}`,
      store: { url: redis.url, timeout: '5s' },
      limits: { gateway: { rate: RATE } },
    }),
  );
  const gateway = startCovered(join(dist, 'cli/main.js'), ['serve', policy]);
  const request = async () =>
    assert.equal(await (await fetch(`http://${listen}/`)).text(), 'hello');
  try {
    const isListening = () => fetch(`http://${listen}/`).catch(() => false);
    for (let tries = 0; tries < 300 && !(await isListening()); tries++) await sleep(100);
    return await filesRun(dist, gateway, request);
  } finally {
    await gateway.stop();
    upstream.close();
  }
}

export async function run() {
  const dist = compile(resolve(process.env.PROJECT ?? benchFile('..')));
  const redis = await startRedis();
  console.log('\n## Source files that a healthy request runs\n');
  try {
    for (const [label, count, atMost] of [
      ['a library decision on Redis', libraryFiles, 35],
      ['a gateway request on Redis', gatewayFiles, 80],
    ]) {
      const files = await count(dist, redis);
      target(`${label}, files`, files.length, { atMost });
      if (process.env.LIST) console.log(files.join('\n'));
    }
  } finally {
    await redis.stop();
  }
}
