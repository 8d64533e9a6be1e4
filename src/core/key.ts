/** The longest key, in UTF-16 code units. */
export const MAX_KEY_LENGTH = 1024;

const SEPARATOR = /[%:|]/;

/** Makes text safe to join with `:` or `|`, so that different parts never give the same key. */
export function escapeKeyPart(part: string): string {
  return SEPARATOR.test(part) ? part.replace(/[%:|]/g, encodeURIComponent) : part;
}
