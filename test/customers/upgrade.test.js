// What version 0.1 stored opens whole, and nothing crosses from one fleet to another.
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startShop } from '../support/customers.js';
import { tempFolder } from '../support/files.js';
import { forThisTest, PATIENT } from '../support/fleet.js';
import { policyText } from '../support/gateway.js';
import { call, startUpstream } from '../support/http.js';
import { repeat } from '../support/limits.js';
import { query, startPostgres } from '../support/postgres.js';
import { startCluster, startRedis } from '../support/redis-servers.js';
import { EXPORT_FILE, WRITTEN, writeFolder, writeRegisters } from '../support/release.js';

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.stop());

const { limits, machine, fleet, later } = WRITTEN;
const start = async (settings) => startShop(await startUpstream(), { limits, ...settings });
const faultOf = (settings) =>
  start(settings).then(
    () => 'it started',
    ({ message }) => message,
  );
const storeOn = ({ url }) => ({ url, timeout: PATIENT });

async function oldFolder(name, below = '') {
  const state = tempFolder();
  await writeFolder(name, join(state, below));
  return state;
}

async function oldRedis() {
  const redis = await forThisTest(startRedis());
  await writeRegisters(redis, fleet.registers);
  return redis;
}

async function answersOf({ api }, { answers }) {
  const asked = Object.keys(answers).map(async (line) => {
    const { text } = await api(line.includes('usage') ? `${line}&from=2020-01-01` : line);
    return [line, JSON.parse(text)];
  });
  return Object.fromEntries(await Promise.all(asked));
}

async function expectWhole(shop, written) {
  // Answers have gained fields since, but every list must be as long as it was.
  expect(await answersOf(shop, written)).toMatchObject(written.answers);
  const { ann, revoked, banned } = written.keys;
  const statuses = await Promise.all([ann, revoked, banned].map(shop.statusFor));
  expect(statuses).toEqual([200, 401, 403]);
}

test("one machine's folder is upgraded in place, once", async () => {
  const first = await start({ state: await oldFolder('state') });
  const shop = await first.restart();
  await expectWhole(shop, machine);
  expect((await shop.send(machine.keys.ann, '/search?q=x')).status).toBe(429);
  const repeated = await shop.api('POST /api/consumers/bob/keys', {}, { 'idempotency-key': 'bob' });
  expect(repeated).toMatchObject({
    status: 201,
    id: machine.answers['GET /api/consumers'].consumers[2].keys[0].id,
  });
});

test.each([
  ['alone', async () => undefined],
  ['with Redis', async () => storeOn(await forThisTest(startRedis()))],
])('a folder that was the only copy moves into PostgreSQL, %s', async (_, storeOf) => {
  const [database, store] = [await postgres.newDatabase(), await storeOf()];
  const state = await oldFolder('state');
  await (await start({ state, database, store })).stop();
  // A move that is cut short before it empties the folder is run again.
  const again = await start({ state: await oldFolder('state'), database, store });
  await expectWhole(again, machine);

  const other = await start({ state, database: await postgres.newDatabase() });
  expect(await other.statusFor(machine.keys.ann)).toBe(401);
  const kept = readdirSync(state).find((name) => name.startsWith('before-move'));
  await expectWhole(await start({ state: join(state, kept) }), machine);
});

test('a machine that joins a fleet does not start without a database, and with one keeps all that it had', async () => {
  const state = tempFolder();
  const alone = await start({ state });
  const { key } = await alone.signUp('ann');
  await repeat(3, () => alone.send(key));
  await alone.api('POST /api/bans', { ip: '192.0.2.1', for: '1h' });
  const lines = ['GET /api/usage?from=2020-01-01', 'GET /api/bans', 'GET /api/consumers'];
  const textsOf = ({ api }) => Promise.all(lines.map(async (line) => (await api(line)).text));
  const before = await textsOf(alone);
  await alone.stop();

  const store = storeOn(await forThisTest(startRedis()));
  expect(await faultOf({ state, store })).toMatch(/state folder .* has customers.* add database/);
  const without = await start({ state, store, database: 'none' });
  expect(await without.statusFor(key)).toBe(401);
  await without.stop();
  const shop = await start({ state, store, database: await postgres.newDatabase() });
  expect(await textsOf(shop)).toEqual(before);
  expect((await shop.api('GET /api/audit')).changes.map(({ action }) => action)).toEqual([
    'added a consumer',
    'issued a key',
    'banned a caller',
  ]);
  expect(await repeat(3, () => shop.statusFor(key))).toEqual([200, 200, 429]);
});

test('nodes that start together move Redis once, and follow what older nodes still write there', async () => {
  const redis = await oldRedis();
  const settings = { store: storeOn(redis), database: await postgres.newDatabase() };
  const shops = await Promise.all([0, 1, 2].map(() => start(settings)));
  for (const shop of shops) expect(await answersOf(shop, fleet)).toMatchObject(fleet.answers);
  await writeRegisters(redis, later.registers);
  await expect.poll(() => answersOf(shops[0], later)).toMatchObject(later.answers);
  // A database that has lost its notes of the move, as if that was cut short, takes nothing twice.
  await query(settings.database, 'delete from weirgate.moves');
  await expectWhole(await start(settings), later);
});

test('the registers of a Cluster are moved too', async () => {
  const cluster = await forThisTest(startCluster());
  for (const shard of cluster.shards) await writeRegisters(shard, fleet.registers).catch(() => {});
  const store = { ...cluster.options, timeout: PATIENT };
  await expectWhole(await start({ store, database: await postgres.newDatabase() }), fleet);
});

test('a fleet that has records in Redis needs a database, or database: none', async () => {
  const redis = await oldRedis();
  const store = storeOn(redis);
  expect(await faultOf({ store })).toMatch(/^Redis has customers or usage.* add database/);
  const shop = await start({ store, database: 'none' });
  expect((await shop.api('GET /api/bans')).bans).toMatchObject([{ consumer: 'banned' }]);
  for (const [key, fields] of Object.entries(fleet.registers))
    expect(await redis.admin.hgetall(key)).toEqual(fields);
});

test('a node that has not been able to look at Redis is not ready, and takes no change', async () => {
  const redis = await forThisTest(startRedis(['appendonly yes', 'appendfsync always']));
  await writeRegisters(redis, fleet.registers);
  await redis.kill();
  const shop = await start({
    store: { url: redis.url, timeout: '1s' },
    database: await postgres.newDatabase(),
  });
  const readiness = async () => (await call(shop.admin, '/readyz')).status;
  expect([
    await readiness(),
    await shop.statusFor(fleet.keys.ann),
    (await shop.api('PUT /api/consumers/x', { tenant: 'acme' })).status,
  ]).toEqual([503, 503, 503]);
  await redis.launch();
  await expect.poll(readiness).toBe(200);
  await expectWhole(shop, fleet);
});

test("a start against the wrong Redis makes no other fleet's key valid", async () => {
  const [moved, unmoved] = [await oldRedis(), await oldRedis()];
  await start({ store: storeOn(moved), database: await postgres.newDatabase() });
  const database = await postgres.newDatabase();
  expect(await faultOf({ store: storeOn(moved), database })).toMatch(/belong to another database/);

  const production = await start({ store: storeOn(await forThisTest(startRedis())), database });
  await production.signUp('real');
  for (const redis of [moved, unmoved]) {
    const strayed = await start({ store: storeOn(redis), database });
    expect(await strayed.statusFor(fleet.keys.ann)).toBe(401);
    expect(strayed.logs(/belong to another database/)).toHaveLength(1);
  }
  expect((await production.api('GET /api/usage?from=2020-01-01')).usage).toEqual([]);
});

test("a node's copy is moved if it is the only one or agrees with Redis, and never into another fleet", async () => {
  const startWithCopy = async (redis, database) =>
    start({ state: await oldFolder('copy', 'copy-1'), store: storeOn(redis), database });
  const empty = await forThisTest(startRedis());
  expect(await startWithCopy(empty).catch(({ message }) => message)).toMatch(/add database/);
  await expectWhole(await startWithCopy(empty, await postgres.newDatabase()), later);
  await expectWhole(await startWithCopy(await oldRedis(), await postgres.newDatabase()), later);

  const database = await postgres.newDatabase();
  await (await start({ database })).signUp('real');
  const strayed = await startWithCopy(await forThisTest(startRedis()), database);
  expect(await strayed.statusFor(later.keys.ann)).toBe(401);
});

test("one folder gives no fleet another's bans", async () => {
  const [staging, production] = [await forThisTest(startRedis()), await forThisTest(startRedis())];
  let shop = await start({ store: storeOn(staging) });
  await shop.api('POST /api/bans', { ip: '127.0.0.1', for: '1h' });
  await shop.stop();
  writeFileSync(shop.file, policyText({ ...shop.settings, store: storeOn(production) }));
  shop = await shop.restart();
  expect((await shop.api('GET /api/bans')).bans).toEqual([]);
});

test.each([
  ['the state folder', async () => undefined],
  ['PostgreSQL', () => postgres.newDatabase()],
])('an export file of format 1 imports into %s, once', async (_, databaseOf) => {
  const shop = await start({ database: await databaseOf() });
  const counts = await repeat(2, () => shop.api('POST /api/import', EXPORT_FILE));
  expect(counts.map(({ imported }) => imported)).toEqual([16, 0]);
  await expectWhole(shop, machine);
  expect(await shop.statusFor(machine.keys.bob)).toBe(429);
});
