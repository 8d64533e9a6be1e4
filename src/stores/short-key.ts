import { sha256OfUtf16 } from '../core/sha256.ts';

const LONGEST_KEPT_WHOLE = 64;
const MARK = '\0#';
const DIGEST_LENGTH = 22;
const BASE64URL = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_';

/** The form in which a node keeps a key: a long one becomes its digest. Its name in Redis stays whole. */
export function shortKey(key: string): string {
  return isLong(key) ? digestOf(key) : key;
}

export const isLong = (key: string): boolean => key.length > LONGEST_KEPT_WHOLE;

export const isDigest = (key: string): boolean => key.startsWith(MARK);

function digestOf(key: string): string {
  // UTF-8 would turn every lone surrogate into the same character.
  const words = sha256OfUtf16(key);
  const codes = [MARK.charCodeAt(0), MARK.charCodeAt(1)];
  for (let bit = 0; bit < 6 * DIGEST_LENGTH; bit += 6) {
    const word = bit >> 5;
    const offset = bit & 31;
    const next = offset === 0 ? 0 : (words[word + 1] as number) >>> (32 - offset);
    codes.push(BASE64URL.charCodeAt((((words[word] as number) << offset) | next) >>> 26));
  }
  // Joined strings would keep their parts, and take more memory than one flat string.
  return String.fromCharCode(...codes);
}
