// Real Redis servers on loopback, for tests and benchmarks alike.
import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';

const running = new Set();
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL');
});

export async function until(condition, what) {
  for (let tries = 0; !(await condition().catch(() => false)); tries++) {
    if (tries > 1200) throw new Error(`gave up waiting for ${what}`);
    await sleep(25);
  }
}

// Below the ephemeral ports, so that nothing takes one during a restart. A Cluster bus is 10000 up.
export const randomPort = () => randomInt(10_000, 20_000);

class RedisServer {
  constructor(config, { program = 'redis-server', launcher = [], admin = {} }) {
    Object.assign(this, { config, program, launcher, adminOptions: admin });
    this.folder = mkdtempSync(join(tmpdir(), 'weirgate-redis-'));
  }

  get address() {
    return `127.0.0.1:${this.port}`;
  }

  get url() {
    return `redis://${this.address}`;
  }

  /** Tells whether it got its port. */
  async launch(port = this.port) {
    this.port = port;
    const own = typeof this.config === 'function' ? this.config(port) : this.config;
    const storage =
      this.program === 'redis-server' ? ['save ""', 'repl-diskless-sync-delay 0'] : [];
    const file = join(this.folder, 'redis.conf');
    writeFileSync(
      file,
      [`port ${port}`, 'bind 127.0.0.1', `dir ${this.folder}`, ...storage, ...own].join('\n'),
    );
    const [command, ...args] = [...this.launcher, this.program, file];
    const child = spawn(command, args, { stdio: ['ignore', 'pipe', 'inherit'] });
    this.child = child;
    running.add(child);
    this.exited = once(child, 'exit').then(() => running.delete(child));
    const ready = new Promise((resolve) => {
      child.stdout.on('data', (text) => /Ready to accept|Sentinel ID/.test(text) && resolve(true));
    });
    if (!(await Promise.race([ready, this.exited.then(() => false)]))) return false;
    this.admin = new Redis({
      port,
      host: '127.0.0.1',
      protocol: 2,
      retryStrategy: () => 20,
      ...this.adminOptions,
    });
    this.admin.on('error', () => {});
    return true;
  }

  freeze() {
    this.child.kill('SIGSTOP');
  }

  thaw() {
    this.child.kill('SIGCONT');
  }

  async kill() {
    this.admin.disconnect();
    this.child.kill('SIGKILL');
    await this.exited;
  }

  async stop() {
    await this.kill();
    rmSync(this.folder, { recursive: true, force: true });
  }

  async stat(section, name) {
    return new RegExp(`^${name}:(.*)`, 'm').exec(await this.admin.info(section))?.[1];
  }

  /** How often commands were run, in all. */
  async calls(...commands) {
    const stats = await Promise.all(
      commands.map((name) => this.stat('commandstats', `cmdstat_${name}`)),
    );
    return stats.reduce((sum, stat) => sum + Number(/calls=(\d+)/.exec(stat)?.[1] ?? 0), 0);
  }
}

/** `config` is a list of lines, or a function from the port to one. */
export async function startRedis(config = [], options = {}) {
  const server = new RedisServer(config, options);
  for (let tries = 0; tries < 10; tries++) {
    if (await server.launch(randomPort())) return server;
  }
  throw new Error(`${server.program} does not start`);
}

const stopAll = (servers) => () => Promise.all(servers.map((server) => server.stop()));

async function inSync(replica) {
  await until(
    async () => (await replica.stat('replication', 'master_link_status')) === 'up',
    'a replica',
  );
}

export async function startReplicaOf(primary, config = [], options = {}) {
  const replica = await startRedis([`replicaof 127.0.0.1 ${primary.port}`, ...config], options);
  await inSync(replica);
  // The primary counts it as online only once it has acknowledged the copy.
  await until(
    async () => /state=online/.test(await primary.admin.info('replication')),
    'a replica',
  );
  return replica;
}

/** A primary, a replica and one Sentinel. With `password`, all three ask for it. */
export async function startSentinel({ password } = {}) {
  const admin = { password };
  const secured = password ? [`requirepass ${password}`, `masterauth ${password}`] : [];
  const primary = await startRedis(secured, { admin });
  const replica = await startReplicaOf(primary, secured, { admin });
  const sentinel = await startRedis(
    [
      `sentinel monitor main 127.0.0.1 ${primary.port} 1`,
      'sentinel down-after-milliseconds main 1000',
      'sentinel failover-timeout main 3000',
      ...(password ? [`requirepass ${password}`, `sentinel auth-pass main ${password}`] : []),
    ],
    { program: 'redis-sentinel', admin },
  );
  await until(async () => {
    const [fields] = await sentinel.admin.call('sentinel', 'replicas', 'main');
    return fields[fields.indexOf('master-link-status') + 1] === 'ok';
  }, 'Sentinel to find the replica');
  const options = { sentinel: { name: 'main', nodes: [sentinel.address], password }, password };
  return { primary, replica, sentinel, options, stop: stopAll([primary, replica, sentinel]) };
}

/** Three primaries, and perhaps a replica of the first. */
export async function startCluster({ withReplica = false, config = () => [], ...options } = {}) {
  const nodeConfig = (port) => [
    'cluster-enabled yes',
    `cluster-node-timeout ${withReplica ? 1500 : 15_000}`,
    ...config(port),
  ];
  const servers = await Promise.all(
    Array.from({ length: withReplica ? 4 : 3 }, () => startRedis(nodeConfig, options)),
  );
  const [shards, replica] = [servers.slice(0, 3), servers[3]];
  for (const [i, server] of servers.entries()) {
    server.id = await server.admin.cluster('MYID');
    await server.admin.cluster('SET-CONFIG-EPOCH', i + 1);
    const slots = [...Array(16_384).keys()].filter((slot) => Math.floor((slot * 3) / 16_384) === i);
    if (slots.length > 0) await server.admin.cluster('ADDSLOTS', slots);
  }
  for (const [i, server] of servers.entries()) {
    for (const other of servers.slice(0, i))
      await server.admin.cluster('MEET', '127.0.0.1', other.port);
  }
  for (const { admin } of servers) {
    await until(
      async () => (await admin.cluster('INFO')).includes('cluster_state:ok'),
      'the Cluster',
    );
  }
  if (replica) {
    await replica.admin.cluster('REPLICATE', shards[0].id);
    await inSync(replica);
    for (const { admin } of shards) {
      await until(
        async () => (await admin.cluster('NODES')).includes('slave'),
        'news of the replica',
      );
    }
  }
  return { shards, replica, options: { cluster: [shards[0].address] }, stop: stopAll(servers) };
}

/** The arguments of `startRedis` for a server that has no INFO, as some hosted ones do not. */
export const NO_INFO = [['rename-command INFO ""'], { admin: { enableReadyCheck: false } }];
