import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, existsSync, openSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { policyFile, ROOT } from '../support/files.js';
import { policyText } from '../support/gateway.js';
import { call, startUpstream, statusesOf } from '../support/http.js';
import { samplesOf } from '../support/metrics.js';
import { CLI } from '../support/processes.js';
import { randomPort } from '../support/redis-servers.js';

function startWith(stdout, args) {
  const child = spawn(process.execPath, args, { stdio: ['pipe', stdout, 'pipe'] });
  onTestFinished(() => child.kill('SIGKILL'));
  return Object.assign(child, { exited: once(child, 'exit').then(([code]) => code) });
}

/** It has no log to tell its ports by, so they are chosen for it. */
async function serveTo(stdout, limits) {
  const upstream = (await startUpstream()).url;
  for (let tries = 0; tries < 3; tries++) {
    const [listen, admin] = [randomPort(), randomPort()].map((port) => `127.0.0.1:${port}`);
    const file = policyFile(policyText({ upstream, listen, admin, limits }));
    const child = startWith(stdout, [CLI, 'serve', file]);
    const isReady = () =>
      call(`http://${admin}`, '/readyz').then(
        ({ status }) => status === 200,
        () => false,
      );
    await expect.poll(async () => child.exitCode !== null || (await isReady())).toBe(true);
    const dropped = async () =>
      samplesOf((await call(`http://${admin}`, '/metrics')).text).weirgate_log_lines_dropped_total;
    if (child.exitCode === null) return Object.assign(child, { url: `http://${listen}`, dropped });
  }
  return expect.fail('it did not start');
}

test.runIf(existsSync('/dev/full'))(
  'on a full disk, lines are counted and requests go on',
  async () => {
    const full = openSync('/dev/full', 'w');
    onTestFinished(() => closeSync(full));
    const gateway = await serveTo(full, { client: { rate: '1/day' } });
    expect(await statusesOf(gateway.url, '/', '/', '/')).toEqual([200, 429, 429]);
    // The state folder, the port and the first refusal each have a line.
    expect(await gateway.dropped()).toBe(3);
    gateway.kill('SIGTERM');
    expect(await gateway.exited).toBe(0);
  },
);

test('so it is with a pipe that nobody reads', async () => {
  // One request has each of these log a line of over 1 KB.
  const shadow = { rate: '0/s', shadow: true, by: 'query:k', fingerprint: false };
  const limits = Object.fromEntries(
    Array.from({ length: 1500 }, (_, i) => [`l${i}`, { ...shadow }]),
  );
  const gateway = await serveTo('pipe', limits);
  expect(await statusesOf(gateway.url, `/?k=${'x'.repeat(1000)}`, '/')).toEqual([200, 200]);
  expect(await gateway.dropped()).toBeGreaterThan(0);
  gateway.kill('SIGTERM');
  expect(await gateway.exited).toBe(0);
});

/** Logs lines of 1 KB while nobody reads, and then gives all that comes out. */
async function linesAfter(count, ending) {
  const script = `
    import { createLogger } from ${JSON.stringify(join(ROOT, 'dist/observe/log.js'))};
    const log = createLogger('info');
    for (let i = 0; i < ${count}; i++) log.info({ i }, 'x'.repeat(1000));
    console.error('logged');
    ${ending}`;
  const child = startWith('pipe', ['--input-type=module', '-e', script]);
  await once(child.stderr, 'data');
  return (await text(child.stdout))
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
}

test.each(['', 'process.exit()'])(
  'a late reader gets every line at the exit %s',
  async (ending) => {
    expect((await linesAfter(800, ending)).map(({ i }) => i)).toEqual([...Array(800).keys()]);
  },
);

test('a later line counts those that were dropped', async () => {
  const lines = await linesAfter(3000, '');
  const losses = lines.filter(({ msg }) => msg.startsWith('dropped log lines'));
  const lost = losses.reduce((sum, { count }) => sum + count, 0);
  expect(lost).toBeGreaterThan(0);
  expect(lines.length - losses.length + lost).toBe(3000);
});

test('the lines of several processes on one pipe stay whole and in order', async () => {
  const script = `
    import { createLogger } from ${JSON.stringify(join(ROOT, 'dist/observe/log.js'))};
    const log = createLogger('info');
    for (let i = 0; i < 2000; i++) {
      log.info({ i }, 'é"\\n😀'.repeat(i % 30));
      if (i % 100 === 0) await new Promise(setImmediate);
    }`;
  const writer = '"$0" --input-type=module -e "$1"';
  const shell = spawn('sh', [
    '-c',
    `(${writer} & ${writer}; wait) | cat`,
    process.execPath,
    script,
  ]);
  const byProcess = new Map();
  for (const line of (await text(shell.stdout)).trimEnd().split('\n')) {
    const { pid, i, msg } = JSON.parse(line);
    expect({ i, msg }).toEqual({ i: byProcess.get(pid) ?? 0, msg: 'é"\n😀'.repeat(i % 30) });
    byProcess.set(pid, i + 1);
  }
  expect([...byProcess.values()]).toEqual([2000, 2000]);
});
