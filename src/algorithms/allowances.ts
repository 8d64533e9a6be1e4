import { type Allowance, type Billing, type Limit, UNLIMITED } from '../core/limit.ts';
import { unitMismatch } from '../core/money.ts';
import { parseRate } from '../core/rate.ts';
import { readAmount } from '../core/values.ts';
import { defineLimit } from './define-limit.ts';
import {
  type LimitKey,
  type LimitSettings,
  type Problem,
  readLimitOptions,
} from './limit-options.ts';

export const NUMBER_KEYS = ['rate', 'burst', 'queue', 'max', 'weight'] as const;

/** What a plan or a customer says of one limit. */
export type Change = typeof UNLIMITED | Numbers;

type Numbers = Partial<Record<(typeof NUMBER_KEYS)[number] | 'overage', unknown>>;

/** Reads the settings that only a policy's limits have. `numbers` are a variant's changes. */
export type BillingReader = (
  settings: LimitSettings,
  numbers: Numbers,
) => Billing | undefined | Problem[];

/** For a number that has been read without fault. */
const isAboveZero = (written: unknown): boolean =>
  written !== undefined && readAmount(written, 0).count > 0;

function mismatchOfRates(usual: unknown, own: unknown): string | undefined {
  if (usual === undefined || own === undefined) return undefined;
  try {
    return unitMismatch(parseRate(String(usual)), parseRate(String(own)));
  } catch {
    // A faulty rate is reported with the other settings.
    return undefined;
  }
}

/** Makes the variants of one limit, which all keep their usage in the same place. */
export class Allowances {
  /** Equal numbers give the same object, so that their charges can share a batch. */
  private readonly known = new Map<string, Limit | Problem[]>();
  /** The first that is not closed. */
  private model: Limit | undefined = undefined;

  constructor(
    private readonly name: string,
    private readonly options: Partial<Record<LimitKey | 'plans', unknown>>,
    private readonly readBilling?: BillingReader,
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

  /** Like `after`, for numbers that a policy or a program states: those must all have an effect. */
  stated(...changes: (Change | undefined)[]): Allowance | Problem[] {
    const allowance = this.after(...changes);
    if (Array.isArray(allowance) || allowance === UNLIMITED || allowance.count > 0)
      return allowance;
    // A plan may close a limit that has a burst, or open a closed one and inherit its burst.
    const own = changes.length > 0 ? changes.at(-1) : !this.options.plans && this.options;
    const idle = (['burst', 'queue'] as const).filter((key) =>
      isAboveZero((own as Numbers)?.[key]),
    );
    const message =
      'has no effect with a rate of 0, which refuses everything: remove it, or raise the rate';
    return idle.length > 0 ? idle.map((key) => ({ key, message })) : allowance;
  }

  private define(numbers: Numbers): Limit | Problem[] {
    const mismatch = mismatchOfRates(this.options.rate, numbers.rate);
    if (mismatch) return [{ key: 'rate', message: mismatch }];
    const settings = readLimitOptions({ ...this.options, ...numbers }, Boolean(numbers.overage));
    if (Array.isArray(settings)) return settings;
    const billing = this.readBilling?.(settings, numbers);
    if (Array.isArray(billing)) return billing;
    const limit = defineLimit(this.name, settings, billing);
    if (limit.count === 0) return limit;
    this.model ??= limit;
    if (limit.fairQueue?.max !== this.model.fairQueue?.max)
      return [
        {
          key: 'max',
          message: 'is shared by all keys in a fair queue: give them a weight instead',
        },
      ];
    if (limit.id !== this.model.id) {
      const message = "has another period than the limit's, so usage could not be kept: match it";
      return [{ key: 'rate', message }];
    }
    // Finding a calendar's window is slow, and its answer is remembered.
    return limit.followsCalendar ? { ...limit, windowAt: this.model.windowAt } : limit;
  }
}
