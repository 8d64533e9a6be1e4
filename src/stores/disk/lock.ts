import { appendFile, realpath, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { RootDatabase } from 'lmdb';
import { PRIVATE_FILE } from './privacy.ts';
import { ensureRoomToOpen, openLmdb } from './records.ts';
import { scratchPathIn } from './scratch.ts';
import { inUse } from './state-error.ts';

type Unlock = () => Promise<void>;

/** The real paths of this process's folders. The kernel's locks keep out only other processes. */
const held = new Set<string>();

/** Takes the folder, and gives the function that frees it. */
export async function lockFolder(folder: string): Promise<Unlock> {
  const path = await realpath(folder);
  if (held.has(path)) throw inUse(folder);
  held.add(path);
  try {
    const unlock = await lockOutOtherProcesses(folder);
    return () => unlock().finally(() => held.delete(path));
  } catch (error) {
    held.delete(path);
    throw error;
  }
}

/**
 * Node has no file locks, so this borrows LMDB's, by reading an empty database. Each reader holds
 * a kernel lock on the byte of the lock file that its pid numbers. The kernel frees that however
 * the process ends, and refuses it to a process with the same pid in another container.
 */
async function lockOutOtherProcesses(folder: string): Promise<Unlock> {
  const path = join(folder, 'owner');
  await prepare(path);
  const lmdb = openLmdb(path);
  try {
    if (await holderHasOurPid(lmdb, scratchPathIn(folder))) throw inUse(folder);
    const reading = lmdb.useReadTransaction();
    lmdb.readerCheck();
    const pids = lmdb.readerList().match(/^ *\d+/gm) ?? [];
    if (pids.some((pid) => Number(pid) !== process.pid)) {
      reading.done();
      throw inUse(folder);
    }
    return () => {
      reading.done();
      return lmdb.close();
    };
  } catch (error) {
    await lmdb.close();
    throw error;
  }
}

/** This tries a backup, which fails at once if the pid is taken. Any other read blocks the event loop for 10 s first. */
async function holderHasOurPid(lmdb: RootDatabase<Buffer, string>, copy: string): Promise<boolean> {
  try {
    await lmdb.backup(copy, false);
    return false;
  } catch (error) {
    if (/temporarily unavailable/i.test((error as Error).message)) return true;
    throw error;
  } finally {
    await rm(copy, { force: true });
  }
}

/** Throws for the faults that would crash LMDB: no access, no room, and a damaged file. */
async function prepare(path: string): Promise<void> {
  await appendFile(`${path}-lock`, '', { mode: PRIVATE_FILE });
  await ensureRoomToOpen(path);
  // Only the lock file matters, and a holder keeps its own copy of this one open.
  await rm(path, { force: true });
}
