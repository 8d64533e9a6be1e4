import { isFallbackPart, splitKey, unescapeKeyPart, withoutMark } from '../../core/key.ts';
import type { KeyPart } from '../../policy/keys.ts';

const UNMARKED = ['ip', 'global', 'endpoint'];

/** A limit's key as the log had it, without the marks and escapes that keep keys apart. */
export function nameOfKey(key: string, by: readonly KeyPart[]): string {
  const parts = splitKey(key).map((part, i) => {
    if (UNMARKED.includes(by[i]?.kind ?? 'ip')) return unescapeKeyPart(part);
    return unescapeKeyPart(withoutMark(part)) + (isFallbackPart(part) ? ' (by address)' : '');
  });
  return parts.join(', ');
}
