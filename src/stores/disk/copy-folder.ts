import { existsSync, statSync } from 'node:fs';
import { utimes } from 'node:fs/promises';
import { join } from 'node:path';
import type { Database } from './database.ts';
import { DATABASE_FILE } from './key-values.ts';
import type { Disk } from './map-file.ts';
import type { Records } from './records.ts';
import { FolderInUseError, withoutLmdb } from './state-error.ts';

/**
 * Where a node on Redis keeps its copy of the maps. A database has one owner, so each process
 * that shares a state folder takes the latest `copy-N` in it that is free.
 */
export class CopyFolder implements Disk {
  private opening: Promise<Database | undefined> | undefined = undefined;
  /** When each other copy had been saved, as of the last visit to it. */
  private readonly visited = new Map<string, number>();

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

  async visitAbandoned(visit: (records: Records) => Promise<void>): Promise<void> {
    // This process takes its own first, or it would find every copy taken by its own visits.
    if ((await this.existing()) === undefined) return;
    for (const path of this.paths()) {
      const saved = savedAt(path);
      if (this.visited.get(path) === saved) continue;
      const database = await open(path).catch(() => undefined);
      if (database === undefined) continue;
      try {
        await visit(database.records);
      } finally {
        await database.close();
        // The next process picks the latest copy by this time.
        await utimes(join(path, DATABASE_FILE), new Date(saved), new Date(saved));
      }
      this.visited.set(path, savedAt(path));
    }
  }

  async close(): Promise<void> {
    await (await this.opening?.catch(() => undefined))?.close();
  }

  private async openLatestFree(mayMake: boolean): Promise<Database | undefined> {
    const known = this.paths();
    // An overlapping restart leaves an older copy behind, which lacks later revocations.
    known.sort((a, b) => savedAt(b) - savedAt(a));
    for (let number = 1; ; number++) {
      const path = known[number - 1] ?? this.pathOf(number);
      const exists = existsSync(path);
      if (!exists && !mayMake) return undefined;
      try {
        return await open(path);
      } catch (error) {
        if (error instanceof FolderInUseError) continue;
        // A damaged copy is left as it is, and the next one serves.
        if (!exists) throw error;
        this.onFault(error as Error);
      }
    }
  }

  private paths(): string[] {
    const paths: string[] = [];
    while (existsSync(this.pathOf(paths.length + 1))) paths.push(this.pathOf(paths.length + 1));
    return paths;
  }

  private pathOf(number: number): string {
    return join(this.folder, `copy-${number}`);
  }
}

/** Only a process with something to keep pays for loading LMDB. */
async function open(path: string): Promise<Database> {
  const { openDatabase } = await import('./database.ts').catch(withoutLmdb(path));
  return openDatabase(path);
}

const savedAt = (copy: string): number =>
  statSync(join(copy, DATABASE_FILE), { throwIfNoEntry: false })?.mtimeMs ?? 0;
