import { MAX_COUNT } from '../core/rate.ts';
import type { Charge } from '../core/store.ts';

/** How a response corrects what its request was charged. */
export interface Settlement {
  /** Where the real cost is: the lower-case name of a header or trailer, `body:FIELD`, or a model's usage. */
  readonly settle: string | undefined;
  readonly refundOn: ReadonlySet<number>;
}

export interface SettledCharge extends Charge {
  readonly settlement?: Settlement | undefined;
}

/** A cost as a response states it, rounded up. Undefined if it is not one number of 0 or more. */
export function readCost(value: unknown, isMoney = false): number | undefined {
  const [, digits, exponent = 0] =
    /^(\d+(?:\.\d+)?)(?:e([+-]?\d{1,2}))?$/i.exec(String(value).trim()) ?? [];
  if (digits === undefined || (exponent && !isMoney)) return undefined;
  // Moving the point in the text is exact, where multiplying by a million is not.
  return Math.min(
    MAX_COUNT,
    Math.ceil(Number(`${digits}e${Number(exponent) + (isMoney ? 6 : 0)}`)),
  );
}
