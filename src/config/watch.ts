import { stat } from 'node:fs/promises';

const POLL_MS = 200;
// Half a file can be valid YAML, so a change counts only after this many quiet polls.
const QUIET_POLLS = 4;

/**
 * What identifies the present contents of a file. Polling this sees an edit, a rename and a
 * symlink swap alike, on every kind of mount, which file system events do not.
 */
export async function stampOf(file: string): Promise<string> {
  try {
    const { ino, size, mtimeMs, ctimeMs } = await stat(file);
    return `${ino} ${size} ${mtimeMs} ${ctimeMs}`;
  } catch {
    return 'unreadable';
  }
}

/**
 * Calls `onChange` once the stamp differs from `since` and has stopped changing, and `onFirstPause`
 * when it first stays the same for one poll. Gives a stop function.
 */
export function watchStamp(
  readStamp: () => Promise<string>,
  since: string,
  onChange: () => void,
  onFirstPause?: () => void,
): () => void {
  let [reported, latest, quietPolls] = [since, since, 0];
  const timer = setInterval(async () => {
    const stamp = await readStamp();
    quietPolls = stamp === latest ? quietPolls + 1 : 0;
    latest = stamp;
    if (stamp === reported) return;
    if (quietPolls === 1) onFirstPause?.();
    if (quietPolls < QUIET_POLLS) return;
    reported = stamp;
    onChange();
  }, POLL_MS).unref();
  return () => clearInterval(timer);
}
