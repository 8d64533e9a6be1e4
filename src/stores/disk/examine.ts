// Usage: node examine.js DATABASE COPY
// Prints a verdict on a database, and makes a compact copy of a sound one. This is a process of
// its own because LMDB trusts its file, and crashes on a damaged one.
import { rmSync, writeSync } from 'node:fs';
import { checkJournal } from './journal.ts';
import { FORMAT, FORMAT_KEY } from './key-values.ts';
import { ensureRoomToOpen, isIntact, Records, type SealedRecord } from './records.ts';

/** With neither field, the database is sound. */
export interface Examination {
  readonly damage?: string;
  readonly laterFormat?: number;
}

const COPY_BATCH_BYTES = 16 * 2 ** 20;

function examine(records: Records): Examination {
  const format = records.get<number>(FORMAT_KEY)?.value;
  if (format === undefined) return { damage: 'it names no format' };
  if (format > FORMAT) return { laterFormat: format };
  let unseen = records.count;
  for (const record of records.all()) {
    if (!isIntact(record)) return { damage: 'a checksum is wrong' };
    if (--unseen < 0) break;
  }
  if (unseen !== 0) return { damage: 'its count of records is wrong' };
  checkJournal(records);
  return {};
}

async function copy(from: Records, path: string): Promise<void> {
  try {
    await from.copyTo(path);
  } catch {
    // LMDB's own copy is twenty times quicker, but refuses a file whose list of free pages is wrong.
    rmSync(path, { force: true });
    await copyEachRecord(from, new Records(path));
  }
  await ensureRoomToOpen(path);
  // This makes its lock file.
  await new Records(path).close();
}

async function copyEachRecord(from: Records, to: Records): Promise<void> {
  let batch: SealedRecord[] = [];
  let bytes = 0;
  for (const [key, value] of from.all()) {
    batch.push([key, Buffer.from(value)]);
    bytes += value.length;
    if (bytes < COPY_BATCH_BYTES) continue;
    await to.commit(batch);
    [batch, bytes] = [[], 0];
  }
  await to.commit(batch);
  await to.close();
}

const [path, copyPath] = process.argv.slice(2) as [string, string];
let records: Records | undefined;
let verdict: Examination;
try {
  records = new Records(path, true);
  verdict = examine(records);
} catch (error) {
  verdict = { damage: (error as Error).message };
}
writeSync(1, JSON.stringify(verdict));
if (records && !verdict.damage && !verdict.laterFormat) await copy(records, copyPath);
