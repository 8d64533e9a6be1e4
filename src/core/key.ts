// The format of a key, which no other file spells out. A key has a part for each entry of a limit's
// `by`, as in `203.0.113.9|=ann`. Keys are stored, so this format must not change.
//
//   =ann            a value that the caller sent, or its verified name
//   @203.0.113.9    the address, in place of a value that is missing
//   203.0.113.9     an address or an endpoint that `by` names, which has no mark
//   global          the one key of a limit that all callers share

import { fromUtf8, utf8Of } from './text.ts';

/** The longest key, in UTF-16 code units. */
export const MAX_KEY_LENGTH = 1024;

/** A request that gives several values is charged to each, up to this many keys of one limit. */
export const MAX_KEYS_PER_LIMIT = 16;

export const GLOBAL_KEY = 'global';

/** Makes text safe to join with `:` or `|`, so that different parts never give the same key. */
export function escapeKeyPart(part: string): string {
  if (!/[%:|]/.test(part)) return part;
  return part.length > 4 * MAX_KEY_LENGTH ? escapeLongPart(part) : escapeName(part);
}

/** The same, for text that is short. */
export const escapeName = (name: string): string => name.replace(/[%:|]/g, encodeURIComponent);

const HEX = /* @__PURE__ */ utf8Of('0123456789ABCDEF');
const [PERCENT, COLON, BAR] = [0x25, 0x3a, 0x7c];

/** Envoy's service hashes values of megabytes, and `replace` takes ten times as long as this. */
function escapeLongPart(part: string): string {
  const bytes = utf8Of(part);
  const escaped = new Uint8Array(3 * bytes.length);
  let length = 0;
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at] as number;
    if (byte === PERCENT || byte === COLON || byte === BAR) {
      escaped[length++] = PERCENT;
      escaped[length++] = HEX[byte >> 4] as number;
      escaped[length++] = HEX[byte & 15] as number;
    } else {
      escaped[length++] = byte;
    }
  }
  return fromUtf8(escaped.subarray(0, length));
}

export const unescapeKeyPart = (part: string): string =>
  part.replace(/%(25|3A|7C)/g, decodeURIComponent);

export const joinKey = (parts: readonly string[]): string => parts.join('|');

export const splitKey = (key: string): string[] => key.split('|');

/** Each of the keys in `starts`, with each of the parts in `ends` after it. */
export const combineKeys = (starts: readonly string[], ends: readonly string[]): string[] =>
  starts.flatMap((start) => ends.map((end) => `${start}|${end}`));

/** For a value that has been escaped or fingerprinted. */
export const valuePart = (stored: string): string => `=${stored}`;

/** For a value that is stored in clear, such as a tenant's name. */
export const namePart = (name: string): string => valuePart(escapeKeyPart(name));

/** For the address that stands in for a missing value. */
export const fallbackPart = (address: string): string => `@${address}`;

export const isValuePart = (part: string): boolean => part.startsWith('=');

export const isFallbackPart = (part: string): boolean => part.startsWith('@');

/** Whether it has the shape of a fingerprint, which a value in clear may have too. */
export const isFingerprintPart = (part: string): boolean => /^=[\w-]{22}$/.test(part);

export const withoutMark = (part: string): string =>
  isValuePart(part) || isFallbackPart(part) ? part.slice(1) : part;

/** The value of a key that has no other part. */
export const loneValueOf = (key: string): string | undefined =>
  isValuePart(key) && !key.includes('|') ? unescapeKeyPart(withoutMark(key)) : undefined;
