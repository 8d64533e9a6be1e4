import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { RATE_ALGORITHMS } from '../../src/core/limit-options.ts';
import { certificate, readProjectFile } from '../support/files.js';
import { atOnce, forThisTest, startNode } from '../support/fleet.js';
import { repeat } from '../support/limits.js';
import { startCluster, startRedis, startSentinel } from '../support/redis-servers.js';

const limits = Object.fromEntries(
  RATE_ALGORITHMS.map((algorithm) => [algorithm, { algorithm, rate: '100/min' }]),
);

/** Uses every algorithm and verb, and expects Redis to have answered them all. */
async function expectToWork(options) {
  const node = startNode(options, { limits });
  await node.store.ready();
  const keys = Object.fromEntries(RATE_ALGORITHMS.map((name) => [name, name]));
  await repeat(2, () => atOnce(2, () => node.consume(keys)));
  await node.adjust(keys, -1);
  expect((await node.peek(keys)).limits['sliding-log'].remaining).toBe(96);
  await node.reset(keys);
  expect(node.statuses).toEqual([]);
}

async function expectRefusal(options, message) {
  const node = startNode(options, { rate: '1/s' });
  const error = await node.consume('k').then(
    () => expect.fail('it was let in'),
    (error) => error,
  );
  expect(error.message).toMatch(message);
  expect(error.message).not.toMatch(/wr0ng/);
  await sleep(300);
  await expect(node.store.ready()).rejects.toBe(error);
}

const DOCUMENTED_ACL = /^ACL SETUSER (.*)$/m.exec(readProjectFile('docs/fleet.md'))[1];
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
    for (const command of ['evalsha', 'setrange', 'hset', 'time']) {
      await redis.admin.acl('SETUSER', 'weirgate', `-${command}`);
      await expectRefusal({ url: redis.url, ...user }, /grant the rights/);
      await redis.admin.acl('SETUSER', 'weirgate', `+${command}`);
    }
  });
});

const tlsConfig = ({ certFile, keyFile }) => [
  `tls-cert-file ${certFile}`,
  `tls-key-file ${keyFile}`,
  `tls-ca-cert-file ${certFile}`,
];

test('TLS checks the server, and presents a client certificate', async () => {
  const pem = certificate();
  const { cert, key } = pem;
  const config = (port) => ['port 0', `tls-port ${port}`, ...tlsConfig(pem)];
  const redis = await forThisTest(startRedis(config, { admin: { tls: { ca: cert, cert, key } } }));
  const url = `rediss://${redis.address}`;
  await expectToWork({ url, tls: { ca: cert, cert, key } });
  await expectRefusal({ url }, /check the TLS settings.*self.signed/);
  await expectRefusal(
    { url, tls: { ca: cert, cert, key, servername: 'other.test' } },
    /check the TLS settings/,
  );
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
