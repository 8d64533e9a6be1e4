import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createLimiter } from '../../src/index.ts';
import { redisStore } from '../../src/redis.ts';
import { FleetTurns } from '../../src/stores/fleet/turns/fleet-turns.ts';
import { readProjectFile } from '../support/files.js';
import { atOnce, forThisTest, PATIENT } from '../support/fleet.js';
import { start } from '../support/processes.js';
import { startRedis } from '../support/redis-servers.js';

const ONE_SLOT = { algorithm: 'concurrency', max: 1 };
const KEY = 'secret';
const OFTEN = { interval: 5 };

describe('priorities', () => {
  test.each([ONE_SLOT, { rate: '200/s', burst: 1 }])('order the callers of %j', async (limit) => {
    vi.useFakeTimers();
    onTestFinished(() => vi.useRealTimers());
    const limiter = createLimiter(limit);
    const order = [];
    const jobs = ['low 0', 'low 1', 'normal 2', 'high 3', 'normal 4', 'high 5'].map((job) =>
      limiter.run(KEY, () => order.push(job), { priority: job.split(' ')[0] }),
    );
    await Promise.all([...jobs, vi.advanceTimersByTimeAsync(100)]);
    expect(order).toEqual(['low 0', 'high 3', 'high 5', 'normal 2', 'normal 4', 'low 1']);
  });

  test('a high one goes at once if it fits, while a normal one may not pass a larger', async () => {
    const limiter = createLimiter({ rate: '3/h' });
    limiter.consume(KEY);
    const held = Promise.allSettled([limiter.wait(KEY, { cost: 3 }), limiter.wait(KEY)]);
    expect((await limiter.wait(KEY, { priority: 'high' })).remaining).toBe(1);
    limiter.close();
    expect((await held).map(({ status }) => status)).toEqual(['rejected', 'rejected']);
  });
});

test.each([
  ['a refund', (limiter) => limiter.adjust({ calls: KEY, tokens: KEY }, { tokens: -5 })],
  ['a refund to one of its limits', (limiter) => limiter.adjust({ tokens: KEY }, -5)],
  ['a reset of one of its limits', (limiter) => limiter.reset({ tokens: KEY })],
])('a waiter goes after %s', async (_, makeRoom) => {
  const limiter = createLimiter({
    limits: { calls: { rate: '9/day' }, tokens: { rate: '9/day' } },
  });
  onTestFinished(() => limiter.close());
  const keys = { calls: KEY, tokens: KEY };
  limiter.consume(keys, { cost: { tokens: 9 } });
  const waiting = limiter.wait(keys);
  await new Promise(setImmediate);
  makeRoom(limiter);
  expect((await waiting).allowed).toBe(true);
});

const ORG_AND_USER = { limits: { org: { rate: '9/day' }, user: { rate: '9/day' } } };

test('a refund wakes every line that shares its key', async () => {
  const limiter = createLimiter(ORG_AND_USER);
  limiter.consume({ org: KEY, user: 'x' }, { cost: 9 });
  const waits = ['a', 'b', 'c'].map((user) => limiter.wait({ org: KEY, user }));
  await new Promise(setImmediate);
  limiter.adjust({ org: KEY }, -3);
  expect((await Promise.all(waits)).map(({ remaining }) => remaining)).toEqual([2, 1, 0]);
});

test('a wake counts even if later news of its line has overtaken it', async () => {
  const turns = new FleetTurns({ listen: () => true, nameOf: () => 'line' }, { forget() {} });
  let wakes = 0;
  const place = turns.placeFor([], () => wakes++);
  await place.tryTurn(1, () => undefined);
  const news = { line: 'line', leftMs: 60_000, places: [place.id] };
  turns.heard({ ...news, at: 2, by: place.id });
  turns.heard({ ...news, at: 1, by: '' });
  expect(wakes).toBe(1);
});

describe('processes on one Redis', () => {
  async function nodeOn(redis, limit = ONE_SLOT, { user = '', timeout = PATIENT } = {}) {
    const store = redisStore({ url: `redis://${user}${redis.address}`, timeout });
    const limiter = createLimiter({ ...(!limit.limits && { name: 'jobs' }), ...limit, store });
    onTestFinished(() => limiter.close());
    await store.ready();
    return Object.assign(limiter, {
      listening: () => store.turns.isListening,
      closeStore: () => store.close(),
    });
  }

  async function nodesOn(redis, count, ...rest) {
    const nodes = await atOnce(count, () => nodeOn(redis, ...rest));
    await expect.poll(() => nodes.every((node) => node.listening()), OFTEN).toBe(true);
    return nodes;
  }

  async function placesIn({ admin }) {
    const [name] = await admin.keys('*:line.*');
    return JSON.parse((name && (await admin.get(name))) || '{}').places?.length ?? 0;
  }
  const untilPlaces = (redis, count) => expect.poll(() => placesIn(redis), OFTEN).toBe(count);

  async function userWithout(redis, missing) {
    const rights = /^ACL SETUSER weirgate (.*)$/m.exec(
      readProjectFile('docs/reference/fleet.md'),
    )[1];
    await redis.admin.acl('SETUSER', 'weirgate', ...rights.split(' '), ...missing);
    return { user: 'weirgate:secret@' };
  }

  test('take turns for a slot with the documented rights, and leave nothing behind', async () => {
    const redis = await forThisTest(startRedis());
    const [holder, ...nodes] = await nodesOn(redis, 4, ONE_SLOT, await userWithout(redis, []));
    const held = await holder.wait(KEY);
    const [order, jobs] = [[], []];
    for (const [i, node] of nodes.entries()) {
      jobs.push(atOnce(4, () => node.run(KEY, () => order.push(i))));
      await untilPlaces(redis, i + 1);
    }
    expect((await redis.admin.keys('*:line.*')).join()).not.toContain(KEY);
    await holder.release(held);
    await Promise.all(jobs);
    expect(order.join('')).toBe('012'.repeat(4));
    await untilPlaces(redis, 0);
  });

  test('serve a higher priority first, wherever it waits', async () => {
    const redis = await forThisTest(startRedis());
    const [a, b] = await nodesOn(redis, 2);
    const held = await a.wait(KEY);
    const order = [];
    const normal = atOnce(2, () => a.run(KEY, () => order.push('normal')));
    await untilPlaces(redis, 1);
    const high = atOnce(3, () => b.run(KEY, () => order.push('high'), { priority: 'high' }));
    await untilPlaces(redis, 2);
    await a.release(held);
    await Promise.all([normal, high]);
    expect(order).toEqual(['high', 'high', 'high', 'normal', 'normal']);
  });

  test.each([
    ['a refund', (limiter) => limiter.adjust({ org: KEY }, -2)],
    ['a reset', (limiter) => limiter.reset({ org: KEY })],
  ])('wake lines that they have never heard of with %s', async (_, makeRoom) => {
    const redis = await forThisTest(startRedis());
    const [a] = await nodesOn(redis, 1, ORG_AND_USER);
    await a.consume({ org: KEY, user: 'x' }, { cost: 9 });
    const waits = ['a', 'b'].map((user) => a.wait({ org: KEY, user }));
    await expect.poll(() => redis.admin.keys('*:line.*'), OFTEN).toHaveLength(2);
    await makeRoom(await nodeOn(redis, ORG_AND_USER));
    expect((await Promise.all(waits)).map(({ allowed }) => allowed)).toEqual([true, true]);
  });

  test('keep a running job’s slot while its limiter closes, and free it at its end', async () => {
    const redis = await forThisTest(startRedis());
    const [a, b] = await nodesOn(redis, 2);
    let finish;
    const job = a.run(KEY, () => new Promise((resolve) => (finish = resolve)));
    await expect.poll(() => finish, OFTEN).toBeDefined();
    const closing = a.close();
    await b.peek(KEY);
    expect((await b.peek(KEY)).allowed, 'while it runs').toBe(false);
    finish();
    await Promise.all([job, closing]);
    expect((await b.peek(KEY)).allowed, 'afterwards').toBe(true);
  });

  test('keep a store open for the job of a limiter that was closed earlier', async () => {
    const redis = await forThisTest(startRedis());
    const store = redisStore({ url: redis.url, timeout: PATIENT });
    const [first, last] = ['first', 'last'].map((name) =>
      createLimiter({ name, algorithm: 'concurrency', max: 1, store }),
    );
    let finish;
    const job = first.run(KEY, () => new Promise((resolve) => (finish = resolve)));
    await expect.poll(() => finish, OFTEN).toBeDefined();
    const close = vi.spyOn(store, 'close');
    const closings = [first.close(), last.close()];
    await redis.admin.ping();
    expect(close, 'while it runs').not.toHaveBeenCalled();
    finish();
    await Promise.all([job, ...closings]);
    expect(close).toHaveBeenCalledOnce();
  });

  test('leave a held slot to lapse when its store is closed', async () => {
    const redis = await forThisTest(startRedis());
    const [a, b] = await nodesOn(redis, 2);
    await a.run(KEY, a.closeStore);
    expect((await b.peek(KEY)).allowed).toBe(false);
  });

  test('wake each other when a key is reset, and do not pass one who waits for a rate', async () => {
    const redis = await forThisTest(startRedis());
    const [a, b] = await nodesOn(redis, 2, { rate: '3/day' });
    await b.consume(KEY);
    const order = [];
    const large = a.run(KEY, () => order.push('large'), { cost: 3 });
    await untilPlaces(redis, 1);
    // A round trip, after which the news that was sent before it has come.
    await b.peek(KEY);
    const small = b.run(KEY, () => order.push('small')).catch(({ message }) => message);
    await untilPlaces(redis, 2);
    await b.reset(KEY);
    await large;
    await b.close();
    expect([order, await small]).toEqual([['large'], 'this limiter is closed']);
    await untilPlaces(redis, 0);
  });

  test('all get through once there is room for everyone', async () => {
    const redis = await forThisTest(startRedis());
    const nodes = await nodesOn(redis, 2, { rate: '1000/365d' });
    await nodes[0].consume(KEY, { cost: 1000 });
    const waits = nodes.map((node) => atOnce(300, () => node.wait(KEY)));
    await untilPlaces(redis, 2);
    await nodes[0].reset(KEY);
    await Promise.all(waits);
    expect((await nodes[1].peek(KEY, { cost: 0 })).remaining).toBe(400);
    await untilPlaces(redis, 0);
  });

  test('pass over one that has died in line', async () => {
    const redis = await forThisTest(startRedis());
    const [holder, next] = await nodesOn(redis, 2);
    const held = await holder.wait(KEY);
    const script = join(import.meta.dirname, 'waiter.js');
    const doomed = start(process.execPath, [script, `redis://${redis.address}`]);
    await untilPlaces(redis, 1);
    doomed.child.kill('SIGKILL');
    await doomed.exit;
    const job = next.run(KEY, () => 'done');
    await holder.release(held);
    expect(await job).toBe('done');
  });

  test.each(['-publish', '-subscribe'])('still get through with %s', async (right) => {
    const redis = await forThisTest(startRedis());
    const user = await userWithout(redis, [right]);
    const nodes = await atOnce(2, () => nodeOn(redis, { rate: '100/s', burst: 1 }, user));
    const results = await Promise.all(nodes.map((node) => atOnce(3, () => node.run(KEY, () => 1))));
    expect(results.flat()).toHaveLength(6);
  });

  test('go on by their shares when Redis dies while they wait', async () => {
    const redis = await forThisTest(startRedis());
    const nodes = await nodesOn(redis, 2, { ...ONE_SLOT, max: 2 }, { timeout: '1s' });
    const held = await Promise.all(nodes.map((node) => node.wait(KEY)));
    const jobs = nodes.map((node) => atOnce(3, () => node.run(KEY, ({ degraded }) => degraded)));
    await untilPlaces(redis, 2);
    await redis.stop();
    await Promise.all(nodes.map((node, i) => node.release(held[i])));
    expect((await Promise.all(jobs)).flat()).toEqual(Array(6).fill(true));
  });
});
