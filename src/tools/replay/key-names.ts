import type { KeyPart } from '../../policy/keys.ts';

const UNMARKED = ['ip', 'global', 'endpoint'];

export const unescapeKeyPart = (part: string): string =>
  part.replace(/%(25|3A|7C)/g, decodeURIComponent);

/** A limit's key as the log had it, without the marks and escapes that keep keys apart. */
export function nameOfKey(key: string, by: readonly KeyPart[]): string {
  const parts = key.split('|').map((part, i) => {
    if (UNMARKED.includes(by[i]?.kind ?? 'ip') || !/^[=@]/.test(part)) return unescapeKeyPart(part);
    return unescapeKeyPart(part.slice(1)) + (part.startsWith('@') ? ' (by address)' : '');
  });
  return parts.join(', ');
}
