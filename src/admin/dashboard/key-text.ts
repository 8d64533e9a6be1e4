// Callers choose what is in a key, so it must not be able to hide, reorder or imitate anything.

import {
  GLOBAL_KEY,
  isFallbackPart,
  isFingerprintPart,
  isValuePart,
  loneValueOf,
  splitKey,
  unescapeKeyPart,
  withoutMark,
} from '../../core/key.ts';
import type { LimitStatus } from './api-types.ts';
import type { CustomerName } from './record-types.ts';

/** What has no shape of its own, spaces that would go unseen, and what looks like an escape. */
const MISLEADING =
  /[\p{C}\p{Default_Ignorable_Code_Point}\u2800]|(?! )\p{Z}|^ | (?=\||$)|(?<= ) |\\(?=u\{)/gu;
const ESCAPE = /\\u\{(10[\dA-F]{4}|[\dA-F]{1,5})\}/g;

export const escapeKey = (key: string): string =>
  key.replace(MISLEADING, (found) => `\\u{${found.codePointAt(0)?.toString(16).toUpperCase()}}`);

export const unescapeKey = (text: string): string =>
  text.replace(ESCAPE, (_, hex: string) => String.fromCodePoint(Number.parseInt(hex, 16)));

export interface KeyPart {
  readonly text: string;
  /** Why there is no name. */
  readonly note?: string;
  /** Set where the text is a customer's name. */
  readonly customer?: CustomerName;
}

/** The parts of a stored key, as an operator knows them. */
export function readKey(key: string, limit?: Pick<LimitStatus, 'by' | 'fingerprints'>): KeyPart[] {
  return splitKey(key).map((part, i) => {
    const kind = limit?.by[i] ?? 'name';
    if (part === GLOBAL_KEY) return { text: 'All callers together' };
    if (isFallbackPart(part)) return { text: withoutMark(part), note: `no ${kind}, so by address` };
    if (!isValuePart(part)) return { text: unescapeKeyPart(part) };
    const isHidden =
      limit?.fingerprints.includes(kind) || (kind === 'path' && isFingerprintPart(part));
    const name = unescapeKeyPart(withoutMark(part));
    if (kind === 'tenant' || kind === 'consumer') return { text: name, customer: { kind, name } };
    if (!isHidden) return { text: name };
    return {
      text: `${withoutMark(part).slice(0, 8)}…`,
      note: `${kind} is kept only as a fingerprint`,
    };
  });
}

/** What an operator would type for a stored key: a lone name bare, and anything else as it is. */
export function typedForm(key: string): string {
  const name = isFingerprintPart(key) ? undefined : loneValueOf(key);
  // A name that starts with a mark would be taken for a stored key.
  return name && withoutMark(name) === name ? name : key;
}
