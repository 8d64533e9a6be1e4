import { MAX_KEY_LENGTH } from '../core/key.ts';
import { hasSlots, type Limit } from '../core/limit.ts';
import type { Charge } from '../core/store.ts';

/** Checks a caller's keys and amounts, and turns them into charges. */
export interface ChargeReader {
  /** A request: every limit needs a key, and costs 1 unless told otherwise. */
  request(keys: unknown, cost: unknown): Charge[];
  /** A correction: signed amounts, for those limits that are given a key. */
  correction(keys: unknown, amount: unknown): Charge[];
}

export function oneLimitReader(limit: Limit): ChargeReader {
  const limits = [limit];
  return {
    request(key, cost) {
      return [{ limit, key: checkKey(key, limit), cost: costFor(limit, cost, limits) }];
    },
    correction(key, amount) {
      return [{ limit, key: checkKey(key, limit), cost: amountFor(limit, amount, limits) }];
    },
  };
}

export function manyLimitsReader(limits: readonly Limit[]): ChargeReader {
  return {
    request(keys, cost) {
      const byName = checkKeys(keys, limits);
      return limits.map((limit) => ({
        limit,
        key: checkKey(byName[limit.name], limit),
        cost: costFor(limit, cost, limits),
      }));
    },
    correction(keys, amount) {
      const byName = checkNames(checkKeys(keys, limits), limits);
      const keyed = limits.filter(({ name }) => name in byName);
      return keyed.map((limit) => ({
        limit,
        key: checkKey(byName[limit.name], limit),
        cost: amountFor(limit, amount, keyed),
      }));
    },
  };
}

export function isKey(key: unknown): key is string {
  return typeof key === 'string' && key.length <= MAX_KEY_LENGTH;
}

export function isCost(cost: unknown): cost is number {
  return Number.isSafeInteger(cost) && (cost as number) >= 0;
}

type ByName = Record<string, unknown>;

function checkKeys(keys: unknown, limits: readonly Limit[]): ByName {
  if (isMap(keys)) return keys;
  throw new TypeError(`keys must be an object with a key for each limit: ${namesOf(limits)}`);
}

function checkKey(key: unknown, { name }: Limit): string {
  if (isKey(key)) return key;
  // Keys may be secrets, so neither message shows one.
  throw typeof key === 'string'
    ? new RangeError(`the key for "${name}" is longer than ${MAX_KEY_LENGTH} characters`)
    : new TypeError(`the key for "${name}" must be a string, but is ${typeof key}`);
}

function costFor(limit: Limit, cost: unknown, limits: readonly Limit[]): number {
  if (cost === undefined) return 1;
  return costTo(limit, checkCost(isMap(cost) ? pick(cost, limit, limits, 1) : cost));
}

/** However much a request costs, it is one request in flight. */
export function costTo(limit: Limit, cost: number): number {
  return cost > 1 && hasSlots(limit) ? 1 : cost;
}

export function checkCost(cost: unknown): number {
  if (isCost(cost)) return cost;
  throw new RangeError(`a cost must be a whole number of 0 or more, but is ${show(cost)}`);
}

function amountFor(limit: Limit, amount: unknown, limits: readonly Limit[]): number {
  const own = isMap(amount) ? pick(amount, limit, limits, 0) : amount;
  if (Number.isSafeInteger(own)) return own as number;
  throw new RangeError(`an amount must be a whole number, but is ${show(own)}`);
}

function pick(map: ByName, limit: Limit, limits: readonly Limit[], otherwise: number): unknown {
  const value = checkNames(map, limits)[limit.name];
  return value === undefined ? otherwise : value;
}

function checkNames(map: ByName, limits: readonly Limit[]): ByName {
  for (const given in map) {
    if (!limits.some(({ name }) => name === given)) {
      throw new TypeError(`"${given}" is not one of the limits in this call: ${namesOf(limits)}`);
    }
  }
  return map;
}

function isMap(value: unknown): value is ByName {
  // A promise, a Map or an array would pass for a map that names no limit.
  return typeof value === 'object' && Object.prototype.toString.call(value) === '[object Object]';
}

const namesOf = (limits: readonly Limit[]): string => limits.map(({ name }) => name).join(', ');
const show = (value: unknown): string => (typeof value === 'string' ? `"${value}"` : `${value}`);
