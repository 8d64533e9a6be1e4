import { type Clock, type ClockJump, HOUR } from '../../core/clock.ts';
import type { Limit } from '../../core/limit.ts';
import { outlasts } from '../memory/clock-jumps.ts';
import { type Database, openDatabase } from './database.ts';
import { Journal } from './journal.ts';
import { type RestoredTable, restore } from './restore.ts';
import { damaged, StateError, unwritable } from './state-error.ts';

// After a longer stop the clock may be wrong, as after a boot, so what seems expired is kept for now.
const LONGEST_PLAUSIBLE_STOP = HOUR;

export interface Loaded {
  readonly database: Database;
  readonly journal: Journal;
  readonly tables: RestoredTable[];
  /** From the last save to now. It has no length if the time between them is plausible. */
  readonly jump: ClockJump;
  /** A jump during an earlier run, which may still be undone. */
  readonly earlierJump: ClockJump | undefined;
}

/** Opens a state folder, reads its usage, and proves that it can be written. Throws a StateError. */
export async function load(folder: string, known: Limit[], clock: Clock): Promise<Loaded> {
  const database = await openDatabase(folder);
  try {
    const journal = new Journal(database.records);
    const now = clock();
    const savedAt = journal.head.at || now;
    const isPlausible = now >= savedAt && now - savedAt <= LONGEST_PLAUSIBLE_STOP;
    const jump = { from: isPlausible ? now : savedAt, to: now };
    const stored = journal.head.jump;
    const earlierJump = stored && outlasts(stored, jump) ? stored : undefined;
    const earliest = Math.min(earlierJump?.from ?? now, jump.from, now);
    const tables = await restore(journal.read(), known, earliest, earlierJump).catch(
      (error: Error) => {
        throw damaged(folder, error.message);
      },
    );
    // The times stay as they were until the usage that goes with the new ones is saved.
    await journal.commit(savedAt, stored);
    return { database, journal, tables, jump, earlierJump };
  } catch (error) {
    await database.close();
    throw error instanceof StateError ? error : unwritable(folder, error);
  }
}
