import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { query, UNPRIVILEGED, unprivilegedFolder } from './postgres.js';
import { randomPort, until } from './redis-servers.js';

/** Debian's PgBouncer in transaction mode, with so few connections that every node shares them. */
export async function startPgBouncer(databaseUrl) {
  const { port: target, pathname } = new URL(databaseUrl);
  const [folder, port] = [unprivilegedFolder(), randomPort()];
  const file = join(folder, 'pgbouncer.ini');
  const settings = [
    `listen_addr = 127.0.0.1`,
    `listen_port = ${port}`,
    'unix_socket_dir =',
    'auth_type = any',
    'pool_mode = transaction',
    'default_pool_size = 2',
  ];
  const database = `${pathname.slice(1)} = host=127.0.0.1 port=${target} user=postgres`;
  writeFileSync(file, ['[databases]', database, '[pgbouncer]', ...settings].join('\n'));
  const child = spawn('/usr/sbin/pgbouncer', [file], {
    ...UNPRIVILEGED,
    cwd: folder,
    stdio: 'ignore',
  });
  const exited = once(child, 'exit');
  const url = `postgres://postgres@127.0.0.1:${port}${pathname}`;
  await until(async () => child.exitCode !== null || (await query(url, 'select 1')), 'PgBouncer');
  async function stop() {
    child.kill('SIGKILL');
    await exited;
    rmSync(folder, { recursive: true, force: true });
  }
  // Its port may have been taken.
  return child.exitCode === null ? { url, stop } : stop().then(() => startPgBouncer(databaseUrl));
}
