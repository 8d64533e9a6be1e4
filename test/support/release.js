// What version 0.1 wrote, from test/fixtures/0.1. Its times are moved on by whole days, since usage and bans expire.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { Records } from '../../src/stores/disk/records.ts';

const DAY = 86_400_000;
const read = (name) => readFileSync(new URL(`../fixtures/0.1/${name}`, import.meta.url));
const shift = Math.floor(Date.now() / DAY) * DAY - Date.parse(JSON.parse(read('written.json')).day);

const movedOn = (text) =>
  `${text}`
    .replace(/(?<![\w-])1[78]\d{11}(?!\w)|(?<=\\t)1[78]\d{11}(?!\w)/g, (ms) => Number(ms) + shift)
    .replace(/2027-\d\d-\d\d/g, (day) =>
      new Date(Date.parse(day) + shift).toISOString().slice(0, 10),
    );

export const WRITTEN = JSON.parse(movedOn(read('written.json')));
export const EXPORT_FILE = movedOn(read('export.ndjson'));

/** `name` is `state` for one machine's folder, and `copy` for a fleet node's. */
export async function writeFolder(name, folder) {
  const path = join(folder, 'state.mdb');
  mkdirSync(folder, { recursive: true });
  writeFileSync(path, gunzipSync(read(`${name}.mdb.gz`)));
  if (shift === 0) return;
  const records = new Records(path);
  const dated = ['bans', 'customers', 'usage-', 'usage.'].flatMap((start) =>
    records.range(start, `${start}~`, 1000),
  );
  await records.put(
    [],
    dated.map(({ key }) => key),
  );
  await records.put(
    dated.map(({ key, value }) => [movedOn(key), JSON.parse(movedOn(JSON.stringify(value)))]),
  );
  await records.close();
}

export async function writeRegisters({ admin }, registers) {
  for (const [key, fields] of Object.entries(registers))
    await admin.multi().del(key).hset(key, fields).exec();
}
