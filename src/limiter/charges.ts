import { MAX_KEY_LENGTH } from '../core/key.ts';
import { hasSlots, type Limit } from '../core/limit.ts';
import type { Charge } from '../core/store.ts';

/** Checks a caller's keys and amounts, and turns them into charges. */
export class ChargeReader {
  constructor(
    readonly limits: readonly Limit[],
    /** Whether keys come as a map, by the names of the limits. */
    readonly byName: boolean,
  ) {}

  /** A request: every limit needs a key, and costs 1 unless told otherwise. */
  request(keys: unknown, cost: unknown): Charge[] {
    const { limits } = this;
    const charges = new Array<Charge>(limits.length);
    for (let i = 0; i < limits.length; i++) {
      const limit = limits[i] as Limit;
      charges[i] = { limit, key: this.keyFor(limit, keys), cost: this.costFor(limit, cost) };
    }
    return charges;
  }

  /** A correction: signed amounts, for those limits that are given a key. */
  correction(keys: unknown, amount: unknown): Charge[] {
    const { limits } = this;
    const named = this.byName ? checkNames(checkKeys(keys, limits), limits) : undefined;
    const keyed = limits.filter(({ name }) => named === undefined || name in named);
    return keyed.map((limit) => ({
      limit,
      key: this.keyFor(limit, keys),
      cost: amountFor(limit, amount, keyed),
    }));
  }

  private costFor(limit: Limit, cost: unknown): number {
    if (cost === undefined) return 1;
    const own = checkCost(isMap(cost) ? pick(cost, limit, this.limits, 1) : cost);
    // However much a request costs, it is one request in flight.
    return own > 1 && hasSlots(limit) ? 1 : own;
  }

  private keyFor({ name }: Limit, keys: unknown): string {
    const key = this.byName ? (keys as ByName | undefined)?.[name] : keys;
    if (isKey(key)) return key;
    throw this.keyError(name, key, keys);
  }

  /** Keys may be secrets, so no message shows one. */
  private keyError(name: string, key: unknown, keys: unknown): Error {
    if (this.byName) checkKeys(keys, this.limits);
    return typeof key === 'string'
      ? new RangeError(`the key for "${name}" is longer than ${MAX_KEY_LENGTH} characters`)
      : new TypeError(`the key for "${name}" must be a string, but is ${typeof key}`);
  }
}

export const isKey = (key: unknown): key is string =>
  typeof key === 'string' && key.length <= MAX_KEY_LENGTH;

export const isCost = (cost: unknown): cost is number =>
  Number.isSafeInteger(cost) && (cost as number) >= 0;

type ByName = Record<string, unknown>;

function checkKeys(keys: unknown, limits: readonly Limit[]): ByName {
  if (isMap(keys)) return keys;
  throw new TypeError(`keys must be an object with a key for each limit: ${namesOf(limits)}`);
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
