// Each process of a fleet has its own copy of the customers, and one that was not in use falls behind.
// A file in the state folder has the number of the latest change that any of them holds.

import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { replacePrivateFile } from './privacy.ts';

const PREFIX = 'database-';

export const noteLatestCopy = (folder: string, id: string, sequence: number): Promise<void> =>
  replacePrivateFile(join(folder, PREFIX + id), `${sequence}`);

export const latestCopy = (folder: string, id: string): Promise<number> =>
  readFile(join(folder, PREFIX + id), 'utf8').then(Number, () => 0);

/** The path of such a file, if the folder has served with any database. */
export async function signOfDatabase(folder: string): Promise<string | undefined> {
  const name = (await readdir(folder).catch(() => [])).find((each) => each.startsWith(PREFIX));
  return name && join(folder, name);
}
