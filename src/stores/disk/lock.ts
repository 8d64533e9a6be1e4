import { appendFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { PRIVATE_FILE } from './privacy.ts';
import { openLmdb } from './records.ts';
import { inUse } from './state-error.ts';

const ROOM_TO_OPEN = 64 * 1024;

/**
 * Takes the folder for this process, and gives the function that frees it.
 *
 * Node has no file locks, so this borrows LMDB's, by reading an empty database. Each reader holds
 * a kernel lock on the byte of the lock file that its pid numbers. The kernel frees that however
 * the process ends, and refuses it to a process with the same pid in another container.
 */
export async function lockFolder(folder: string): Promise<() => Promise<void>> {
  const path = join(folder, 'owner');
  await prepare(path);
  const lmdb = openLmdb(path);
  try {
    const reading = lmdb.useReadTransaction();
    lmdb.readerCheck();
    const pids = lmdb.readerList().match(/^ *\d+/gm) ?? [];
    if (pids.every((pid) => Number(pid) === process.pid)) {
      return () => {
        reading.done();
        return lmdb.close();
      };
    }
    reading.done();
  } catch {
    // The holder has our pid.
  }
  await lmdb.close();
  throw inUse(folder);
}

/** Meets as errors the faults that would crash LMDB: no access, no room, and a damaged file. */
async function prepare(path: string): Promise<void> {
  await appendFile(`${path}-lock`, '', { mode: PRIVATE_FILE });
  const trial = `${path}-trial`;
  try {
    await writeFile(trial, Buffer.alloc(ROOM_TO_OPEN), { mode: PRIVATE_FILE });
  } finally {
    await rm(trial, { force: true });
  }
  // Only the lock file matters, and a holder keeps its own copy of this one open.
  await rm(path, { force: true });
}
