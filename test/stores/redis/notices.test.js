import { expect, test } from 'vitest';
import { atOnce, balanceOf, forThisTest, startNode } from '../../support/fleet.js';
import { admitted, repeat } from '../../support/limits.js';
import { startRedis } from '../../support/redis-servers.js';
// What the first release stored for a spent key, one with 40 left, and one that was reset. Never rewrite it.
import released from './notices-1.json' with { type: 'json' };

const LOG = 'weirgate:v1:{53t}:notices';
const QUOTA = { rate: '1/3650d', burst: 100 };
const BOUND = 25_000;

const untilKnown = ({ store }, keys) =>
  expect.poll(() => store.state().keys.get('test')).toBeGreaterThanOrEqual(keys);

test("the release's log of notices is read whole", async () => {
  const redis = await forThisTest(startRedis());
  await redis.admin.hset(LOG, released);
  const node = startNode({ url: redis.url }, QUOTA);
  await untilKnown(node, 2);
  await redis.kill();
  expect(await balanceOf(node, 'spent')).toBe(0);
  expect(await balanceOf(node, 'half')).toBe(40);
  expect(await balanceOf(node, 'forgiven')).toBe(100);
});

test('a log that the release let grow is read, and then cut down', async () => {
  const redis = await forThisTest(startRedis());
  const record = released[released['=["test:tb","spent"]']];
  const count = BOUND + 1000;
  const fields = { first: 1, last: count, count, ends: released.ends };
  for (let number = 1; number <= count; number++) {
    fields[number] = record.replace('"spent"', `"k${number}"`);
    fields[`=${fields[number].split('\t')[2]}`] = number;
  }
  await redis.admin.hset(LOG, fields);
  const node = startNode({ url: redis.url }, QUOTA);
  await untilKnown(node, count);
  await expect.poll(() => redis.admin.hget(LOG, 'count')).toBe(`${BOUND}`);
  expect(await redis.admin.hlen(LOG)).toBeLessThan(2 * BOUND + 10);
});

test('the log keeps to its bound, and a node that starts later still knows every spent key', async () => {
  const redis = await forThisTest(startRedis());
  const count = BOUND + 1000;
  const early = startNode({ url: redis.url }, QUOTA);
  await early.peek('k0');
  const surveyed = async () => redis.admin.get((await redis.admin.keys('*:survey.*'))[0]);
  await expect.poll(surveyed).toBe('done');
  await repeat(count / 1000, (i) =>
    atOnce(1000, (n) => early.consume(`k${i * 1000 + n}`, { cost: 100 })),
  );
  await early.close();
  expect(await redis.admin.hget(LOG, 'count')).toBe(`${BOUND}`);
  const last = await redis.admin.hget(LOG, 'last');

  const late = startNode({ url: redis.url }, QUOTA);
  await untilKnown(late, count);
  expect(await redis.admin.hget(LOG, 'last'), 'its scan posts nothing').toBe(last);
  await redis.kill();
  expect(admitted(await atOnce(2000, (i) => late.consume(`k${i}`)))).toBe(0);
});

test('a heartbeat unlinks the hash of bans once all have lapsed, so that it does not expire', async () => {
  const redis = await forThisTest(startRedis());
  let now = Date.now() * 1000;
  const node = startNode({ url: redis.url, fixedTime: () => now }, { rate: '1/s' });
  const hasBans = async () => {
    await node.store.exact.node.backend.checkIn([0]);
    return (await redis.admin.exists('weirgate:v1:{53t}:bans')) === 1;
  };
  await node.block('k', '1h');
  now += 59 * 60e6;
  expect(await hasBans(), 'while the ban lasts').toBe(true);
  now += 86_400e6;
  expect(await hasBans(), 'after it').toBe(false);
});
