import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { RATE_ALGORITHMS } from '../../../src/algorithms/index.ts';
import { certificate, readProjectFile } from '../../support/files.js';
import { atOnce, forThisTest, startNode } from '../../support/fleet.js';
import { startUpstream } from '../../support/http.js';
import { admitted, repeat } from '../../support/limits.js';
import { startCluster, startRedis, startSentinel } from '../../support/redis-servers.js';

const limits = Object.fromEntries(
  RATE_ALGORITHMS.map((algorithm) => [algorithm, { algorithm, rate: '100/min' }]),
);

/**
 * Gives a node, and what its first call came to. A store waits 2 s for its first connection whatever
 * its timeout, and then starts without Redis. A busy machine can take longer, so that start is repeated.
 */
async function startConnected(options, limits, firstCall) {
  for (let tries = 1; ; tries++) {
    const node = startNode(options, limits);
    const [result] = await Promise.allSettled([firstCall(node)]);
    const wasLate = node.statuses.some(({ cause }) => cause?.startsWith('no connection within'));
    if (!wasLate || tries === 5) return { node, error: result.reason };
    await node.close();
  }
}

/** Uses every algorithm and verb, and expects Redis to have answered them all. */
async function expectToWork(options) {
  const { node, error } = await startConnected(options, { limits }, ({ store }) => store.ready());
  expect(error).toBeUndefined();
  const keys = Object.fromEntries(RATE_ALGORITHMS.map((name) => [name, name]));
  await repeat(2, () => atOnce(2, () => node.consume(keys)));
  await node.adjust(keys, -1);
  expect((await node.peek(keys)).limits['sliding-log'].remaining).toBe(96);
  await node.reset(keys);
  expect(node.statuses).toEqual([]);
}

async function expectRefusal(options, message) {
  const { node, error } = await startConnected(options, { rate: '1/s' }, (it) => it.consume('k'));
  expect(error, 'it was let in').toBeDefined();
  expect(error.message).toMatch(message);
  expect(error.message).not.toMatch(/wr0ng/);
  await sleep(300);
  await expect(node.store.ready()).rejects.toBe(error);
}

const DOCUMENTED_ACL = /^ACL SETUSER (.*)$/m.exec(readProjectFile('docs/reference/fleet.md'))[1];
const user = { username: 'weirgate', password: 'secret' };

describe('one Redis', () => {
  test('takes a password, in the URL or beside it, and a database', async () => {
    const password = 'p@ss/w%rd';
    const redis = await forThisTest(
      startRedis([`requirepass ${password}`], { admin: { password } }),
    );
    await expectToWork({ url: `redis://:${encodeURIComponent(password)}@${redis.address}/2` });
    await expectToWork({ url: redis.url, password });
    await expectRefusal({ url: redis.url }, /check the user name and password/);
    await expectRefusal({ url: redis.url, password: 'wr0ng' }, /check the user name and password/);
    await expectRefusal({ url: redis.url, password, db: 99 }, /check the database number/);
    await expectRefusal({ cluster: [redis.address], password }, /not a Cluster/);
  });

  test('needs the documented ACL rights, and says at the start when one is missing', async () => {
    const redis = await forThisTest(startRedis([`user ${DOCUMENTED_ACL}`]));
    await expectToWork({ url: redis.url, ...user });
    for (const command of ['evalsha', 'setrange', 'hset']) {
      await redis.admin.acl('SETUSER', 'weirgate', `-${command}`);
      await expectRefusal({ url: redis.url, ...user }, /grant the rights/);
      await redis.admin.acl('SETUSER', 'weirgate', `+${command}`);
    }
  });
});

describe('a Redis that is not quite like the others', () => {
  test.each([
    ['without INFO', ['rename-command INFO ""']],
    ['without publishing', ['rename-command PUBLISH ""', 'rename-command SUBSCRIBE ""']],
  ])('works %s', async (_, config) => {
    const redis = await forThisTest(startRedis(config, { admin: { enableReadyCheck: false } }));
    await expectToWork({ url: redis.url });
    const nodes = await repeat(2, () => startNode({ url: redis.url }, { rate: '4/h' }));
    expect(admitted(await repeat(10, (i) => nodes[i % 2].consume('k')))).toBe(4);
  });

  test('gets no command or option that came after Redis 6.0', async () => {
    const redis = await forThisTest(startRedis());
    const monitor = await redis.admin.monitor();
    onTestFinished(() => monitor.disconnect());
    const commands = [];
    monitor.on('monitor', (_, [name, ...args]) => commands.push([name, args[2]]));
    await expectToWork({ url: redis.url });
    await startNode({ url: redis.url }, { rate: '1/day' }).consume('k');
    await expect.poll(() => commands.some(([name]) => name === 'PUBLISH')).toBe(true);
    const granted = DOCUMENTED_ACL.toUpperCase().match(/(?<=\+)\w+/g);
    expect(commands.filter(([name]) => !granted.includes(name.toUpperCase()))).toEqual([]);
    expect(new Set(commands.filter(([name]) => name === 'SET').map(([, unit]) => unit))).toEqual(
      new Set(['PX']),
    );
  });

  test('with the rules of Lua 5.4 is never given a fraction for a whole number', async () => {
    const redis = await forThisTest(startRedis());
    const strict = `local lenient = string
      local string = setmetatable({ format = function(form, number)
        assert(number % 1 == 0, 'number has no integer representation')
        return lenient.format(form, number)
      end }, { __index = lenient })\n`;
    const options = { url: redis.url, rewriteScript: (source) => strict + source };
    await expectToWork(options);
    const node = startNode(options, { rate: '7/3day' });
    const decisions = await repeat(9, (i) => atOnce(1 + (i % 2), (n) => node.consume(`k${n}`)));
    expect([admitted(decisions.flat()), node.statuses]).toEqual([11, []]);
  });

  test('that hides a Cluster behind one address gets one call for each hash tag', async () => {
    const config = ['cluster-enabled yes', 'user default on nopass ~* +@all -cluster'];
    const operator = { username: 'operator', password: 'secret' };
    const redis = await forThisTest(
      startRedis([...config, 'user operator on >secret ~* +@all'], { admin: operator }),
    );
    await redis.admin.cluster('ADDSLOTS', [...Array(16_384).keys()]);
    await expect.poll(() => redis.admin.cluster('INFO')).toMatch('cluster_state:ok');
    await expectToWork({ url: redis.url });
  });

  test.each([
    [
      'lacks a command',
      ['rename-command MGET ""'],
      {},
      /must run the Lua scripts.*Unknown (Redis )?command/,
    ],
    [
      'runs no scripts',
      ['rename-command EVAL ""'],
      {},
      /must run the Lua scripts.*unknown command/,
    ],
    [
      'lacks a library that only decisions use',
      [],
      { rewriteScript: (source) => source.replace('struct.unpack', 'lacking.unpack') },
      /must run the Lua scripts.*lacking/,
    ],
    ['is a replica', ['replicaof 127.0.0.1 1'], {}, /this is a replica/],
  ])('stops the start if it %s', async (_, config, options, message) => {
    const redis = await forThisTest(startRedis(config));
    await expectRefusal({ url: redis.url, ...options }, message);
  });

  test('stops the start if it is a web server', async () => {
    const { port } = await startUpstream();
    await expectRefusal({ url: `redis://127.0.0.1:${port}` }, /not a Redis port/);
  });
});

const tlsConfig = ({ certFile, keyFile }) => [
  `tls-cert-file ${certFile}`,
  `tls-key-file ${keyFile}`,
  `tls-ca-cert-file ${certFile}`,
];

async function startTlsRedis() {
  const pem = certificate();
  const { cert, key } = pem;
  const config = (port) => ['port 0', `tls-port ${port}`, ...tlsConfig(pem)];
  const redis = await forThisTest(startRedis(config, { admin: { tls: { ca: cert, cert, key } } }));
  return { redis, cert, key };
}

test('TLS checks the server, and presents a client certificate', async () => {
  const { redis, cert, key } = await startTlsRedis();
  const url = `rediss://${redis.address}`;
  await expectToWork({ url, tls: { ca: cert, cert, key } });
  await expectRefusal({ url }, /check the TLS settings.*self.signed/);
  await expectRefusal(
    { url, tls: { ca: cert, cert, key, servername: 'other.test' } },
    /check the TLS settings/,
  );
});

test('a TLS handshake that fails while it is being closed throws nothing', async () => {
  const { redis } = await startTlsRedis();
  redis.freeze();
  const { store } = startNode({ url: `rediss://${redis.address}` }, { rate: '1/s' });
  const { client } = store.exact.node.backend.topology.shardOf(0);
  await expect.poll(() => client.stream?.connecting).toBe(false);
  const { stream } = client;
  const closed = new Promise((resolve) => stream.on('close', resolve));
  // The socket now fails twice: for the certificate, and for Redis's alert.
  stream.end();
  redis.thaw();
  await closed;
  expect(stream.listenerCount('error')).toBeGreaterThan(0);
});

test('a Cluster works with TLS and the documented ACL, and is not taken for one Redis', async () => {
  const pem = certificate();
  const tls = { ca: pem.cert, cert: pem.cert, key: pem.key };
  const config = (port) => [
    'port 0',
    `tls-port ${port}`,
    'tls-cluster yes',
    ...tlsConfig(pem),
    `user ${DOCUMENTED_ACL}`,
  ];
  const { options, shards } = await forThisTest(startCluster({ config, admin: { tls } }));
  const gone = await startRedis();
  await gone.stop();
  await expectToWork({ cluster: [gone.address, ...options.cluster], tls, ...user });
  await expectRefusal(
    { cluster: [gone.address, ...options.cluster], tls, ...user, password: 'wr0ng' },
    /check the user name and password/,
  );
  await expectRefusal({ url: shards[0].url, tls, ...user }, /this is a Cluster node/);
});

test('Sentinel and its primary each take a password', async () => {
  const { options } = await forThisTest(startSentinel({ password: 'secret' }));
  await expectToWork(options);
  await expectRefusal({ ...options, password: 'wr0ng' }, /check the user name and password/);
  await expectRefusal(
    { ...options, sentinel: { ...options.sentinel, password: 'wr0ng' } },
    /check the user name/,
  );
  await expectRefusal(
    { ...options, sentinel: { ...options.sentinel, name: 'mian' } },
    /check sentinel.name/,
  );
});
