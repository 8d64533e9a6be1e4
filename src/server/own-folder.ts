// Opens the database that a state folder has from before its node joined a fleet.

import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Config } from '../config/config.ts';
import { sleep } from '../core/sleep.ts';
import { limitsOf } from '../policy/rule.ts';
import { DiskStore } from '../stores/disk/disk-store.ts';
import { makePrivateFolder } from '../stores/disk/privacy.ts';
import type { Records } from '../stores/disk/records.ts';
import { FolderInUseError } from '../stores/disk/state-error.ts';

/** Workers that start together take turns at the folder. */
const [RETRY_MS, MAX_TRIES] = [100, 300];
const IN_USE = 'in use' as const;
const QUIET = { opened(): void {}, failed(): void {}, recovered(): void {} };

/** Undefined if the folder has none, or it cannot be read. No fault in its folder stops a node of a fleet. */
export async function withOwnFolder<Result>(
  folder: string,
  { rules, maxKeys }: Config,
  onFault: (error: Error) => undefined,
  use: (records: Records, store: DiskStore) => Promise<Result>,
): Promise<Result | undefined> {
  if (!existsSync(join(folder, 'state.mdb'))) return undefined;
  const store = new DiskStore(folder, maxKeys, QUIET);
  store.declare(limitsOf(rules));
  try {
    for (let tries = 1; ; tries++) {
      const records = await store.made().catch((error) => {
        if (!(error instanceof FolderInUseError)) return onFault(error);
        if (tries === MAX_TRIES) throw error;
        return IN_USE;
      });
      if (records !== IN_USE) return records && (await use(records, store));
      await sleep(RETRY_MS);
    }
  } finally {
    await store.close();
  }
}

/** Keeps the file as it was before a move, as a state folder of its own. Gives the path of that. */
export async function keepBeforeMove(folder: string, records: Records): Promise<string> {
  const kept = join(folder, `before-move-${Date.now()}`);
  await makePrivateFolder(kept);
  await records.copyTo(join(kept, 'state.mdb'));
  return kept;
}
