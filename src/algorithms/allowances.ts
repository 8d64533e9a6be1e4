import { type Allowance, type Limit, UNLIMITED } from '../core/limit.ts';
import { defineLimit } from './define-limit.ts';
import { type LimitKey, type Problem, readLimitOptions } from './limit-options.ts';

export const NUMBER_KEYS = ['rate', 'burst', 'queue', 'max'] as const;

/** What a plan or a customer says of one limit. */
export type Change = typeof UNLIMITED | Partial<Record<(typeof NUMBER_KEYS)[number], unknown>>;

/** Makes the variants of one limit, which all keep their usage in the same place. */
export class Allowances {
  /** Equal numbers give the same object, so that their charges can share a batch. */
  private readonly known = new Map<string, Limit | Problem[]>();
  /** The first that is not closed. */
  private model: Limit | undefined = undefined;

  constructor(
    private readonly name: string,
    private readonly options: Partial<Record<LimitKey, unknown>>,
  ) {}

  /** Later changes outrank earlier ones. */
  after(...changes: (Change | undefined)[]): Allowance | Problem[] {
    if (changes.at(-1) === UNLIMITED) return UNLIMITED;
    const numbers = Object.assign({}, ...changes.filter((change) => change !== UNLIMITED));
    const signature = JSON.stringify(numbers);
    const limit = this.known.get(signature) ?? this.define(numbers);
    this.known.set(signature, limit);
    return limit;
  }

  private define(numbers: object): Limit | Problem[] {
    const settings = readLimitOptions({ ...this.options, ...numbers });
    if (Array.isArray(settings)) return settings;
    const limit = defineLimit(this.name, settings);
    if (limit.count === 0) return limit;
    this.model ??= limit;
    if (limit.id !== this.model.id) {
      const message = "has another period than the limit's, so usage could not be kept: match it";
      return [{ key: 'rate', message }];
    }
    // Finding a calendar's window is slow, and its answer is remembered.
    return limit.followsCalendar ? { ...limit, windowAt: this.model.windowAt } : limit;
  }
}
