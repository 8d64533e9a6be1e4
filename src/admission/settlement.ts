import { MAX_COUNT } from '../core/rate.ts';
import type { Charge } from '../core/store.ts';

/** How a response corrects what its request was charged. */
export interface Settlement {
  /** Where the real cost is: the lower-case name of a header or trailer, `body:FIELD` or `tokens:KIND`. */
  readonly settle: string | undefined;
  readonly refundOn: ReadonlySet<number>;
}

export interface SettledCharge extends Charge {
  readonly settlement?: Settlement | undefined;
}

/** A cost as a response states it, rounded up. Undefined if it is not one number of 0 or more. */
export function readCost(value: unknown): number | undefined {
  const text = String(value).trim();
  return /^\d+(\.\d+)?$/.test(text) ? Math.min(MAX_COUNT, Math.ceil(Number(text))) : undefined;
}
