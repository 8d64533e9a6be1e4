import { randomUUID } from 'node:crypto';
import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';

const PREFIX = 'state.mdb-opening-';

/** A new name for what is needed only while the folder is opened. */
export const scratchPathIn = (folder: string): string => join(folder, PREFIX + randomUUID());

/** Removes all scratch files, including those of killed processes. Only the folder's holder may call it. */
export async function clearScratch(folder: string): Promise<void> {
  const names = (await readdir(folder)).filter((name) => name.startsWith(PREFIX));
  // The child of a killed process may still be writing there. The next start then tries again.
  await Promise.allSettled(names.map((name) => rm(join(folder, name), { recursive: true })));
}
