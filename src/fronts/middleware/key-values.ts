/** The texts of what a key function gave. A missing value is empty. */
export function valuesIn(given: unknown): string[] {
  if (!Array.isArray(given)) return [textOf(given)];
  const values: unknown[] = given.flat(Number.POSITIVE_INFINITY);
  // An empty list must not skip the limit.
  return values.length === 0 ? [''] : values.map(textOf);
}

/** Whether it is an object that has a text of its own, as an ObjectId has. */
export function hasOwnText(value: unknown): boolean {
  if (typeof value !== 'object' || typeof value?.toString !== 'function') return false;
  return String(value) !== Object.prototype.toString.call(value);
}

export function textOf(value: unknown): string {
  if (typeof value === 'string') return value;
  if (value === undefined || value === null) return '';
  if (typeof value === 'number' || typeof value === 'bigint' || hasOwnText(value))
    return String(value);
  const { toHexString } = value as { toHexString?: unknown };
  if (typeof toHexString === 'function') return String(toHexString.call(value));
  const kind = Object.prototype.toString.call(value);
  throw new TypeError(`a key must be a string, a number, a bigint or an ObjectId, but is ${kind}`);
}
