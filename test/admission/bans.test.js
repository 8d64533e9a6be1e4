import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { createLimiter, memoryStore } from '../../src/index.ts';
import { startNode as startGatewayNode } from '../support/admin.js';
import { forThisTest, startFleet, startNode, untilDegraded } from '../support/fleet.js';
import { call } from '../support/http.js';
import { repeat } from '../support/limits.js';
import { serve, spawnGateway } from '../support/processes.js';
import { startCluster, startRedis } from '../support/redis-servers.js';

const [MINUTE, HOUR] = [60_000, 3_600_000];

function onClock(options) {
  const time = { now: 1_800_000_000_000 };
  const limiter = createLimiter({ clock: () => time.now, ...options });
  /** Spends the key, and gives the wait that its first refusal is told. */
  const offend = (key = 'k') => {
    for (;;) {
      const { allowed, retryAfterMs } = limiter.consume(key);
      if (!allowed) return retryAfterMs;
    }
  };
  return { time, limiter, offend };
}

describe('a ban', () => {
  test('outlasts the window, is not lengthened, and ends when it said', () => {
    const { time, limiter, offend } = onClock({ rate: '2/s', ban: '1h' });
    expect(offend()).toBe(HOUR);
    time.now += HOUR - 1;
    expect(limiter.consume('k')).toMatchObject({ allowed: false, retryAfterMs: 1, remaining: 0 });
    expect([limiter.peek('k').allowed, limiter.consume('other').allowed]).toEqual([false, true]);
    time.now += 1;
    expect(limiter.consume('k')).toMatchObject({ allowed: true, remaining: 1 });
  });

  test('doubles up to upTo, and starts again after a quiet day or a reset', () => {
    const { time, limiter, offend } = onClock({ rate: '2/s', ban: { for: '5h', upTo: '1day' } });
    const serve = () => {
      const ms = offend();
      time.now += ms;
      return ms / HOUR;
    };
    expect(Array.from({ length: 5 }, serve)).toEqual([5, 10, 20, 24, 24]);
    time.now += 24 * HOUR;
    expect([serve(), offend() / HOUR]).toEqual([5, 10]);
    limiter.reset('k');
    expect([limiter.consume('k').allowed, serve()]).toEqual([true, 5]);
  });

  test('comes after that many refusals within its time', () => {
    const { time, offend } = onClock({ rate: '1/s', ban: { for: '1min', after: 3 } });
    expect([offend(), offend()]).toEqual([1000, 1000]);
    time.now += MINUTE;
    expect([offend(), offend(), offend()]).toEqual([1000, 1000, MINUTE]);
  });

  test('charges no other limit, and tells of a longer wait there', () => {
    const { time, limiter } = onClock({
      limits: { fast: { rate: '1/s', ban: '1min' }, slow: { rate: '1/h', burst: 2 } },
    });
    const consume = (fast) => limiter.consume({ fast, slow: 'k' });
    expect([consume('a').allowed, consume('a').retryAfterMs]).toEqual([true, MINUTE]);
    time.now += 2000;
    expect([consume('a').allowed, consume('b').allowed]).toEqual([false, true]);
    expect(consume('a')).toMatchObject({ limitedBy: 'slow', retryAfterMs: HOUR - 2000 });
  });

  test("is not earned by a shadow, a full table's estimate, a cost that never fits, or waiting", async () => {
    const shadow = onClock({ rate: '1/s', ban: '1h', shadow: true });
    const full = onClock({ rate: '1/h', ban: '1day', store: memoryStore({ maxKeys: 1 }) });
    const plain = createLimiter({ rate: '50/s', burst: 1, ban: '1h' });
    for (let i = 0; i < 3; i++) shadow.limiter.consume('k');
    shadow.time.now += 1000;
    expect(shadow.limiter.consume('k').limits.default.allowed).toBe(true);
    for (const key of ['evicted', 'kept']) full.limiter.consume(key);
    expect(full.limiter.consume('evicted')).toMatchObject({
      reason: 'table-full',
      retryAfterMs: 5000,
    });
    plain.consume('k', { cost: 2 });
    expect(await repeat(3, async () => (await plain.wait('k')).allowed)).toEqual([
      true,
      true,
      true,
    ]);
  });
});

describe('across a fleet', () => {
  const LIMIT = { rate: '1/10s', ban: { for: '1h', after: 2 } };
  const waitAt = async (node) => Math.round((await node.peek('k')).retryAfterMs / HOUR);

  test.each([
    ['Redis', () => startRedis()],
    ['a Redis that forbids subscribing', () => startRedis(['rename-command SUBSCRIBE ""'])],
    ['a Cluster', () => startCluster()],
  ])(
    'on %s, refusals add up, and a ban and its lifting reach every node',
    async (_, startServer) => {
      const redis = await forThisTest(startServer());
      const options = {
        ...(redis.url ? { url: redis.url } : redis.options),
        timeout: '1s',
      };
      const [a, b] = await startFleet(2, options, LIMIT);
      await repeat(2, () => a.consume('k'));
      expect((await b.consume('k')).retryAfterMs).toBeGreaterThan(HOUR - MINUTE);
      await expect.poll(() => waitAt(a)).toBe(1);
      expect(await waitAt(startNode(options, LIMIT))).toBe(1);
      await a.reset('k');
      await expect.poll(async () => (await b.peek('k')).allowed).toBe(true);
    },
  );

  test('a ban holds in an outage, which earns none, and is put back into an empty Redis', async () => {
    const redis = await forThisTest(startRedis());
    const options = { url: redis.url, timeout: '1s' };
    const [a] = await startFleet(1, options, LIMIT);
    await repeat(3, () => a.consume('k'));
    await redis.kill();
    await untilDegraded([a]);
    expect(await waitAt(a)).toBe(1);
    expect((await repeat(5, () => a.consume('other'))).at(-1).retryAfterMs).toBeLessThan(MINUTE);
    await redis.launch();
    const late = startNode(options, LIMIT);
    await expect.poll(() => waitAt(late)).toBe(1);
  });
});

test('the gateway keeps a ban through kill -9, counts it, and lifts it on a reset', async () => {
  const node = await startGatewayNode(
    {
      limits: { login: { rate: '1/s', ban: '1h', refusal: { status: 403 } } },
    },
    spawnGateway,
  );
  await expect.poll(() => node.send(3)).toContain(403);
  expect((await call(node.admin, '/metrics')).text).toContain(
    'weirgate_bans_total{limit="login"} 1',
  );
  await sleep(1200);
  node.child.kill('SIGKILL');
  await node.exit;
  const again = await serve([node.file]);
  const { status, headers } = await call(again.url);
  expect([status, headers['retry-after'] > 3500]).toEqual([403, true]);
  const body = JSON.stringify({ limit: 'login', key: '127.0.0.1' });
  await call(again.logs(/^listening/)[0].admin, '/api/keys/reset', {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body,
  });
  expect((await call(again.url)).status).toBe(200);
});
