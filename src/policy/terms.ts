import { MAX_COUNT } from '../core/rate.ts';
import type { Charge } from '../core/store.ts';
import { parseHeaderName } from './identity.ts';

/** How a response corrects what its request was charged. */
export interface Terms {
  /** The lower-case name of the header or trailer that has the real cost. */
  readonly settle: string | undefined;
  readonly refundOn: ReadonlySet<number>;
}

export interface ChargeOnTerms extends Charge {
  readonly terms?: Terms | undefined;
}

export function termsOf(settle: string | undefined, refundOn: number[][] = []): Terms | undefined {
  if (settle === undefined && refundOn.length === 0) return undefined;
  return { settle, refundOn: new Set(refundOn.flat()) };
}

export function parseSettle(text: string): string {
  const name = /^\s*(?:header|trailer)\s*:(.+)$/is.exec(text)?.[1];
  if (name === undefined) throw new RangeError(`"${text}" is not of the form header:NAME`);
  return parseHeaderName(name);
}

/** The statuses that `404` or `4xx` stands for. */
export function parseStatuses(text: string): number[] {
  const [, hundreds, rest] = /^\s*([1-5])(\d\d|xx)\s*$/i.exec(text) ?? [];
  if (rest === undefined) throw new RangeError(`"${text}" is not a status such as 404 or 5xx`);
  if (rest.toLowerCase() !== 'xx') return [Number(text)];
  return Array.from({ length: 100 }, (_, i) => Number(hundreds) * 100 + i);
}

/** A cost as a response states it, rounded up. Undefined if it is not one number of 0 or more. */
export function readCost(value: unknown): number | undefined {
  const text = String(value).trim();
  return /^\d+(\.\d+)?$/.test(text) ? Math.min(MAX_COUNT, Math.ceil(Number(text))) : undefined;
}
