import type { Limit } from '../core/limit.ts';
import type { Charge } from '../core/store.ts';

/** A request that gives several values is charged to each, up to this many keys of one limit. */
export const MAX_KEYS_PER_LIMIT = 16;

/** The different ones, up to one more than a request may have, which shows that it has too many. */
export function distinct<Value>(values: Value[]): Value[] {
  return values.length === 1 ? values : [...new Set(values)].slice(0, MAX_KEYS_PER_LIMIT + 1);
}

/** A shadow limit never refuses, so it leaves out the keys that are too many. */
export function keysToCharge({ shadow }: Limit, keys: string[]): string[] {
  return shadow && keys.length > MAX_KEYS_PER_LIMIT ? keys.slice(0, MAX_KEYS_PER_LIMIT) : keys;
}

/** The charges of one limit must stand together. */
export function hasTooManyKeys(charges: readonly Charge[]): boolean {
  return (
    charges.length > MAX_KEYS_PER_LIMIT &&
    charges.some(({ limit }, i) => charges[i + MAX_KEYS_PER_LIMIT]?.limit === limit)
  );
}
