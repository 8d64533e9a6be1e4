import { sha256Base64url } from '#sha256';
import { MAX_KEY_LENGTH } from '../core/key.ts';

/** State folders and notices hold keys in their short form, so this is part of their formats. */
export const LONGEST_KEPT_WHOLE = 64;
const MARK = '\0#';
const DIGEST_LENGTH = 22;
// Making a buffer for each key would cost more than hashing it.
const scratch = new Uint8Array(2 * MAX_KEY_LENGTH);

/** The form in which a node keeps a key: a long one becomes its digest. Its name in Redis stays whole. */
export function shortKey(key: string, longestWhole = LONGEST_KEPT_WHOLE): string {
  return key.length > longestWhole ? digestOf(key) : key;
}

export const isLong = (key: string): boolean => key.length > LONGEST_KEPT_WHOLE;

export const isDigest = (key: string): boolean => key.startsWith(MARK);

function digestOf(key: string): string {
  // UTF-8 would turn every lone surrogate into the same character.
  const digest = sha256Base64url(utf16Of(key));
  const codes = [MARK.charCodeAt(0), MARK.charCodeAt(1)];
  for (let i = 0; i < DIGEST_LENGTH; i++) codes.push(digest.charCodeAt(i));
  // Joined strings would keep their parts, and take more memory than one flat string.
  return String.fromCharCode(...codes);
}

/** Little-endian. The bytes last only until the next call. */
function utf16Of(key: string): Uint8Array {
  const size = 2 * key.length;
  const bytes = size <= scratch.length ? scratch.subarray(0, size) : new Uint8Array(size);
  for (let i = 0; i < key.length; i++) {
    const unit = key.charCodeAt(i);
    bytes[2 * i] = unit;
    bytes[2 * i + 1] = unit >> 8;
  }
  return bytes;
}
