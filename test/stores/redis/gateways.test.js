import { writeFileSync } from 'node:fs';
import { Agent } from 'node:http';
import { describe, expect, test } from 'vitest';
import { policyFile } from '../../support/files.js';
import { atOnce, forThisTest, PATIENT, usageKeys } from '../../support/fleet.js';
import { policyText, startGateway } from '../../support/gateway.js';
import { call, startUpstream, statusesOf } from '../../support/http.js';
import { repeat } from '../../support/limits.js';
import { serve, spawnGateway, weirgate } from '../../support/processes.js';
import { startCluster, startRedis } from '../../support/redis-servers.js';

const perDay = (burst, more) => ({ rate: '1/day', burst, ...more });
const count = (answers, status) => answers.filter((answer) => answer.status === status).length;
const oneRedis = async () => {
  const redis = await startRedis();
  return Object.assign(redis, { options: { url: redis.url } });
};

test.each([
  ['one Redis', oneRedis],
  ['a Cluster', startCluster],
])('four gateways that race for 1,000 tokens on %s admit exactly 1,000', async (_, start) => {
  const { options } = await forThisTest(start());
  const upstream = await startUpstream();
  const policy = {
    upstream: upstream.url,
    store: { ...options, timeout: PATIENT },
    headers: 'draft-11',
    limits: {
      race: perDay(1000, { by: 'global' }),
      narrow: perDay(900, { by: 'header:x-team' }),
      wide: perDay(5000),
    },
  };
  const gateways = await atOnce(4, () => startGateway(policy));
  const agent = new Agent({ keepAlive: true });
  const as = (i) =>
    call(gateways[i % 4].url, '/', { agent, headers: { 'x-team': `team${i % 3}` } });
  const answers = (await atOnce(48, (i) => repeat(40, () => as(i)))).flat();
  expect([count(answers, 200), count(answers, 429), upstream.requests.length]).toEqual([
    1000, 920, 1000,
  ]);

  // A new gateway remembers nothing, so these figures are Redis's.
  gateways[0] = await startGateway(policy);
  const quotas = await repeat(3, async (team) => (await as(team * 4)).headers.ratelimit);
  const left = (name) =>
    quotas.map((quota) => Number(new RegExp(`"${name}";r=(\\d+)`).exec(quota)[1]));
  expect(left('wide')).toEqual([4000, 4000, 4000]);
  expect(left('narrow').reduce((sum, each) => sum + each)).toBe(3 * 900 - 1000);
});

test('an outage fails no request, and is logged once each way without the password', async () => {
  const redis = await forThisTest(
    startRedis(['requirepass hunter2'], { admin: { password: 'hunter2' } }),
  );
  const upstream = await startUpstream();
  const store = { url: `redis://:hunter2@${redis.address}`, timeout: '1s' };
  const gateway = await startGateway({
    upstream: upstream.url,
    store,
    limits: { all: perDay(50) },
  });
  await repeat(10, () => call(gateway.url));
  const during = atOnce(5, () => repeat(20, () => call(gateway.url)));
  await redis.kill();
  expect((await during).flat().filter(({ status }) => status >= 500)).toEqual([]);
  await redis.launch();
  await expect
    .poll(() => gateway.logs(/Redis/).map(({ msg }) => msg))
    .toEqual(['deciding without Redis', 'Redis is back']);
  expect(gateway.lines.join()).not.toContain('hunter2');
});

test('onFailure: deny answers 503, and state that cannot be read 500', async () => {
  const redis = await forThisTest(startRedis());
  const upstream = await startUpstream();
  const store = { url: redis.url, timeout: PATIENT, onFailure: 'deny' };
  const gateway = await startGateway({ upstream: upstream.url, store });
  await call(gateway.url);
  await redis.admin.set((await usageKeys(redis))[0], 'junk');
  expect(await statusesOf(gateway.url, '/', { localAddress: '127.0.0.2' })).toEqual([500, 200]);
  await expect.poll(() => gateway.logs(/internal error/)[0]?.err.message).toMatch(/cannot read/);
  await redis.kill();
  const answer = await call(gateway.url);
  expect([answer.status, answer.headers['retry-after'], answer.json().error.code]).toEqual([
    503,
    '1',
    'STORE_UNAVAILABLE',
  ]);
});

test('a wrong password stops the start, and an absent Redis does not', async () => {
  const redis = await forThisTest(
    startRedis(['requirepass right'], { admin: { password: 'right' } }),
  );
  const upstream = await startUpstream();
  const flags = [
    '--upstream',
    upstream.url,
    '--rate',
    '1/h',
    '--listen',
    '127.0.0.1:0',
    '--store',
    `redis://:wr0ng@${redis.address}`,
  ];
  for (const workers of ['1', '3']) {
    const { code, stdout, stderr } = await weirgate(['serve', ...flags, '--workers', workers]);
    expect([code, stdout]).toEqual([1, '']);
    expect(stderr).toMatch(/^store: [^\n]*check the user name and password[^\n]*\n$/);
    expect(stderr).not.toContain('wr0ng');
  }
  await redis.kill();
  expect(await statusesOf((await serve(flags)).url, '/', '/')).toEqual([200, 429]);
});

test('200 reloads keep one connection to Redis, and the usage', async () => {
  const redis = await forThisTest(startRedis());
  const upstream = await startUpstream();
  const store = { url: redis.url, timeout: PATIENT };
  const gateway = await startGateway({
    upstream: upstream.url,
    store,
    limits: { all: perDay(500) },
  });
  const before = await redis.stat('stats', 'total_connections_received');
  for (let reloads = 1; reloads <= 200; reloads++) {
    await gateway.reload();
    expect(gateway.logs(/^reloaded/)).toHaveLength(reloads);
    await call(gateway.url);
  }
  expect((await call(gateway.url)).headers['x-ratelimit-remaining']).toBe('299');
  expect(await redis.stat('stats', 'total_connections_received')).toBe(before);
});

describe('workers', () => {
  test('are refused with the memory store', async () => {
    const { code, stderr } = await weirgate([
      'check',
      policyFile(policyText({ upstream: 'http://up', workers: 2 })),
    ]);
    expect([code, stderr]).toEqual([
      1,
      expect.stringMatching(/workers: would multiply every limit/),
    ]);
  });

  test('share the port and the limit, reload, are replaced, and drain', async () => {
    const redis = await forThisTest(startRedis());
    const upstream = await startUpstream();
    const policy = (burst) => ({
      upstream: upstream.url,
      store: { url: redis.url, timeout: PATIENT },
      workers: 3,
      limits: { all: perDay(burst) },
    });
    const gateway = await spawnGateway(policy(20));
    const passing = async () => count(await atOnce(30, () => call(gateway.url)), 200);
    expect(await passing()).toBe(20);

    gateway.child.kill('SIGHUP');
    await expect.poll(() => new Set(gateway.logs(/^reloaded/).map(({ pid }) => pid)).size).toBe(3);
    writeFileSync(gateway.file, policyText(policy(25)));
    await expect.poll(() => gateway.logs(/^reloaded/).length).toBe(6);
    expect(await passing()).toBe(5);

    const connections = Number(await redis.stat('stats', 'total_connections_received'));
    process.kill(gateway.logs(/^reloaded/)[0].pid, 'SIGKILL');
    await expect
      .poll(async () => Number(await redis.stat('stats', 'total_connections_received')))
      .toBeGreaterThan(connections);
    expect([await passing(), gateway.logs(/will be replaced/).length]).toEqual([0, 1]);

    gateway.child.kill('SIGTERM');
    expect([await gateway.exit, gateway.stderr]).toEqual([0, '']);
    await expect.poll(() => redis.stat('clients', 'connected_clients')).toBe('1');
  });
});
