// Seeded faults of the database, of Redis and of the nodes, under changes and traffic. SEEDS=1,2,3 plays more.
import { rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { startShop } from '../support/customers.js';
import { forThisTest } from '../support/fleet.js';
import { startUpstream } from '../support/http.js';
import { repeat } from '../support/limits.js';
import { query, startPostgres } from '../support/postgres.js';
import { spawnGateway } from '../support/processes.js';
import { seededDraws } from '../support/random.js';
import { startRedis } from '../support/redis-servers.js';
import { startRelay } from '../support/relay.js';

const SEEDS = (process.env.SEEDS ?? '1').split(',').map(Number);
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

test.each(SEEDS)(
  'under faults of seed %i, no acknowledged change is lost, and usage is what was served',
  { timeout: 240_000 },
  async (seed) => {
    const random = seededDraws(seed * 7919);
    const [redis, postgres] = await Promise.all([
      forThisTest(startRedis()),
      forThisTest(startPostgres()),
    ]);
    const relay = await forThisTest(startRelay(postgres.port));
    const upstream = await startUpstream();
    const settings = {
      store: { url: redis.url, timeout: '300ms' },
      database: `postgres://postgres@127.0.0.1:${relay.port}/postgres`,
    };
    const shops = await Promise.all([0, 1, 2].map(() => startShop(upstream, settings)));
    /** The requests that nodes logged as unsaved, before their disks were discarded. */
    let discarded = 0;
    /** What each key must get in the end. One whose revocation went unanswered may get either. */
    const keys = new Map();
    const acknowledged = [];
    let made = 0;

    async function change({ api }) {
      const name = `c${made++}`;
      if (
        (await api(`PUT /api/consumers/${name}`, { tenant: `t${random(3)}`, plan: 'pro' }))
          .status !== 200
      )
        return;
      acknowledged.push(name);
      const { key, id } = await api(`POST /api/consumers/${name}/keys`, {});
      if (key) keys.set(key, 200);
      if (!key || random(3) > 0) return;
      keys.delete(key);
      if ((await api(`DELETE /api/consumers/${name}/keys/${id}`)).status === 204)
        keys.set(key, 401);
    }
    const traffic = () =>
      Promise.all(shops.flatMap(({ send }) => [...keys.keys()].slice(-6).map((key) => send(key))));
    const work = () => traffic().then(() => Promise.all(shops.map(change)));

    async function replaceNodes() {
      for (const [i, shop] of shops.entries()) {
        await shop.stop();
        const { onDisk = 0, inMemory = 0 } =
          shop.logs(/unsaved/).findLast(({ isStopping }) => isStopping) ?? {};
        discarded += onDisk + inMemory;
        rmSync(join(dirname(shop.file), 'policy.state'), { recursive: true, force: true });
        shops[i] = await shop.restart();
      }
    }

    const faults = [
      async function loseCommitReplies() {
        let lost = 0;
        relay.onRequest = (bytes, caller) => {
          caller.isDoomed ||= bytes.includes('commit\0') && random(2) === 0;
          return true;
        };
        relay.onReply = (_, caller) => !(caller.isDoomed && caller.destroy() && ++lost);
        while (lost < 8)
          await work().then(() => Promise.all(shops.map(({ api }) => api('GET /api/usage'))));
        relay.onRequest = () => true;
      },
      async function freeze() {
        postgres.freeze();
        await work();
        postgres.thaw();
      },
      async function killAndRestartNodes() {
        await postgres.kill();
        await work();
        const i = random(3);
        shops[i] = await shops[i].restart();
        await work();
        await postgres.restart();
      },
      async function emptyRedis() {
        await redis.kill();
        await work();
        await redis.launch();
      },
      async function replaceEverythingAtOnce() {
        // What an earlier run left on a disk was logged by that run, so it must be sent first.
        await untilAll(async ({ api }) => (await api('GET /api/usage')).status, 200);
        await Promise.all([redis.kill(), postgres.kill()]);
        await work();
        await replaceNodes();
        await Promise.all([redis.launch(), postgres.restart()]);
      },
    ];

    const untilAll = (ask, expected) =>
      expect
        .poll(() => Promise.all(shops.map(ask)), { timeout: 60_000, interval: 100 })
        .toEqual(shops.map(() => expected));

    await repeat(3, work);
    for (const [, fault] of faults.map((each) => [random(1000), each]).sort(([a], [b]) => a - b)) {
      await fault();
      await repeat(2, () => sleep(random(400)).then(work));
    }

    expect(keys.size).toBeGreaterThan(8);
    await untilAll((shop) => Promise.all([...keys.keys()].map(shop.statusFor)), [...keys.values()]);
    const reported = async ({ api }) =>
      sum((await api('GET /api/usage?from=2020-01-01')).usage?.map(({ allowed }) => allowed) ?? []);
    await untilAll(reported, upstream.requests.length - discarded);
    expect(discarded, 'requests that were logged as unsaved').toBeGreaterThan(0);
    const logged = await query(
      postgres.url,
      `select details->>'consumer' as name from weirgate.audit_log where action = 'added a consumer'`,
    );
    const stored = await query(postgres.url, 'select name from weirgate.consumers');
    const namesIn = (rows) => rows.map(({ name }) => name).sort();
    expect(namesIn(logged), 'one line of the audit log for each consumer').toEqual(namesIn(stored));
    expect(namesIn(stored)).toEqual(expect.arrayContaining(acknowledged));
  },
);

test('a node that is killed while the database hangs loses only what it had not yet put on its disk', async () => {
  const [postgres, upstream] = [await forThisTest(startPostgres()), await startUpstream()];
  const shop = await startShop(upstream, { database: postgres.url }, spawnGateway);
  const { key } = await shop.signUp('ann', { tenant: 'acme', plan: 'pro' });
  postgres.freeze();
  await repeat(7, () => shop.send(key));
  await expect.poll(() => shop.logs(/unsaved/)[0]).toMatchObject({ onDisk: 7, inMemory: 0 });
  await shop.stop('SIGKILL');
  postgres.thaw();
  const { api } = await shop.restart();
  expect((await api('GET /api/usage?from=2020-01-01')).usage).toMatchObject([{ allowed: 7 }]);
});
