import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startShop } from '../support/customers.js';
import { tempFolder } from '../support/files.js';
import { forThisTest } from '../support/fleet.js';
import { policyText } from '../support/gateway.js';
import { call, startUpstream } from '../support/http.js';
import { repeat } from '../support/limits.js';
import { startPgBouncer } from '../support/pgbouncer.js';
import { programOf, query, startPostgres } from '../support/postgres.js';
import { spawnGateway } from '../support/processes.js';
import { startRedis } from '../support/redis-servers.js';
import { startRelay } from '../support/relay.js';

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.stop());

const shopOn = async (database, more) => startShop(await startUpstream(), { database, ...more });
const faultOf = (database) =>
  shopOn(database).then(
    () => 'it started',
    ({ problems }) => problems.join(),
  );
const readinessOf = async ({ admin }) => (await call(admin, '/readyz')).status;

/** The same database, behind a switch. */
async function behindRelay(url) {
  const relay = await forThisTest(startRelay(postgres.port));
  function cut() {
    relay.target = 1;
    for (const socket of relay.sockets) socket.destroy();
  }
  const mend = () => Object.assign(relay, { target: postgres.port });
  return { url: url.replace(`:${postgres.port}`, `:${relay.port}`), cut, mend };
}

test('a wrong password, a missing right or a later schema stops the start with its cause', async () => {
  const url = await postgres.newDatabase();
  await query(url, "create user gate password 'right-password'");
  const as = (password) => url.replace('postgres@', `gate:${password}@`);
  expect(await faultOf(as('wrong-password'))).toMatch(
    /^database: password authentication failed for user "gate"$/,
  );
  expect(await faultOf(`${url}x`)).toMatch(/does not exist/);
  expect(await faultOf(`${url}?sslmode=verify-full`)).toMatch(/does not support SSL/);
  expect(await faultOf(as('right-password'))).toMatch(/permission denied for database/);
  await shopOn(url);
  await query(
    url,
    'grant usage on schema weirgate to gate; grant all on all tables in schema weirgate to gate; revoke insert on weirgate.usage from gate',
  );
  expect(await faultOf(as('right-password'))).toMatch(/permission denied for weirgate.usage:/);
  await query(url, 'update weirgate.meta set schema_version = 99');
  expect(await faultOf(url)).toMatch(/version 99, from a later version/);
});

test('a user who owns only a schema can use it, and two schemas share nothing', async () => {
  const url = await postgres.newDatabase();
  await query(url, "create user owner password 'secret'; create schema own authorization owner");
  const own = await shopOn({ url: url.replace('postgres@', 'owner:secret@'), schema: 'own' });
  const { key } = await own.signUp('ann');
  expect([await own.statusFor(key), await (await shopOn(url)).statusFor(key)]).toEqual([200, 401]);
});

test('through PgBouncer, nodes that start together share their changes and their usage', async () => {
  const { url } = await forThisTest(startPgBouncer(await postgres.newDatabase()));
  const shops = await Promise.all([0, 1, 2, 3].map(() => shopOn(url)));
  const keys = await Promise.all(
    shops.map((shop, i) => shop.signUp(`c${i}`, { tenant: 'acme', plan: 'pro' })),
  );
  const statuses = () =>
    Promise.all(shops.flatMap((shop) => keys.map(({ key }) => shop.statusFor(key))));
  let served = 0;
  await expect
    .poll(async () => {
      const passed = (await statuses()).filter((status) => status === 200).length;
      served += passed;
      return passed;
    })
    .toBe(16);
  await Promise.all(shops.map(({ api }) => api('GET /api/usage')));
  expect(
    await query(
      url,
      "select sum(allowed)::int as allowed, sum((tokens->>'monthly')::int)::int as tokens from weirgate.usage",
    ),
  ).toEqual([{ allowed: served, tokens: served }]);
});

test('while it is away, known keys work, also after a restart, and a node that knows none is not ready', async () => {
  const { url, cut, mend } = await behindRelay(await postgres.newDatabase());
  let shop = await shopOn(url);
  const { key } = await shop.signUp('ann', { tenant: 'acme', plan: 'pro' });
  cut();
  await repeat(2, () => shop.send(key));
  shop = await shop.restart();
  expect([
    await shop.statusFor(key),
    await shop.statusFor('wrong'),
    await readinessOf(shop),
  ]).toEqual([200, 401, 200]);
  expect((await shop.api('GET /api/consumers')).consumers).toHaveLength(1);
  const fresh = await shopOn(url);
  expect([(await fresh.send(key)).json().error.code, await readinessOf(fresh)]).toEqual([
    'CUSTOMERS_UNAVAILABLE',
    503,
  ]);
  for (const { api } of [shop, fresh])
    expect((await api('PUT /api/consumers/x', { tenant: 'acme' })).status).toBe(503);
  mend();
  await expect.poll(() => readinessOf(fresh)).toBe(200);
  expect((await fresh.api('GET /api/tenants/acme')).plan).toBe('pro');
  await expect
    .poll(async () => (await fresh.api('GET /api/usage?from=2020-01-01')).usage)
    .toMatchObject([{ allowed: 3 }]);
});

test("one folder never gives one database's customers or usage to another", async () => {
  const [staging, production] = [
    await behindRelay(await postgres.newDatabase()),
    await behindRelay(await postgres.newDatabase()),
  ];
  let shop = await shopOn(staging.url);
  const { key } = await shop.signUp('ann');
  staging.cut();
  await shop.send(key);
  async function restartOn({ url }) {
    await shop.stop();
    writeFileSync(shop.file, policyText({ ...shop.settings, database: url }));
    shop = await shop.restart();
  }
  production.cut();
  await restartOn(production);
  expect(await shop.statusFor(key)).toBe(503);
  production.mend();
  await expect.poll(() => shop.statusFor(key)).toBe(401);
  expect((await shop.api('GET /api/usage?from=2020-01-01')).usage).toEqual([]);
  staging.mend();
  await restartOn(staging);
  expect((await shop.api('GET /api/usage?from=2020-01-01')).usage).toMatchObject([{ allowed: 1 }]);
});

test('after pg_dump and a restore, running nodes and copies on disk follow the restored database', async () => {
  const direct = await postgres.newDatabase();
  const { url, cut, mend } = await behindRelay(direct);
  const [running, stopped] = [await shopOn(url), await shopOn(url)];
  const kept = await running.signUp('kept', { tenant: 'acme', plan: 'pro' });
  const dump = execFileSync(programOf('pg_dump'), ['--clean', direct]);
  const lost = await running.signUp('lost');
  await running.api('PUT /api/tenants/acme', { plan: 'staff' });
  await expect.poll(() => stopped.statusFor(lost.key)).toBe(200);
  await stopped.stop();
  cut();
  execFileSync(programOf('psql'), ['--quiet', direct], { input: dump, stdio: 'pipe' });
  const later = await (await shopOn(direct)).signUp('later');
  mend();
  for (const shop of [running, await stopped.restart()]) {
    await expect
      .poll(() => Promise.all([kept, lost, later].map(({ key }) => shop.statusFor(key))))
      .toEqual([200, 401, 200]);
    expect((await shop.api('GET /api/tenants/acme')).plan).toBe('pro');
  }
  const again = await running.restart();
  expect((await again.api('GET /api/tenants/acme')).plan, 'from its new copy').toBe('pro');
});

test('a database that is half restored counts as away', async () => {
  const url = await postgres.newDatabase();
  const shop = await shopOn(url);
  await shop.api('PUT /api/tenants/acme', { plan: 'pro' });
  const dump = `${execFileSync(programOf('pg_dump'), ['--clean', url])}`;
  await shop.api('PUT /api/tenants/acme', { plan: 'staff' });
  const [cut, start] = [dump.indexOf('COPY weirgate.tenants'), dump.indexOf('DROP ')];
  const run = (input) =>
    execFileSync(programOf('psql'), ['--quiet', url], { input, stdio: 'pipe' });
  run(dump.slice(start, cut));
  await expect.poll(() => shop.logs(/database is away/).at(-1)?.cause).toMatch(/during a restore/);
  run(dump.slice(cut));
  await expect.poll(async () => (await shop.api('GET /api/tenants/acme')).plan).toBe('pro');
});

test('a copy that another process has left behind brings no revoked key back', async () => {
  const { url, cut } = await behindRelay(await postgres.newDatabase());
  const settings = { store: (await forThisTest(startRedis())).url, state: tempFolder() };
  const upstream = await startUpstream();
  const start = () => startShop(upstream, { ...settings, database: url }, spawnGateway);
  const [first, second] = [await start(), await start()];
  const { key, id } = await first.signUp('ann');
  await expect.poll(() => second.statusFor(key)).toBe(200);
  await second.stop();
  await first.api(`DELETE /api/consumers/ann/keys/${id}`);
  await first.stop();
  cut();
  const [latest, stale] = [await start(), await start()];
  expect(await latest.statusFor(key), 'with the latest copy').toBe(401);
  expect(await stale.statusFor(key), 'with the other').toBe(503);
});

test('a node whose policy has lost its database does not start', async () => {
  const state = tempFolder();
  const shop = await shopOn(await postgres.newDatabase(), { state });
  await shop.signUp('ann');
  await shop.stop();
  await expect(shopOn(undefined, { state })).rejects.toThrow(/no longer names/);
});

test('a node does not follow another database that takes the place of its own', async () => {
  const url = await postgres.newDatabase();
  const shop = await shopOn(url);
  const { key } = await shop.signUp('ann');
  await query(url, 'drop schema weirgate cascade');
  const other = await shopOn(url);
  await expect.poll(() => shop.logs(/database is away/).at(-1)?.cause).toMatch(/another database/);
  expect([await shop.statusFor(key), (await shop.api('GET /api/usage')).status]).toEqual([
    200, 503,
  ]);
  expect((await other.api('GET /api/usage')).usage).toEqual([]);
});

test('a fleet with no database serves its bans and look-ups, and says what the rest needs', async () => {
  const { api } = await shopOn(undefined, { store: (await forThisTest(startRedis())).url });
  for (const line of [
    'PUT /api/tenants/acme',
    'PUT /api/consumers/ann',
    'GET /api/usage',
    'GET /api/audit',
  ])
    expect((await api(line, line.startsWith('PUT') ? {} : undefined)).error.code, line).toBe(
      'NO_DATABASE',
    );
  expect((await api('POST /api/bans', { ip: '192.0.2.1', for: '1h' })).status).toBe(201);
  expect((await api('GET /api/consumers')).consumers).toEqual([]);
});

test.each(['PostgreSQL', 'the state folder'])(
  'a report from %s comes in pages that miss nothing',
  async (kind) => {
    const shop = await shopOn(kind === 'PostgreSQL' ? await postgres.newDatabase() : undefined);
    for (const name of 'abcde')
      await shop.send(
        (await shop.signUp(name, { tenant: name < 'd' ? 'x' : name, plan: 'pro' })).key,
      );
    for (const [by, count] of [
      ['consumer', 5],
      ['tenant', 3],
    ]) {
      const rows = [];
      for (let after = ''; after !== null; ) {
        const page = await shop.api(
          `GET /api/usage?from=2020-01-01&by=${by}&limit=2&after=${after}`,
        );
        rows.push(...page.usage);
        after = page.next;
      }
      expect(rows).toHaveLength(count);
      expect(rows).toEqual((await shop.api(`GET /api/usage?from=2020-01-01&by=${by}`)).usage);
    }
  },
);
