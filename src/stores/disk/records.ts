import { open as openFile, rm, writeFile } from 'node:fs/promises';
import { constants } from 'node:os';
import { crc32 } from 'node:zlib';
import { open, type RootDatabase } from 'lmdb';
import type { KeyValues } from './key-values.ts';
import { PRIVATE_FILE } from './privacy.ts';

const CHECKSUM_BYTES = 4;
const ROOM_TO_OPEN = 64 * 1024;

/** A key, and its value as `seal` gives it. */
export type SealedRecord = readonly [key: string, bytes: Buffer];

// LMDB has no checksums of its own. This one covers the key too.
const checksumOf = (key: string, bytes: Buffer): number =>
  crc32(bytes.subarray(CHECKSUM_BYTES), crc32(key));

/** A value is stored as a CRC-32, and then its JSON. */
export function seal(key: string, value: unknown): SealedRecord {
  const bytes = Buffer.from(' '.repeat(CHECKSUM_BYTES) + JSON.stringify(value));
  bytes.writeUInt32BE(checksumOf(key, bytes));
  return [key, bytes];
}

export function isIntact([key, bytes]: SealedRecord): boolean {
  if (bytes.length < CHECKSUM_BYTES) return false;
  return bytes.readUInt32BE() === checksumOf(key, bytes);
}

/** Throws on a disk that is nearly full, where LMDB would crash as it maps a new lock file. */
export async function ensureRoomToOpen(path: string): Promise<void> {
  const trial = `${path}-trial`;
  try {
    await writeFile(trial, Buffer.alloc(ROOM_TO_OPEN), { mode: PRIVATE_FILE });
  } finally {
    await rm(trial, { force: true });
  }
}

export function openLmdb(path: string, readOnly = false): RootDatabase<Buffer, string> {
  const options = {
    path,
    readOnly,
    noSubdir: true,
    // A value that is read is a view of LMDB's one buffer. Copying each would slow a large start by a fifth.
    encoder: {
      encode: (bytes: Buffer) => bytes,
      decode: (bytes: Buffer, size: number) => bytes.subarray(0, size),
    },
    permissionsMode: PRIVATE_FILE,
    // So that a commit is flushed when it resolves.
    overlappingSync: false,
    // With it, a failed commit rejects a promise that nobody can handle.
    eventTurnBatching: false,
  };
  return open<Buffer, string>(options);
}

/** One LMDB file of checksummed JSON values. On a damaged file, LMDB can crash the process. */
export class Records implements KeyValues {
  private readonly lmdb: RootDatabase<Buffer, string>;

  constructor(path: string, readOnly = false) {
    this.lmdb = openLmdb(path, readOnly);
  }

  /** How many there should be. */
  get count(): number {
    return (this.lmdb.getStats() as { entryCount: number }).entryCount;
  }

  /** The bytes of each are good only until the next is read. */
  all(): Iterable<SealedRecord> {
    return this.lmdb.getRange().map(({ key, value }) => [key, value] as const);
  }

  range<Value>(start: string, end: string, limit: number): { key: string; value: Value }[] {
    return Array.from(this.lmdb.getRange({ start, end, limit }), ({ key, value }) => ({
      key,
      value: JSON.parse(value.toString('utf8', CHECKSUM_BYTES)),
    }));
  }

  has(key: string): boolean {
    return this.lmdb.doesExist(key);
  }

  get<Value>(key: string): { value: Value; bytes: number } | undefined {
    const bytes = this.lmdb.getBinary(key);
    if (bytes === undefined) return undefined;
    if (!isIntact([key, bytes])) throw new Error('a checksum is wrong');
    return { value: JSON.parse(bytes.toString('utf8', CHECKSUM_BYTES)), bytes: bytes.length };
  }

  put(
    values: readonly [key: string, value: unknown][],
    removals?: readonly string[],
  ): Promise<void> {
    return this.commit(
      values.map(([key, value]) => seal(key, value)),
      removals,
    );
  }

  /** Makes all the changes or none, on another thread, and resolves when they are on disk. */
  async commit(puts: readonly SealedRecord[], removals: readonly string[] = []): Promise<void> {
    try {
      await this.lmdb.batch(() => {
        for (const [key, bytes] of puts) this.lmdb.put(key, bytes);
        // Last, since a key may be in both lists.
        for (const key of removals) this.lmdb.remove(key);
      });
    } catch (error) {
      // The cause comes as the rejection of a second promise.
      const { commitError } = error as { commitError?: Promise<never> };
      const cause = (await commitError?.catch((reason: unknown) => reason)) ?? error;
      // LMDB gives this code to a write that was cut short.
      const { code } = cause as { code?: number };
      throw code === constants.errno.EIO ? new Error('the disk is full or failing') : cause;
    }
  }

  /** Writes a copy without the unused pages, on another thread, and resolves when it is on disk. */
  async copyTo(path: string): Promise<void> {
    await this.lmdb.backup(path, true);
    const file = await openFile(path, 'r+');
    await Promise.all([file.chmod(PRIVATE_FILE), file.sync()]).finally(() => file.close());
  }

  close(): Promise<void> {
    return this.lmdb.close();
  }
}
