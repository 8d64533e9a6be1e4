// A customer's own numbers, which outrank those of its plan.

import type { LimitStatus } from '../api-types.ts';
import { amount } from '../format.ts';
import type { Customer, CustomerKind } from '../record-types.ts';

export const UNLIMITED = 'unlimited';

/** What a customer has for one limit. */
export type Numbers = typeof UNLIMITED | Readonly<Record<string, string | number>>;

/** The node reports numbers that have ended as well, until the record next changes. */
export function ownNumbersOf({ limits, until }: Customer, now: number): [limit: string, Numbers][] {
  const hasEnded = until !== null && Date.parse(until) <= now;
  return hasEnded ? [] : (Object.entries(limits) as [string, Numbers][]);
}

export const numbersText = (numbers: Numbers): string =>
  numbers === UNLIMITED
    ? numbers
    : Object.entries(numbers)
        .map((entry) => entry.join(' '))
        .join(', ');

export const limitsText = (limits: Customer['limits']): string =>
  Object.entries(limits)
    .map(([limit, numbers]) => `${limit}: ${numbersText(numbers as Numbers)}`)
    .join('; ');

/** A tenant's numbers may also be for a limit that counts each of its consumers. */
export const suits = ({ by }: LimitStatus, kind: CustomerKind): boolean =>
  by.includes(kind) || by.includes('consumer');

export const NUMBER_FIELDS = {
  rate: { label: 'Rate', hint: 'Such as 5000/month, in the period of the limit.' },
  burst: { label: 'Burst', hint: 'The most tokens that its bucket holds.' },
  queue: { label: 'Queue', hint: 'How many tokens’ worth of requests may wait.' },
  overage: {
    label: 'Overage',
    hint: 'After the count: a number of tokens, unlimited, or credits.',
  },
  max: { label: 'Requests in flight', hint: 'The most that it may have at once.' },
  weight: { label: 'Weight', hint: 'Its share of a busy upstream, where the usual is 1.' },
} as const;

type NumberName = keyof typeof NUMBER_FIELDS;

export function hintOf(name: NumberName, { currency }: LimitStatus): string {
  const example = amount(20, currency);
  const inMoney: Partial<Record<NumberName, string>> = {
    rate: `Such as ${example}/month, in the period of the limit.`,
    burst: `The most that its bucket holds, such as ${example}.`,
    queue: `What the calls that wait may cost, such as ${example}.`,
    overage: `After the budget: an amount such as ${example}, unlimited, or credits.`,
  };
  return (currency && inMoney[name]) || NUMBER_FIELDS[name].hint;
}

const BY_ALGORITHM: Readonly<Record<string, NumberName[]>> = {
  'token-bucket': ['rate', 'burst', 'queue'],
  'leaky-bucket': ['rate', 'queue'],
  concurrency: ['max'],
  'fair-queue': ['weight'],
};

/** The numbers that a limit takes. */
export function numberNamesOf({ algorithm, by }: LimitStatus): NumberName[] {
  if (algorithm === 'fixed-window' && by.length === 1) return ['rate', 'overage'];
  return BY_ALGORITHM[algorithm] ?? ['rate'];
}
