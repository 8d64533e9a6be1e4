import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const root = mkdtempSync(join(tmpdir(), 'weirgate-bench-'));
process.on('exit', () => rmSync(root, { recursive: true, force: true }));

/** A new folder, which is removed when the run ends. */
export const scratchFolder = () => mkdtempSync(join(root, 'server-'));

export function scratchFile(text) {
  const file = join(scratchFolder(), 'policy.yaml');
  writeFileSync(file, text);
  return file;
}
