// What hosted services do that a plain Redis does not.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { RATE_ALGORITHMS } from '../../../src/algorithms/index.ts';
import { redisStore } from '../../../src/redis.ts';
import { readProjectFile, tempFolder } from '../../support/files.js';
import { forThisTest, PATIENT, startNode, untilDegraded, usageKeys } from '../../support/fleet.js';
import { policyText, serveFile, startGateway } from '../../support/gateway.js';
import { call, startUpstream } from '../../support/http.js';
import { admitted, repeat } from '../../support/limits.js';
import { startCluster, startRedis, startSentinel } from '../../support/redis-servers.js';

const DOCUMENTED_ACL = /^ACL SETUSER (.*)$/m.exec(readProjectFile('docs/reference/fleet.md'))[1];
const user = { username: 'weirgate', password: 'secret' };
const NO_TIME = ['rename-command TIME ""'];

describe('where scripts may not call TIME', () => {
  test.each([
    ['it is renamed', () => startRedis(NO_TIME), {}],
    ['the user lacks the right', () => startRedis([`user ${DOCUMENTED_ACL} -time`]), user],
    ['it is renamed on a Cluster', () => startCluster({ config: () => NO_TIME }), {}],
  ])("nodes share each limit on Redis's clock, if %s", async (_, start, credentials) => {
    const redis = await forThisTest(start());
    const options = { ...(redis.options ?? { url: redis.url }), ...credentials };
    const trueNow = Date.now;
    const wallClock = vi.spyOn(Date, 'now').mockImplementation(() => trueNow() + 86_400_000);
    onTestFinished(() => wallClock.mockRestore());
    for (const algorithm of RATE_ALGORITHMS.filter((name) => name !== 'leaky-bucket')) {
      const limit = { name: algorithm, algorithm, rate: '4/3650d' };
      const nodes = await repeat(2, () => startNode(options, limit));
      const decisions = await repeat(10, (i) => nodes[i % 2].consume('k'));
      expect(admitted(decisions), algorithm).toBe(4);
      expect(decisions.filter(({ degraded }) => degraded)).toEqual([]);
      expect(Math.abs(decisions[0].at - trueNow()), 'ms from the true time').toBeLessThan(60_000);
    }
  });

  test('reading the clock leaves no key behind, and changes no expiry', async () => {
    const redis = await forThisTest(startRedis(NO_TIME));
    const node = startNode({ url: redis.url }, { rate: '1/min' });
    await node.peek('unused');
    expect(await usageKeys(redis)).toEqual([]);
    await node.consume('k');
    await node.peek('k');
    const [key] = await usageKeys(redis);
    expect(await redis.admin.pttl(key)).toBeGreaterThan(30_000);
    expect(await redis.admin.pttl(key)).toBeLessThan(62_000);
  });

  test('a full Redis is still an outage', async () => {
    const redis = await forThisTest(startRedis(NO_TIME));
    const node = startNode({ url: redis.url }, { rate: '10/min' });
    await node.consume('k');
    await redis.admin.config('SET', 'maxmemory', 1);
    expect((await node.consume('k')).degraded).toBe(true);
    expect(node.statuses[0].cause).toMatch(/OOM/);
  });

  test('the start is refused if PTTL is denied too', async () => {
    const redis = await forThisTest(startRedis([`user ${DOCUMENTED_ACL} -time -pttl`]));
    const node = startNode({ url: redis.url, ...user }, { rate: '1/s' });
    await expect(node.store.ready()).rejects.toThrow(/grant the rights/);
  });
});

describe('a password that rotates', () => {
  const startSecured = () => forThisTest(startRedis(['user app on >first ~* &* +@all']));

  async function rotate({ admin }) {
    await admin.acl('SETUSER', 'app', 'resetpass', '>second');
    await admin.client('KILL', 'USER', 'app');
  }

  test('is asked of a function for each new connection', async () => {
    const redis = await startSecured();
    let current = 'first';
    const password = async () => current;
    const node = startNode({ url: redis.url, username: 'app', password, db: 2 }, { rate: '5/day' });
    await node.consume('k');
    await rotate(redis);
    await untilDegraded([node]);
    current = 'second';
    await untilDegraded([node], false);
    expect(await node.consume('k')).toMatchObject({ degraded: false, remaining: 3 });
    await expect.poll(() => redis.admin.client('LIST')).toMatch(/db=2 sub=[1-9].*user=app/);
  });

  test('whose function fails is an outage that gives the cause, and ends when it works', async () => {
    const redis = await startSecured();
    const password = vi.fn().mockRejectedValue(new Error('the vault is sealed'));
    const node = startNode({ url: redis.url, username: 'app', password }, { rate: '5/min' });
    await untilDegraded([node]);
    expect(node.statuses[0].cause).toBe('cannot read the password: the vault is sealed');
    password.mockResolvedValue('first');
    await untilDegraded([node], false);
  });

  test('is read from passwordFile, beside the policy', async () => {
    const [redis, upstream] = [await startSecured(), await startUpstream()];
    const store = { url: redis.url, username: 'app', passwordFile: 'secret', timeout: PATIENT };
    const folder = tempFolder({
      secret: 'first\n',
      'policy.yaml': policyText({ upstream: upstream.url, store }),
    });
    const gateway = await serveFile(join(folder, 'policy.yaml'));
    writeFileSync(join(folder, 'secret'), 'second\n');
    await rotate(redis);
    await expect.poll(() => gateway.logs(/Redis is back/)).toHaveLength(1);
    await call(gateway.url, '/');
    expect(await usageKeys(redis)).toHaveLength(1);
  });

  test('is not quoted when it was written as passwordFile', async () => {
    const store = { url: 'redis://127.0.0.1:1', passwordFile: 'hunter2' };
    const error = await startGateway({ upstream: 'http://127.0.0.1:1', store }).catch((e) => e);
    expect(error.message).toMatch(/passwordFile.*must be a file that can be read/);
    expect(error.message).not.toMatch('hunter2');
  });

  test('cannot be given where it would be ignored', () => {
    const url = 'redis://127.0.0.1:1';
    expect(() => redisStore({ url, password: 'a', passwordFile: 'b' })).toThrow(/both password/);
    const client = { isCluster: false, options: {} };
    expect(() => redisStore({ client, password: () => 'a' })).toThrow(/password with client/);
  });
});

test('a Sentinel and a Redis that are taken for each other are named as what they are', async () => {
  const { sentinel, primary } = await forThisTest(startSentinel());
  const ready = (options) => startNode(options, { rate: '1/s' }).store.ready();
  const isSentinel = /this is a Sentinel: list it under sentinel.nodes \(SENTINEL of main\)/;
  await expect(ready({ url: sentinel.url })).rejects.toThrow(isSentinel);
  await expect(ready({ cluster: [sentinel.address] })).rejects.toThrow(isSentinel);
  await expect(ready({ url: sentinel.url, db: 1 })).rejects.toThrow(/if it is a Sentinel/);
  await expect(ready({ sentinel: { name: 'main', nodes: [primary.address] } })).rejects.toThrow(
    /this is not a Sentinel/,
  );
});
