import type { Clock } from '../../core/clock.ts';
import type { Limit } from '../../core/limit.ts';
import { type Database, openDatabase } from './database.ts';
import { Journal } from './journal.ts';
import { type RestoredTable, restore } from './restore.ts';
import { damaged, StateError, unwritable } from './state-error.ts';

export interface Loaded {
  readonly database: Database;
  readonly journal: Journal;
  readonly tables: RestoredTable[];
  /** How many microseconds the clock is behind the last save. */
  readonly behind: number;
}

/** Opens a state folder, reads its usage, and proves that it can be written. Throws a StateError. */
export async function load(folder: string, known: Limit[], clock: Clock): Promise<Loaded> {
  const database = await openDatabase(folder);
  try {
    const journal = new Journal(database.records);
    const now = clock();
    const latest = Math.max(now, journal.head.at);
    const tables = await restore(journal.read(), known, latest).catch((error: Error) => {
      throw damaged(folder, error.message);
    });
    await journal.commit(latest);
    return { database, journal, tables, behind: latest - now };
  } catch (error) {
    await database.close();
    throw error instanceof StateError ? error : unwritable(folder, error);
  }
}
