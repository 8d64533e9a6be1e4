// What both databases must do.
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { ReplicatedMap } from '../../src/core/replicated-map.ts';
import { EmbeddedDatabase } from '../../src/customers/database/embedded/embedded.ts';
import { MemoryRecords } from '../../src/customers/database/embedded/memory-records.ts';
import { Follower } from '../../src/customers/database/follower.ts';
import { PostgresDatabase } from '../../src/customers/database/postgres/postgres.ts';
import { dailyUsage } from '../../src/customers/usage/report.ts';
import { storableName } from '../../src/customers/usage/rows.ts';
import { Records } from '../../src/stores/disk/records.ts';
import { tempFolder } from '../support/files.js';
import { startPostgres } from '../support/postgres.js';

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.stop());

const embeddedOn = (records) => () =>
  new EmbeddedDatabase({ existing: async () => records, made: async () => records }, expect.fail);

/** Each gives a function that opens the same, new database. */
const KINDS = {
  async PostgreSQL() {
    const url = await postgres.newDatabase();
    return () => new PostgresDatabase({ url, schema: 'weirgate' });
  },
  'the state folder'() {
    const records = new Records(join(tempFolder(), 'state.mdb'));
    onTestFinished(() => records.close());
    return embeddedOn(records);
  },
  memory: () => embeddedOn(new MemoryRecords()),
};

const NOON = Date.parse('2027-03-05T12:00Z');
const [HOUR, DAY] = [3_600_000, 86_400_000];
const MARCH = { from: '2027-03-01', to: '2027-03-31' };
const row = (tenant, consumer, more) => ({
  hour: NOON,
  origin: '',
  version: 0,
  tenant,
  consumer,
  allowed: 1,
  refused: 0,
  tokens: {},
  ...more,
});
const batch = (number, rows, audit = []) => ({ number, rows, audit });
const line = (action) => ({
  at: NOON,
  by: 'ann',
  peer: '127.0.0.1',
  action,
  details: { why: 'é\u0000' },
});

async function all(pages) {
  const rows = [];
  for await (const page of pages) rows.push(...page);
  return rows;
}

async function open(make) {
  const database = make();
  const map = new ReplicatedMap(() => Date.now() * 1000);
  const follower = new Follower(database, map, { async onReached() {}, onOutage() {} });
  await follower.start(false);
  onTestFinished(() => database.close());
  return { database, map, follower };
}

test('a node never has a key without its tenant, even if that changes while the node reads', async () => {
  const make = await KINDS.PostgreSQL();
  const [writer, { database, map, follower }] = [await open(make), await open(make)];
  const set = (id, record) => writer.map.change((change) => change.set(id, JSON.stringify(record)));
  await set('tenant:acme', { plan: 'prepaid' });
  await set('consumer:ann', { tenant: 'acme' });
  await set('key:k', { consumer: 'ann', createdAt: NOON });
  const head = database.head.bind(database);
  database.head = (known) => head(known).finally(() => set('tenant:acme', { plan: 'pro' }));
  const arrived = [];
  map.watch((id) => arrived.push(id));
  await follower.catchUp();
  expect(arrived).toEqual(['tenant:acme', 'consumer:ann', 'key:k']);
});

test('a reading of changes leaves out all of a customer who is added meanwhile', async () => {
  const { database, map } = await open(await KINDS.PostgreSQL());
  const add = (name) =>
    map.change((change) => {
      change.set(`tenant:${name}`, '{}');
      change.set(`consumer:${name}`, JSON.stringify({ tenant: name }));
    });
  await add('early');
  const arrived = [];
  await database.readChanges(0, async (page) => {
    if (arrived.length === 0) await add('late');
    arrived.push(...page.map(({ id }) => id));
  });
  expect(arrived).toEqual(['tenant:early', 'consumer:early']);
});

describe.each(Object.entries(KINDS))('%s', (_, prepare) => {
  const fresh = async () => (await open(await prepare())).database;

  test('keeps every kind of record and removal, to the letter', async () => {
    const make = await prepare();
    const { map } = await open(make);
    const limits = { monthly: { rate: '5/month' }, 'é "x"': 'unlimited' };
    const records = {
      "tenant:O'Brien 😀": { plan: 'pro', limits, until: NOON + 1 },
      'tenant:bare': {},
      'consumer:a:b\\': { tenant: "O'Brien 😀", limits },
      [`key:${'a'.repeat(64)}`]: { consumer: 'a:b\\', createdAt: NOON + 7, expiresAt: NOON + 999 },
      'consumer:back': {},
      'consumer:gone': {},
    };
    const set = (id, record, keepUntil) =>
      map.change((change) => change.set(id, record ? JSON.stringify(record) : '', keepUntil));
    for (const [id, record] of Object.entries(records)) await set(id, record);
    for (const id of ['consumer:back', 'consumer:gone']) await set(id);
    await set('consumer:back', { plan: 'pro' });
    await set(
      'done:1',
      { request: 'r', answer: { status: 200, value: { tenant: null } } },
      Date.now() + DAY,
    );
    const sorted = ({ entries }) => [...entries.values()].sort((a, b) => (a.id < b.id ? -1 : 1));
    expect(sorted(map)).toHaveLength(7);
    expect(sorted((await open(make)).map)).toEqual(sorted(map));
  });

  test('reads more records than fit in a page', async () => {
    const make = await prepare();
    const entries = Array.from({ length: 4001 }, (_, i) => ({
      id: `consumer:${i}`,
      version: 1,
      keepUntil: 0,
      text: '{}',
    }));
    await (await open(make)).map.absorb(entries);
    expect((await open(make)).map.entries.size).toBe(4001);
  });

  test('adds each batch once, however often it is sent', async () => {
    const database = await fresh();
    const first = batch(
      1,
      [row('acme', 'ci', { tokens: { a: 5, constructor: 1 } })],
      [line('banned a caller')],
    );
    const second = batch(2, [row('acme', 'ci', { refused: 2, tokens: { a: -2, b: 2 ** 52 } })]);
    await Promise.all([database.addBatches('one', [first]), database.addBatches('one', [first])]);
    await database.addBatches('one', [first, second]);
    await database.addBatches('one', [second]);
    await database.addBatches('two', [batch(1, [row('acme', 'ci')])]);
    expect(await all(database.usage(MARCH))).toEqual([
      row('acme', 'ci', { allowed: 3, refused: 2, tokens: { a: 3, b: 2 ** 52, constructor: 1 } }),
    ]);
    expect(await database.audit({ after: 0, count: 10 })).toEqual([
      { id: 1, ...line('banned a caller') },
    ]);
    expect((await database.limitsUsed(MARCH.from, MARCH.to)).sort()).toEqual([
      'a',
      'b',
      'constructor',
    ]);
  });

  test('merges a row from elsewhere by its version, and one of its own by its count', async () => {
    const { database } = await open(await prepare());
    await database.addBatches('a', [batch(1, [row('acme', '', { allowed: 5 })])]);
    const merge = (origin, version, allowed) =>
      database.mergeUsage([row('acme', '', { origin, version, allowed, tokens: { m: allowed } })]);
    expect([await merge('', 0, 4), await merge('', 0, 6)]).toEqual([0, 1]);
    expect([await merge('x', 2, 9), await merge('x', 1, 99), await merge('x', 3, 8)]).toEqual([
      1, 0, 1,
    ]);
    expect(await all(dailyUsage(database, MARCH, 'tenant'))).toMatchObject([
      { allowed: 14, tokens: { m: 14 } },
    ]);
  });

  test('gives usage in order, by any filter and from any place', async () => {
    const database = await fresh();
    const tenants = ['', 'Zeta', 'a', 'a b', 'é', '\ufffd', '😀'];
    const rows = [0, 1].flatMap((day) =>
      tenants.flatMap((tenant) =>
        ['', 'ci', 'ci2'].flatMap((consumer) =>
          [0, 11].map((hour) => row(tenant, consumer, { hour: NOON + day * DAY + hour * HOUR })),
        ),
      ),
    );
    await database.addBatches('one', [batch(1, rows.toReversed())]);
    const found = (query) => all(database.usage({ ...MARCH, ...query }));
    expect(await found()).toEqual(rows);
    expect(await found({ tenant: 'a' })).toEqual(rows.filter(({ tenant }) => tenant === 'a'));
    expect(await found({ consumer: 'ci' })).toEqual(
      rows.filter(({ consumer }) => consumer === 'ci'),
    );
    expect(await found({ to: '2027-03-05' })).toEqual(rows.slice(0, 42));
    expect(await found({ from: '2027-03-05', startAt: ['a', 'ci'] })).toEqual(rows.slice(14));
    const daily = await all(dailyUsage(database, { ...MARCH, tenant: 'a b' }, 'tenant'));
    expect(daily.map(({ day, allowed }) => [day, allowed])).toEqual([
      ['2027-03-05', 6],
      ['2027-03-06', 6],
    ]);
  });

  test('reports a tenant whose rows span pages as one', async () => {
    const database = await fresh();
    await database.addBatches('one', [
      batch(
        1,
        Array.from({ length: 4500 }, (_, i) => row('acme', `${i}`)),
      ),
    ]);
    expect(await all(dailyUsage(database, MARCH, 'tenant'))).toMatchObject([{ allowed: 4500 }]);
  });

  test('stores any name that a token can give', async () => {
    const database = await fresh();
    const names = ['a\0b', 'a\x01b', '\ud800', '語'.repeat(5000), `${'語'.repeat(5000)}!`].map(
      storableName,
    );
    await database.addBatches('one', [
      batch(
        1,
        names.map((name) => row(name, name)),
      ),
    ]);
    expect((await all(database.usage(MARCH))).map(({ tenant }) => tenant).sort()).toEqual(
      names.sort(),
    );
  });

  test('writes the audit log with a change, and pages it', async () => {
    const { database, map } = await open(await prepare());
    for (const name of 'abc') {
      await map.change((change) => {
        change.set(`tenant:${name}`, '{}');
        change.audit = line(name);
      });
    }
    expect(
      (await database.audit({ after: 1, count: 1 })).map(({ id, action }) => [id, action]),
    ).toEqual([[2, 'b']]);
  });

  test('prunes only the days before the one given', async () => {
    const database = await fresh();
    await database.addBatches('one', [
      batch(1, [row('old', '', { tokens: { a: 1 } }), row('kept', '', { hour: NOON + DAY })]),
    ]);
    await database.prune('2027-03-06', Date.now());
    expect(await all(database.usage(MARCH))).toMatchObject([{ tenant: 'kept' }]);
    expect(await database.limitsUsed(MARCH.from, MARCH.to)).toEqual([]);
  });
});
