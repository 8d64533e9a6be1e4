import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { openDatabase } from '../../../dist/stores/disk/database.js';
import { FleetSizes } from '../../../dist/stores/disk/fleet-sizes.js';
import { seal } from '../../../dist/stores/disk/records.js';
import { readProjectFile, tempFolder } from '../../support/files.js';
import { limitOf, virtualTime } from '../../support/limits.js';
import { seededDraws } from '../../support/random.js';
import { databaseIn, newStateFolder, openDisk, withRecords } from './support.js';

describe('the usage of format 1', () => {
  // A line for each record: its key, its checksum in hex, and its JSON. Never change this file.
  const fixture = () =>
    readProjectFile('test/stores/disk/state-format-1.txt').trimEnd().split('\n');
  const limits = [
    limitOf({ rate: '100/30d' }, 'bucket'),
    limitOf({ rate: '10/day', algorithm: 'fixed-window', timezone: 'Asia/Tokyo' }, 'window'),
    limitOf({ rate: '10/h', algorithm: 'sliding-log' }, 'log'),
  ];
  const LONG = 'k'.repeat(100);

  test('is what is written', async () => {
    const [folder, time] = [newStateFolder(), virtualTime()];
    const store = await openDisk(folder, limits, { time });
    for (const limit of limits) store.spend(limit, 'alice', 3);
    time.now += 1000;
    for (const limit of limits) store.spend(limit, 'alice', 4);
    for (const key of [LONG, 'reset']) store.spend(limits[0], key);
    store.reset([{ limit: limits[0], key: 'reset' }]);
    await store.close();
    const lines = await withRecords(folder, (records) =>
      Array.from(
        records.all(),
        ([key, bytes]) => `${key} ${bytes.toString('hex', 0, 4)} ${bytes.subarray(4)}`,
      ),
    );
    // Format 2 changed the customers and their history, and left these pages as they were.
    expect(lines).toEqual(['format 0c67cb3a 2', ...fixture().slice(1)]);
  });

  test('is read', async () => {
    const folder = tempFolder();
    const stored = fixture().map((line) => {
      const [key, checksum, json] = line.split(' ');
      return [key, Buffer.concat([Buffer.from(checksum, 'hex'), Buffer.from(json)])];
    });
    await withRecords(folder, (records) => records.commit(stored));
    const time = virtualTime();
    time.now += 2000;
    const store = await openDisk(folder, limits, { time });
    expect(limits.map((limit) => store.left(limit, 'alice'))).toEqual([93, 3, 3]);
    expect([LONG, 'reset'].map((key) => store.left(limits[0], key))).toEqual([99, 100]);
  });
});

describe('a folder that cannot be trusted', () => {
  const limit = limitOf({ rate: '100/30d' });
  const keys = Array.from({ length: 600 }, (_, n) => `key${n}`);

  async function usedFolder() {
    const folder = newStateFolder();
    const store = await openDisk(folder, [limit]);
    for (const [n, key] of keys.entries()) {
      store.spend(limit, key, 40);
      if (n % 10 === 0) await store.save();
    }
    await store.close();
    return folder;
  }

  async function expectRefusal(folder, message) {
    const before = readFileSync(databaseIn(folder));
    await expect(openDisk(folder, [limit])).rejects.toThrow(message);
    expect(readFileSync(databaseIn(folder)).equals(before)).toBe(true);
    expect(readdirSync(folder).filter((name) => name.includes('opening'))).toEqual([]);
  }

  test.each([
    ['empty', () => ''],
    ['cut within its header', (bytes) => bytes.subarray(0, 100)],
    ['cut in half', (bytes) => bytes.subarray(0, bytes.length / 2)],
    ['text', () => 'not a database\n'.repeat(5000)],
    ['zeros', (bytes) => bytes.fill(0)],
    ['garbage after its first quarter', (bytes) => bytes.fill(0xa7, bytes.length / 4)],
    [
      'changed in one digit',
      (bytes) => Buffer.from(bytes.toString('latin1').replaceAll(',40,', ',10,'), 'latin1'),
    ],
  ])('is refused and left alone when its file is %s', async (_, spoil) => {
    const folder = await usedFolder();
    writeFileSync(databaseIn(folder), spoil(readFileSync(databaseIn(folder))));
    await expectRefusal(folder, /is damaged/);
  });

  test('is refused when a page is missing', async () => {
    const folder = await usedFolder();
    await withRecords(folder, (records) => records.commit([], ['usage/0000000000000003']));
    await expectRefusal(folder, /is damaged \(a page is missing\)/);
  });

  test('is refused when its format is later', async () => {
    const folder = await usedFolder();
    await withRecords(folder, (records) => records.commit([seal('format', 3)]));
    await expectRefusal(folder, /has format 3, from a later version/);
  });

  test('is either refused or read in full, whichever bits have flipped', async () => {
    const original = await usedFolder();
    const draw = seededDraws(1);
    const outcomes = new Set();
    for (let trial = 0; trial < 30; trial++) {
      const folder = newStateFolder();
      cpSync(original, folder, { recursive: true });
      const bytes = readFileSync(databaseIn(folder));
      // LMDB's own structures are at the start of each page, and the first two pages are its headers.
      const page = draw(trial % 3 ? bytes.length / 4096 : 2);
      for (let i = 0; i < 3; i++) bytes[page * 4096 + draw(trial % 2 ? 160 : 4096)] ^= 1 << draw(8);
      writeFileSync(databaseIn(folder), bytes);
      const store = await openDisk(folder, [limit]).catch((error) => error);
      outcomes.add(store instanceof Error);
      if (store instanceof Error) {
        expect(store.message).toMatch(/is damaged/);
        expect(readFileSync(databaseIn(folder)).equals(bytes)).toBe(true);
      } else {
        expect(new Set(keys.map((key) => store.spend(limit, key).remaining))).toEqual(
          new Set([59]),
        );
        await store.close();
      }
    }
    expect(outcomes.size).toBe(2);
  });

  test('opens whatever has become of its lock files', async () => {
    const folder = await usedFolder();
    for (const name of ['owner', 'owner-lock', 'state.mdb-lock'])
      writeFileSync(join(folder, name), 'garbage'.repeat(2000));
    mkdirSync(join(folder, 'state.mdb-opening-left'));
    expect((await openDisk(folder, [limit])).left(limit, 'key0')).toBe(60);
    expect(readdirSync(folder).sort()).toEqual([
      'owner',
      'owner-lock',
      'state.mdb',
      'state.mdb-lock',
    ]);
  });
});

// Without one, a large first commit reads past LMDB's memory. Whether that crashes is luck.
test('a folder that is opened again has a list of free pages', async () => {
  const folder = newStateFolder();
  await (await openDatabase(folder)).close();
  const { records, close } = await openDatabase(folder);
  onTestFinished(close);
  expect(records.lmdb.getStats().free.entryCount).toBeGreaterThan(0);
});

describe("the fleet's size", () => {
  async function live(folder, ...changes) {
    const faults = [];
    const sizes = await FleetSizes.read(folder, ({ message }) => faults.push(message));
    for (const counts of changes) sizes.keep(counts);
    await sizes.close();
    return { remembered: sizes.remembered, faults };
  }

  test('is kept once it is above 1, beside the counts of other nodes', async () => {
    const parent = tempFolder();
    const folder = join(parent, 'state');
    await live(folder, { api: 1 });
    expect(readdirSync(parent)).toEqual([]);
    await live(folder, { api: 2 }, { api: 3 });
    await live(folder, { login: 2 });
    expect(readFileSync(join(folder, 'fleet.json'), 'utf8')).toBe(
      '{"format":1,"nodes":{"api":3,"login":2}}\n',
    );
    await live(folder, { api: 1 });
    expect(await live(folder)).toEqual({ remembered: { login: 2 }, faults: [] });
  });

  test.each([
    ['{"format":1,"nod', /is damaged/],
    ['null', /is damaged/],
    ['{"format":1,"nodes":{"api":"many"}}', /is damaged/],
    ['{"format":2}', /has format 2/],
  ])('in a file of %s is reported once, and left alone', async (text, message) => {
    const folder = tempFolder({ 'fleet.json': text });
    expect(await live(folder, { api: 2 }, { api: 3 })).toEqual({
      remembered: {},
      faults: [expect.stringMatching(message)],
    });
    expect(readFileSync(join(folder, 'fleet.json'), 'utf8')).toBe(text);
  });
});
