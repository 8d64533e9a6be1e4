import { randomUUID } from 'node:crypto';
import { mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';

/** Keys can be addresses, names or credentials, so only their owner may read what holds them. */
export const PRIVATE_FILE = 0o600;

export async function makePrivateFolder(folder: string): Promise<void> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
}

/** Replaces a file in one step, so that no reader sees a part of it. */
export async function replacePrivateFile(path: string, text: string, flush = false): Promise<void> {
  const draft = join(dirname(path), `draft-${randomUUID()}`);
  try {
    await writeFile(draft, text, { mode: PRIVATE_FILE, flush });
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
}
