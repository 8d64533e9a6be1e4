import { MAX_KEY_LENGTH } from '../core/key.ts';
import { hasSlots, type Limit, UNLIMITED } from '../core/limit.ts';
import type { Account, Charge } from '../core/store.ts';
import { PRIORITIES, type Priority } from '../overload/ticket.ts';
import { allowanceUnder, type PlannedLimit, variantsOf } from './plans.ts';

/** Checks a caller's keys and amounts, and turns them into charges. */
export class ChargeReader {
  readonly limits: readonly Limit[];
  /** Whether a store knows each key just as it is given. */
  readonly keepsKeys: boolean = true;

  constructor(
    readonly planned: readonly PlannedLimit[],
    /** Whether keys come as a map, by the names of the limits. */
    readonly byName: boolean,
  ) {
    this.limits = planned.map(({ limit }) => limit);
  }

  /** A request: every limit needs a key, and costs 1 unless told otherwise. */
  request(keys: unknown, cost: unknown, plan: string | undefined): Charge[] {
    const charges: Charge[] = [];
    if (isMap(cost)) checkNames(cost, this.limits);
    for (const planned of this.planned) {
      const limit = plan === undefined ? planned.limit : allowanceUnder(planned, plan);
      const stored = this.keysFor(planned.limit, keys);
      const own = this.costFor(planned.limit, cost);
      if (limit !== UNLIMITED) for (const key of stored) charges.push({ limit, key, cost: own });
    }
    return charges;
  }

  /** A correction: signed amounts, for those limits that are given a key. */
  correction(keys: unknown, amount: unknown, plan: string | undefined): Charge[] {
    const keyed = this.keyedBy(keys);
    if (isMap(amount) && keyed.length > 0)
      checkNames(
        amount,
        keyed.map(({ limit }) => limit),
      );
    return keyed.flatMap((planned) => {
      const limit = allowanceUnder(planned, plan);
      const stored = this.keysFor(planned.limit, keys);
      const cost = amountFor(planned.limit, amount);
      return limit === UNLIMITED ? [] : stored.map((key) => ({ limit, key, cost }));
    });
  }

  /** Where these keys have their usage, whatever their plan. */
  accounts(keys: unknown): Account[] {
    return this.keyedBy(keys)
      .filter(({ limit }) => !limit.fairQueue)
      .flatMap((planned) => {
        // A limit of 0 keeps no usage, though its plans do.
        const limit = variantsOf(planned).find(({ count }) => count > 0) ?? planned.limit;
        return this.keysFor(limit, keys).map((key) => ({ limit, key }));
      });
  }

  /** Whether `keys` has a key for each name, and is not itself one for every limit. */
  protected isByName(_keys: unknown): boolean {
    return this.byName;
  }

  /** What a store knows a key as. No message shows a key, which may be a secret. */
  protected storedKeys({ name }: Limit, key: unknown): string[] {
    if (typeof key === 'string') return [key];
    throw new TypeError(`the key for "${name}" must be a string, but is ${typeof key}`);
  }

  private keyedBy(keys: unknown): readonly PlannedLimit[] {
    if (!this.isByName(keys)) return this.planned;
    const named = checkNames(checkKeys(keys, this.limits), this.limits);
    return this.planned.filter(({ limit }) => limit.name in named);
  }

  private costFor(limit: Limit, cost: unknown): number {
    if (cost === undefined) return 1;
    const own = checkCost(isMap(cost) ? pick(cost, limit, 1) : cost);
    // However much a request costs, it is one request in flight.
    return own > 1 && hasSlots(limit) ? 1 : own;
  }

  private keysFor(limit: Limit, keys: unknown): string[] {
    const given = this.isByName(keys) ? (keys as ByName | undefined)?.[limit.name] : keys;
    if (given === undefined && this.isByName(keys)) checkKeys(keys, this.limits);
    const stored = this.storedKeys(limit, given);
    if (stored.every(isKey)) return stored;
    throw new RangeError(`the key for "${limit.name}" is longer than ${MAX_KEY_LENGTH} characters`);
  }
}

export const isKey = (key: unknown): key is string =>
  typeof key === 'string' && key.length <= MAX_KEY_LENGTH;

export const isCost = (cost: unknown): cost is number =>
  Number.isSafeInteger(cost) && (cost as number) >= 0;

type ByName = Record<string, unknown>;

// Searching this many is quicker than building a set of their names.
const FEW_LIMITS = 16;

function checkKeys(keys: unknown, limits: readonly Limit[]): ByName {
  if (isMap(keys)) return keys;
  throw new TypeError(`keys must be an object with a key for each limit: ${namesOf(limits)}`);
}

export function checkCost(cost: unknown): number {
  if (isCost(cost)) return cost;
  throw new RangeError(`a cost must be a whole number of 0 or more, but is ${show(cost)}`);
}

export const NEEDS_QUEUE = "priority needs a limit with algorithm: 'fair-queue'";

export function readPriority(given: unknown): Priority {
  const priority = PRIORITIES.find((each) => each === (given ?? 'normal'));
  if (priority) return priority;
  throw new RangeError(`a priority must be one of ${PRIORITIES.join(', ')}, but is ${show(given)}`);
}

function amountFor(limit: Limit, amount: unknown): number {
  const own = isMap(amount) ? pick(amount, limit, 0) : amount;
  if (Number.isSafeInteger(own)) return own as number;
  throw new RangeError(`an amount must be a whole number, but is ${show(own)}`);
}

function pick(map: ByName, limit: Limit, otherwise: number): unknown {
  const value = map[limit.name];
  return value === undefined ? otherwise : value;
}

function checkNames(map: ByName, limits: readonly Limit[]): ByName {
  const names = limits.length > FEW_LIMITS ? new Set(limits.map(({ name }) => name)) : undefined;
  for (const given in map) {
    if (!(names?.has(given) ?? limits.some(({ name }) => name === given))) {
      throw new TypeError(`"${given}" is not one of the limits in this call: ${namesOf(limits)}`);
    }
  }
  return map;
}

export function isMap(value: unknown): value is ByName {
  // A promise, a Map or an array would pass for a map that names no limit.
  return typeof value === 'object' && Object.prototype.toString.call(value) === '[object Object]';
}

const namesOf = (limits: readonly Limit[]): string => limits.map(({ name }) => name).join(', ');
const show = (value: unknown): string => (typeof value === 'string' ? `"${value}"` : `${value}`);
