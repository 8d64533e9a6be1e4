import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { readProjectFile, tempFolder } from './files.js';
import { start } from './processes.js';
import { randomPort } from './redis-servers.js';

/** A launcher for `startRecipeWith`. `recipe` gives the text of a file of the recipe. */
export function launchHaproxy(folder, port, recipe) {
  // Abstract sockets are shared by the whole machine, so each test has its own.
  const socket = `abns@weirgate-${randomUUID()}`;
  for (const name of ['haproxy.cfg', 'weirgate.lua']) {
    const text = recipe(name)
      .replace('/etc/haproxy', folder)
      .replace('abns@weirgate', socket)
      // The recipe's numbers need more open files than a test may have.
      .replace(/maxconn (\d+)/g, (_, count) => `maxconn ${count / 50}`)
      .replace('bind :8000', `bind 127.0.0.1:${port}`);
    writeFileSync(join(folder, name), text);
  }
  // Without -dR, it would share a port that another HAProxy has.
  return start('haproxy', ['-W', '-db', '-dR', '-f', join(folder, 'haproxy.cfg')], {
    env: { PATH: `${process.env.PATH}:/usr/sbin` },
  });
}

/** The real HAProxy with the shipped recipe. It makes no request, so no limit is charged. */
export async function startHaproxy({ weirgatePort, upstreamPort }) {
  const port = randomPort();
  const haproxy = launchHaproxy(tempFolder(), port, (name) =>
    readProjectFile(`examples/haproxy/${name}`)
      .replace('127.0.0.1:8080', `127.0.0.1:${weirgatePort}`)
      .replace('127.0.0.1:3000', `127.0.0.1:${upstreamPort}`),
  );
  await expect.poll(() => haproxy.stderr).toMatch(/Loading success|ALERT/);
  if (/already in use/.test(haproxy.stderr)) return startHaproxy({ weirgatePort, upstreamPort });
  expect(haproxy.stderr).not.toMatch(/ALERT/);
  return Object.assign(haproxy, { port, url: `http://127.0.0.1:${port}` });
}
