import { createClient, createCluster, createSentinel } from '@redis/client';
import { describe, expect, test } from 'vitest';
import { redisStore } from '../../../src/redis.ts';
import { certificate, ROOT } from '../../support/files.js';
import { balanceOf, forThisTest, startNode, usageKeys } from '../../support/fleet.js';
import { run } from '../../support/processes.js';
import { startCluster, startRedis, startSentinel } from '../../support/redis-servers.js';

const rate = '5/day';

async function expectShared(one, other) {
  const [first, second] = [startNode(one, { rate }), startNode(other, { rate })];
  await Promise.all([first.store.ready(), second.store.ready()]);
  expect(await first.consume('a')).toMatchObject({ degraded: false });
  expect(await balanceOf(second, 'a')).toBe(4);
}

describe('a node-redis client', () => {
  test('gives its address, password and database, and is left alone', async () => {
    const redis = await forThisTest(
      startRedis(['requirepass p@ss'], { admin: { password: 'p@ss' } }),
    );
    const url = `redis://:p%40ss@${redis.address}/3`;
    const client = createClient({
      socket: { host: '127.0.0.1', port: redis.port },
      password: 'p@ss',
      database: 3,
    });
    await expectShared({ client }, { client: createClient({ url }) });
    expect(await usageKeys(redis)).toEqual([]);
    await redisStore(client).close();
    expect(client.isOpen).toBe(false);
  });

  test('gives its TLS settings', async () => {
    const { cert, certFile, keyFile } = certificate();
    const tlsPort = (port) => port + 10_000;
    const config = (port) => [
      `tls-port ${tlsPort(port)}`,
      `tls-cert-file ${certFile}`,
      `tls-key-file ${keyFile}`,
      'tls-auth-clients no',
    ];
    const { url, port } = await forThisTest(startRedis(config));
    const client = createClient({
      url: `rediss://127.0.0.1:${tlsPort(port)}`,
      socket: { tls: true, ca: cert },
    });
    await expectShared({ client }, { url });
  });

  test('may be a Cluster', async () => {
    const { shards, options } = await forThisTest(startCluster());
    await expectShared({ client: createCluster({ rootNodes: [{ url: shards[1].url }] }) }, options);
  });

  test('throws where its settings cannot be copied', () => {
    const sentinel = createSentinel({ name: 'main', sentinelRootNodes: [] });
    expect(() => redisStore(sentinel)).toThrow(/hides its settings/);
    expect(() => redisStore(createClient({ credentialsProvider: {} }))).toThrow(
      /credentialsProvider/,
    );
    expect(() => redisStore({ client: { options: {} } })).toThrow(/ioredis or node-redis/);
  });
});

test('a URL may say which IP version to use, and nothing else', async () => {
  const { url } = await forThisTest(startRedis());
  await expectShared({ url: `${url}?family=0` }, { url: `${url}/0?family=4` });
  expect(() => redisStore(`${url}?password=hunter2`)).toThrow(/^(?!.*hunter2).*only family/);
});

test('a client that gives up for good, as ioredis 5 can in a failover, is connected again', async () => {
  const node = startNode({ url: (await forThisTest(startRedis())).url }, { rate });
  await node.store.ready();
  node.store.exact.node.backend.topology.shardOf(0).client.disconnect();
  await expect.poll(() => node.statuses.map(({ degraded }) => degraded)).toEqual([true, false]);
});

describe('a script that never calls close()', () => {
  async function expectExit(storeOptions, limit, expected) {
    const script = `
      import { createLimiter } from 'weirgate';
      import { redisStore } from 'weirgate/redis';
      const store = redisStore({ timeout: '1min', onStatus() {}, ...${JSON.stringify(storeOptions)} });
      const limiter = createLimiter({ name: 'test', rate: '${rate}', ...${JSON.stringify(limit)}, store });
      await limiter.consume('a');
      await new Promise((resolve) => setTimeout(resolve, 300));
      await limiter.block('b', '1h');
      await limiter.reset('b');
      console.log((await limiter.consume('a')).degraded);`;
    const result = await run(process.execPath, ['--input-type=module', '-e', script], {
      cwd: ROOT,
    });
    expect(result).toEqual({ code: 0, stdout: `${expected}`, stderr: '' });
  }

  test.each([
    [
      'one Redis',
      async () =>
        startRedis().then((redis) => Object.assign(redis, { target: { url: redis.url } })),
    ],
    ['a Cluster', startCluster],
    ['Sentinel', startSentinel],
  ])('exits once %s has answered', async (_, start) => {
    const { options, target = options } = await forThisTest(start());
    await expectExit(target, {}, false);
    expect(await balanceOf(startNode(target, { rate }), 'a')).toBe(3);
  });

  test('first reports what a periodic limit has spent', async () => {
    const { url } = await forThisTest(startRedis());
    await expectExit({ url }, { sync: 'periodic', syncInterval: '1min' }, false);
    expect(await balanceOf(startNode({ url }, { rate }), 'a')).toBe(3);
  });

  test('exits while Redis is away', async () => {
    const redis = await startRedis();
    await redis.stop();
    await expectExit({ url: redis.url }, {}, true);
  });
});
