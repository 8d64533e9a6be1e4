// Real PostgreSQL servers on loopback, for tests and benchmarks alike.
import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { randomPort, until } from './redis-servers.js';

// Debian keeps the server's programs off the PATH.
const VERSIONS = '/usr/lib/postgresql';
export const programOf = (name) =>
  join(VERSIONS, readdirSync(VERSIONS).sort((a, b) => b - a)[0], 'bin', name);

/** PostgreSQL refuses to run as root. */
export const UNPRIVILEGED = process.getuid() === 0 ? { uid: idOf('-u'), gid: idOf('-g') } : {};

function idOf(flag) {
  return Number(execFileSync('id', [flag, 'nobody']));
}

export function unprivilegedFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'weirgate-postgres-'));
  if (UNPRIVILEGED.uid) chownSync(folder, UNPRIVILEGED.uid, UNPRIVILEGED.gid);
  return folder;
}

const running = new Set();
process.on('exit', () => {
  for (const server of running) server.signal('SIGKILL');
});

export async function query(url, text, values) {
  const client = new pg.Client(url).on('error', () => {});
  await client.connect();
  return client
    .query(text, values)
    .then(({ rows }) => rows)
    .finally(() => client.end());
}

class PostgresServer {
  folder = unprivilegedFolder();
  databases = 0;

  constructor(settings) {
    this.settings = settings;
  }

  /** The user `postgres` needs no password, and any other does. */
  urlOf(database = 'postgres', user = 'postgres') {
    return `postgres://${user}@127.0.0.1:${this.port}/${database}`;
  }

  get url() {
    return this.urlOf();
  }

  /** Gives the URL of an empty database. */
  async newDatabase() {
    const name = `test${++this.databases}`;
    await query(this.url, `create database ${name}`);
    return this.urlOf(name);
  }

  /** Tells whether it got its port. */
  async launch(port = this.port) {
    this.port = port;
    const settings = {
      port,
      listen_addresses: '127.0.0.1',
      unix_socket_directories: '',
      ...this.settings,
    };
    const flags = Object.entries(settings).flatMap(([name, value]) => ['-c', `${name}=${value}`]);
    this.child = spawn(programOf('postgres'), ['-D', this.folder, ...flags], {
      ...UNPRIVILEGED,
      cwd: this.folder,
      stdio: 'ignore',
    });
    running.add(this);
    this.exited = once(this.child, 'exit').then(() => running.delete(this));
    const isOurs = async () =>
      (await query(this.url, 'show data_directory'))[0].data_directory === this.folder;
    await until(async () => !running.has(this) || (await isOurs()), 'PostgreSQL');
    return running.has(this);
  }

  /** Each connection has a process of its own, in a session of its own. */
  signal(name) {
    const { pid } = this.child;
    this.child.kill('SIGSTOP');
    for (const each of [
      ...readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean),
      pid,
    ]) {
      try {
        process.kill(Number(each), name);
      } catch {
        // It has ended by itself.
      }
    }
  }

  freeze() {
    this.signal('SIGSTOP');
  }

  thaw() {
    this.signal('SIGCONT');
  }

  async kill() {
    if (running.has(this)) this.signal('SIGKILL');
    await this.exited;
  }

  /** After `kill`. It cannot start until the last of its old processes has let go of their shared memory. */
  async restart() {
    await until(() => this.launch(), 'PostgreSQL to start again');
  }

  /** A shutdown gives its shared memory back, which a kill would not. */
  async stop() {
    if (running.has(this)) this.thaw();
    this.child.kill('SIGQUIT');
    await this.exited;
    rmSync(this.folder, { recursive: true, force: true });
  }
}

/** A killed process loses nothing that it has written, so tests need no fsync. A benchmark turns it on. */
export async function startPostgres(settings = { fsync: 'off' }) {
  const server = new PostgresServer(settings);
  const flags = [
    '--username=postgres',
    '--auth=trust',
    '--no-sync',
    '--encoding=UTF8',
    '--locale=C.UTF-8',
  ];
  await promisify(execFile)(programOf('initdb'), ['-D', server.folder, ...flags], {
    ...UNPRIVILEGED,
    cwd: server.folder,
  });
  const rules = 'host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n';
  writeFileSync(join(server.folder, 'pg_hba.conf'), rules);
  while (!(await server.launch(randomPort())));
  return server;
}
