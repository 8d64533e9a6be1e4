import { mkdir } from 'node:fs/promises';

/** Keys can be addresses, names or credentials, so only their owner may read what holds them. */
export const PRIVATE_FILE = 0o600;

export async function makePrivateFolder(folder: string): Promise<void> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
}
