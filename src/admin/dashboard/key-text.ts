// Callers choose what is in a key, so it must not be able to hide, reorder or imitate anything.
import type { LimitStatus } from './api-types.ts';

/** What has no shape of its own, spaces that would go unseen, and what looks like an escape. */
const MISLEADING =
  /[\p{C}\p{Default_Ignorable_Code_Point}\u2800]|(?! )\p{Z}|^ | (?=\||$)|(?<= ) |\\(?=u\{)/gu;
const FINGERPRINT = /^=[\w-]{22}$/;
const ESCAPE = /\\u\{(10[\dA-F]{4}|[\dA-F]{1,5})\}/g;

export const escapeKey = (key: string): string =>
  key.replace(MISLEADING, (found) => `\\u{${found.codePointAt(0)?.toString(16).toUpperCase()}}`);

export const unescapeKey = (text: string): string =>
  text.replace(ESCAPE, (_, hex: string) => String.fromCodePoint(Number.parseInt(hex, 16)));

const decoded = (part: string): string => part.replace(/%(25|3A|7C)/g, decodeURIComponent);

export interface KeyPart {
  readonly text: string;
  /** Why there is no name. */
  readonly note?: string;
}

/** The parts of a stored key, as an operator knows them. */
export function readKey(key: string, limit?: Pick<LimitStatus, 'by' | 'fingerprints'>): KeyPart[] {
  return key.split('|').map((part, i) => {
    const kind = limit?.by[i] ?? 'name';
    if (part === 'global') return { text: 'All callers together' };
    if (part.startsWith('@')) return { text: part.slice(1), note: `no ${kind}, so by address` };
    if (!part.startsWith('=')) return { text: decoded(part) };
    const isHidden =
      limit?.fingerprints.includes(kind) || (kind === 'path' && FINGERPRINT.test(part));
    if (!isHidden) return { text: decoded(part.slice(1)) };
    return { text: `${part.slice(1, 9)}…`, note: `${kind} is kept only as a fingerprint` };
  });
}

/** What an operator would type for a stored key: a lone name bare, and anything else as it is. */
export const typedForm = (key: string): string =>
  /^=[^|=@]+$/.test(key) && !FINGERPRINT.test(key) ? decoded(key.slice(1)) : key;
