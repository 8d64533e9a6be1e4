import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Agent } from 'node:http';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { expect, onTestFinished, test } from 'vitest';
import { policyFile, tempFolder } from '../support/files.js';
import { forThisTest } from '../support/fleet.js';
import { policyText } from '../support/gateway.js';
import { call, startUpstream } from '../support/http.js';
import { CLI, spawnGateway } from '../support/processes.js';
import { startRedis } from '../support/redis-servers.js';

/** A socket that listens, and from which this process accepts nothing, as systemd holds one. */
async function heldSocket(place = { host: '127.0.0.1', port: 0 }) {
  const server = createServer();
  await once(server.listen(place), 'listening');
  const { port } = server.address();
  // The holder has the socket, and hands it to each command that is written to it.
  const script = 'while read -r line; do sh -c "$line" </dev/null 2>&1; echo "exit $?"; done';
  const stdio = ['pipe', 'pipe', 'inherit', server._handle.fd];
  const holder = spawn('sh', ['-c', script], { stdio, detached: true });
  server.close();
  onTestFinished(() => process.kill(-holder.pid, 'SIGKILL'));
  const lines = [];
  createInterface(holder.stdout).on('line', (line) => lines.push(line));
  const serve = (file, count = 1) =>
    holder.stdin.write(
      `echo "pid $$"; LISTEN_FDS=${count} LISTEN_PID=$$ exec '${process.execPath}' '${CLI}' serve '${file}'\n`,
    );
  const said = (pattern) => lines.filter((line) => pattern.test(line));
  return { url: `http://127.0.0.1:${port}`, serve, said };
}

test.each([1, 2])(
  'a restart under load fails no request, with workers: %i',
  { timeout: 60_000 },
  async (workers) => {
    const upstream = await startUpstream();
    const store = workers > 1 ? `redis://${(await forThisTest(startRedis())).address}` : undefined;
    const limits = { client: { rate: '1000000/s' } };
    const file = policyFile(policyText({ upstream: upstream.url, workers, store, limits }));
    const { url, serve, said } = await heldSocket();
    const outcomes = [];
    let isLoading = true;
    onTestFinished(() => {
      isLoading = false;
    });
    const caller = async (agent) => {
      while (isLoading && outcomes.length < 100_000) {
        const answer = await call(url, '/', { agent, method: 'POST', body: 'a' }).catch(
          (error) => error,
        );
        outcomes.push(answer.status ?? answer.code);
      }
    };
    const keepAlive = new Agent({ keepAlive: true });
    const callers = [false, false, false, keepAlive, keepAlive, keepAlive].map(caller);
    for (let starts = 1; starts <= 3; starts++) {
      if (starts > 1) process.kill(Number(said(/^pid/).at(-1).slice(4)), 'SIGTERM');
      serve(file);
      await expect.poll(() => said(/"listening"/), { timeout: 20_000 }).toHaveLength(starts);
      const before = outcomes.length;
      await expect.poll(() => outcomes.length).toBeGreaterThan(before + 100);
    }
    isLoading = false;
    await Promise.all(callers);
    expect(outcomes.filter((outcome) => outcome !== 200)).toEqual([]);
    expect(said(/^exit/)).toEqual(['exit 0', 'exit 0']);
    expect(said(/"listening"/).map((line) => JSON.parse(line).url)).toEqual([url, url, url]);
  },
);

test.each([
  ['two sockets', () => undefined, 2, /keep one ListenStream/],
  ['a Unix socket', () => join(tempFolder(), 'a.sock'), 1, /needs a TCP port/],
])('it does not start with %s', async (_, place, count, problem) => {
  const { serve, said } = await heldSocket(place());
  serve(policyFile(policyText({ upstream: 'http://127.0.0.1:1' })), count);
  await expect.poll(() => said(/^exit/)).toEqual(['exit 1']);
  expect(said(problem)).toHaveLength(1);
});

test('a socket that was meant for another process is left alone', async () => {
  const upstream = await startUpstream();
  const env = { LISTEN_FDS: '1', LISTEN_PID: String(process.pid) };
  const { url } = await spawnGateway({ upstream: upstream.url }, { env });
  expect((await call(url)).status).toBe(200);
});
