import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Database } from './database.ts';
import type { Records } from './records.ts';
import type { Disk } from './register-file.ts';
import { FolderInUseError } from './state-error.ts';

/**
 * Where a node on Redis keeps its copy of the registers. A database has one owner, so each process
 * that shares a state folder takes the first `copy-N` in it that is free.
 */
export class CopyFolder implements Disk {
  private opening: Promise<Database | undefined> | undefined = undefined;

  constructor(
    private readonly folder: string,
    private readonly onFault: (error: Error) => void,
  ) {}

  async existing(): Promise<Records | undefined> {
    this.opening ??= this.openFirstFree(false);
    return (await this.opening.catch(() => undefined))?.records;
  }

  async made(): Promise<Records> {
    const earlier = this.opening?.catch(() => undefined);
    this.opening = Promise.resolve(earlier).then(
      (database) => database ?? this.openFirstFree(true),
    );
    return ((await this.opening) as Database).records;
  }

  async close(): Promise<void> {
    await (await this.opening?.catch(() => undefined))?.close();
  }

  private async openFirstFree(mayMake: boolean): Promise<Database | undefined> {
    for (let number = 1; ; number++) {
      const path = join(this.folder, `copy-${number}`);
      const exists = existsSync(path);
      if (!exists && !mayMake) return undefined;
      try {
        // Only a process with something to keep pays for loading LMDB.
        return await (await import('./database.ts')).openDatabase(path);
      } catch (error) {
        if (error instanceof FolderInUseError) continue;
        // A damaged copy is left as it is, and the next one serves.
        if (!exists) throw error;
        this.onFault(error as Error);
      }
    }
  }
}
