import { spawn } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs/promises';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import type { Examination } from './examine.ts';
import { emptyJournal } from './journal.ts';
import { DATABASE_FILE, FORMAT, FORMAT_KEY } from './key-values.ts';
import { lockFolder } from './lock.ts';
import { makePrivateFolder } from './privacy.ts';
import { Records, seal } from './records.ts';
import { clearScratch, scratchPathIn } from './scratch.ts';
import { damaged, StateError, tooNew, unwritable } from './state-error.ts';

const EXAMINE = fileURLToPath(new URL('./examine.js', import.meta.url));
const OUTSIDE_SIGNALS = ['SIGKILL', 'SIGTERM', 'SIGINT', 'SIGHUP'];

export interface Database {
  readonly records: Records;
  close(): Promise<void>;
}

/** Locks a state folder and opens its database, making either if need be. Throws a StateError. */
export async function openDatabase(folder: string): Promise<Database> {
  let unlock: (() => Promise<void>) | undefined;
  try {
    await makePrivateFolder(folder);
    unlock = await lockFolder(folder);
    await renewFile(folder);
    const records = new Records(join(folder, DATABASE_FILE));
    await startFreeList(records);
    return { records, close: () => records.close().finally(unlock) };
  } catch (error) {
    await unlock?.();
    throw error instanceof StateError ? error : unwritable(folder, error);
  }
}

/**
 * Puts a new file in place, in one step: an empty database, or a copy of a sound one. A copy gives
 * back unused space, and has a new list of free pages, whose damage no reading would reveal.
 */
async function renewFile(folder: string): Promise<void> {
  const names = await fs.readdir(folder);
  await clearScratch(folder);
  const scratch = scratchPathIn(folder);
  await makePrivateFolder(scratch);
  const [file, next] = [join(folder, DATABASE_FILE), join(scratch, 'next')];
  try {
    if (!names.includes(DATABASE_FILE)) await create(next);
    else if (!(await examineAndCopy(folder, join(scratch, 'last'), next))) {
      // There was no room for a copy, so the file serves as it is.
      await fs.rename(join(scratch, 'last-lock'), `${file}-lock`);
      return;
    }
    await fs.rename(`${next}-lock`, `${file}-lock`);
    await fs.rename(next, file);
    await flushFolder(folder);
  } finally {
    await clearScratch(folder);
  }
}

/**
 * LMDB crashes on a commit that frees hundreds of pages while its list of free pages is empty, as a
 * copy's is. Writing one record again starts the list.
 */
async function startFreeList(records: Records): Promise<void> {
  // A folder on a full disk can still be read, and the next write reports the fault.
  await records.put([[FORMAT_KEY, records.get(FORMAT_KEY)?.value]]).catch(() => {});
}

async function create(path: string): Promise<void> {
  const records = new Records(path);
  await records.commit([seal(FORMAT_KEY, FORMAT), emptyJournal()]).finally(() => records.close());
}

/** Throws unless the database is sound. Tells whether the copy was made. */
async function examineAndCopy(folder: string, alias: string, copy: string): Promise<boolean> {
  const file = join(folder, DATABASE_FILE);
  await fs.access(file, fs.constants.R_OK | fs.constants.W_OK);
  // Under another name it has a lock file of its own, which a child that outlives us may keep.
  await fs.link(file, alias).catch(() => fs.copyFile(file, alias));
  const child = spawn(process.execPath, [EXAMINE, alias, copy], {
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  const [output, [code, signal]] = await Promise.all([text(child.stdout), once(child, 'close')]);
  if (signal !== null && !OUTSIDE_SIGNALS.includes(signal))
    throw damaged(folder, `reading it ends in ${signal}`);
  if (output === '')
    throw new StateError(`${folder} could not be checked: the check ended with ${signal ?? code}`);
  const { damage, laterFormat }: Examination = JSON.parse(output);
  if (damage) throw damaged(folder, damage);
  if (laterFormat) throw tooNew(folder, laterFormat);
  return code === 0;
}

/** Makes a rename outlive a power cut, on the systems that can. */
async function flushFolder(folder: string): Promise<void> {
  const handle = await fs.open(folder).catch(() => undefined);
  await handle?.sync().catch(() => {});
  await handle?.close();
}
