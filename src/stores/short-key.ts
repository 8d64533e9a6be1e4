import { hash } from 'node:crypto';

const LONGEST_KEPT_WHOLE = 64;
const MARK = '\0#';

/** The form in which a node keeps a key: a long one becomes its digest. Its name in Redis stays whole. */
export function shortKey(key: string): string {
  return isLong(key) ? digestOf(key) : key;
}

export const isLong = (key: string): boolean => key.length > LONGEST_KEPT_WHOLE;

export const isDigest = (key: string): boolean => key.startsWith(MARK);

function digestOf(key: string): string {
  // UTF-8 would turn every lone surrogate into the same character.
  const digest = hash('sha256', Buffer.from(key, 'utf16le'), 'base64url');
  // Joined strings would keep their parts, and take more memory than one flat string.
  return Buffer.from(MARK + digest.slice(0, 22), 'latin1').toString('latin1');
}
