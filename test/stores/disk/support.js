import { join } from 'node:path';
import { onTestFinished } from 'vitest';
// The built one, because opening a folder runs a script that lies beside it.
import { DiskStore } from '../../../dist/stores/disk/disk-store.js';
import { Records } from '../../../dist/stores/disk/records.js';
import { tempFolder } from '../../support/files.js';

export const newStateFolder = () => join(tempFolder(), 'state');
export const databaseIn = (folder) => join(folder, 'state.mdb');

/** A disk store that is ready for these limits. `time.now` is in epoch milliseconds. */
export async function openDisk(folder, limits, { time, maxKeys } = {}) {
  const told = [];
  const store = new DiskStore(folder, maxKeys, {
    opened: (found) => told.push(found),
    failed: (error) => told.push(error),
    recovered: () => told.push('recovered'),
  });
  onTestFinished(() => store.close());
  if (time) store.useClock(() => Math.round(time.now * 1000));
  const withdraw = store.declare(limits);
  await store.ready();
  return Object.assign(store, {
    told,
    withdraw,
    spend: (limit, key, cost = 1) => store.consume([{ limit, key, cost }]),
    left: (limit, key) => store.peek([{ limit, key, cost: 0 }]).remaining,
  });
}

/** Works on the records of a folder that no store has open. */
export async function withRecords(folder, work) {
  const records = new Records(databaseIn(folder));
  try {
    return await work(records);
  } finally {
    await records.close();
  }
}
