import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Database } from './database.ts';
import type { Disk } from './map-file.ts';
import type { Records } from './records.ts';
import { FolderInUseError, withoutLmdb } from './state-error.ts';

/**
 * Where a node on Redis keeps its copy of the maps. A database has one owner, so each process
 * that shares a state folder takes the latest `copy-N` in it that is free.
 */
export class CopyFolder implements Disk {
  private opening: Promise<Database | undefined> | undefined = undefined;

  constructor(
    private readonly folder: string,
    private readonly onFault: (error: Error) => void,
  ) {}

  async existing(): Promise<Records | undefined> {
    this.opening ??= this.openLatestFree(false);
    return (await this.opening.catch(() => undefined))?.records;
  }

  async made(): Promise<Records> {
    const earlier = this.opening?.catch(() => undefined);
    this.opening = Promise.resolve(earlier).then(
      (database) => database ?? this.openLatestFree(true),
    );
    return ((await this.opening) as Database).records;
  }

  async close(): Promise<void> {
    await (await this.opening?.catch(() => undefined))?.close();
  }

  private async openLatestFree(mayMake: boolean): Promise<Database | undefined> {
    const pathOf = (number: number): string => join(this.folder, `copy-${number}`);
    const known: string[] = [];
    while (existsSync(pathOf(known.length + 1))) known.push(pathOf(known.length + 1));
    // An overlapping restart leaves an older copy behind, which lacks later revocations.
    known.sort((a, b) => savedAt(b) - savedAt(a));
    for (let number = 1; ; number++) {
      const path = known[number - 1] ?? pathOf(number);
      const exists = existsSync(path);
      if (!exists && !mayMake) return undefined;
      try {
        // Only a process with something to keep pays for loading LMDB.
        const { openDatabase } = await import('./database.ts').catch(withoutLmdb(path));
        return await openDatabase(path);
      } catch (error) {
        if (error instanceof FolderInUseError) continue;
        // A damaged copy is left as it is, and the next one serves.
        if (!exists) throw error;
        this.onFault(error as Error);
      }
    }
  }
}

const savedAt = (copy: string): number =>
  statSync(join(copy, 'state.mdb'), { throwIfNoEntry: false })?.mtimeMs ?? 0;
