// This folder holds what all the others share: rates, limits, decisions and the clock, and the
// contracts of a store and an observer. It does no I/O. This file defines a limit, and the contract
// of the algorithm that enforces one.

import { type Anchors, billingPeriods, type MonthlyCalendar } from './billing-periods.ts';
import { amountOf } from './money.ts';
import { FOR_EVER, formatRate, MAX_COUNT, type Rate } from './rate.ts';
import type { Windows } from './windows.ts';

export const SYNC_MODES = ['exact', 'leased', 'periodic'] as const;

export type SyncMode = (typeof SYNC_MODES)[number];

/** A limit with every default filled in. Times are in microseconds. */
export interface Limit {
  readonly name: string;
  /** Names the stored usage. It outlives a change of numbers, but not of algorithm or window. */
  readonly id: string;
  /** Names it in the usage history and among credits. For money it has the currency, so units never mix. */
  readonly usageName: string;
  /** Set for a limit in money, where each token is a millionth of this currency. */
  readonly currency: string | undefined;
  readonly algorithm: Algorithm;
  /** As it was written. */
  readonly rate: Rate;
  readonly count: number;
  readonly period: number;
  /** The rate in its lowest terms, which keeps products small: `refillTokens` per `refillTime`. */
  readonly refillTokens: number;
  readonly refillTime: number;
  /** The most tokens that a key can hold. */
  readonly capacity: number;
  readonly queue: number;
  /** How long a key that has spent its whole capacity may take to get it all back. */
  readonly recoveryTime: number;
  /** Whether that takes over an hour. Lost usage would then matter, so a fleet guards it. */
  readonly isSlow: boolean;
  readonly startsEmpty: boolean;
  readonly shadow: boolean;
  /** Whether a refused cost is charged too. Such a limit must be alone in its request, and exact. */
  readonly countsRefused: boolean;
  readonly ban: BanRule | undefined;
  readonly sync: SyncMode;
  /** Undefined for the store's own. */
  readonly syncIntervalMs: number | undefined;
  readonly windowAt: Windows;
  /** Whether its windows follow a calendar, and so differ in length. */
  readonly followsCalendar: boolean;
  /** Set if those windows are months or years. */
  readonly monthly: MonthlyCalendar | undefined;
  /** Set on the variant for a customer whose months begin on a day of its own. */
  readonly anchors: Anchors | undefined;
  /** The limit that it is such a variant of. */
  readonly unanchored: Limit | undefined;
  /** Set on a quota, whose key is one customer's name. */
  readonly billing: Billing | undefined;
  /** Set for a fair queue, which has no counters and never reaches a store. */
  readonly fairQueue?: FairQueueSettings | undefined;
}

export type CustomerKind = 'tenant' | 'consumer';

/** What happens as a customer's count runs out. */
export interface Billing {
  readonly by: CustomerKind;
  /** The percentages of the count that each give an event, in rising order. */
  readonly notifyAt: readonly number[];
  /** The limit that counts what goes beyond. For credits, each customer's grants are its capacity. */
  readonly overage: Limit | undefined;
}

export interface FairQueueSettings {
  /** For the whole fleet. Undefined to find the number. */
  readonly max: number | undefined;
  /** Undefined to follow the latency. */
  readonly maxWaitMs: number | undefined;
  readonly weight: number;
}

export const UNLIMITED = 'unlimited';

/** A limit's numbers for some callers, or that it is lifted for them. */
export type Allowance = Limit | typeof UNLIMITED;

/** When a limit's refusals shut a key out, and for how long. */
export interface BanRule {
  readonly forMs: number;
  /** Each further ban doubles, up to this. */
  readonly upToMs: number;
  /** Counts a key's refusals, where it takes more than one. */
  readonly strikes: Limit | undefined;
}

/** Every limit that a store must keep usage of, for these: also those of their bans and their overage. */
export const withCompanions = (limits: readonly Limit[]): Limit[] =>
  limits.flatMap((limit) => [limit, limit.ban?.strikes ?? [], limit.billing?.overage ?? []].flat());

/** The same limit with a customer's own months. It is for a limit that has `monthly`. */
export const withAnchors = (limit: Limit, anchors: Anchors): Limit => ({
  ...limit,
  anchors,
  unanchored: limit.unanchored ?? limit,
  windowAt: billingPeriods(limit.monthly as MonthlyCalendar, anchors),
});

/** Whether it counts credits, in one window that never ends. */
export const isPrepaid = ({ algorithm, period }: Limit): boolean =>
  period === FOR_EVER.microseconds && algorithm.resets === true;

/** What one key has used. A store lends this record to an algorithm, and keeps what it becomes. */
export interface Usage {
  /** The limit whose numbers the other fields are counted in. */
  limit: Limit;
  /** The time that they are true for, in epoch microseconds. */
  at: number;
  /** Whole tokens spent that have not come back. More than the capacity is debt. */
  used: number;
  /** What earlier time hands on: part of a token in a bucket, the last count in a sliding window. */
  carry: number;
  /** Tokens spent beyond a capacity that was lowered since. They count again if it is raised. */
  excess: number;
  log: Log | undefined;
}

/** The admissions of a sliding log, oldest first. Those before `first` have left the window. */
export interface Log {
  first: number;
  times: number[];
  /** `totals[i]` is the sum of the costs before entry i, so there is one more than of times. */
  totals: number[];
}

/** All that other code may know of an algorithm. It asks what one can do, and never for its name. */
export interface Algorithm<Name extends string = string> extends Arithmetic {
  readonly name: Name;
  /** Two letters that stand for it in stored keys. */
  readonly tag: string;
  /** The file of the same arithmetic in Lua. */
  readonly luaTwin: string;
  /** The file of its part in consume.lua, if it takes that faster path. */
  readonly luaInline?: string;
  /** Tokens come back one by one, as in a bucket. It takes `burst`, `queue` and `start`. */
  readonly refills?: boolean;
  /** All tokens come back when a window ends. Such windows can follow a calendar. */
  readonly resets?: boolean;
  /** It keeps every admission, in `Usage.log`. */
  readonly keepsLog?: boolean;
  /** It counts requests in flight, each of which must free its slot. */
  readonly hasSlots?: boolean;
  /** Its capacity, where `burst` cannot choose one. */
  readonly fixedBurst?: number;
  /** The sync modes that cannot serve it, each with the reason. */
  readonly cannotSync?: Partial<Record<SyncMode, string>>;
  defaultQueue?(rate: Rate): number;
  /** The most tokens that one key can get through in any span that is as long as the period. */
  mostInPeriod(limit: Limit): number;
}

/** The arithmetic of a limit. It reads no clock and touches nothing but the usage it is given. */
export interface Arithmetic {
  /** Lets time pass until `now`, which is not before `usage.at`. */
  advance(usage: Usage, now: number): void;
  /** Whole tokens on hand, negative in debt. */
  available(usage: Usage): number;
  /** Microseconds until `tokens` are on hand, given that fewer are and that they fit the capacity. */
  timeUntil(usage: Usage, tokens: number): number;
  /** Microseconds until it may be forgotten, if that is not when the whole capacity is on hand. */
  timeUntilFresh?(usage: Usage): number;
  charge(usage: Usage, tokens: number): void;
  refund(usage: Usage, tokens: number, chargedAt: number | undefined): void;
  /** What to refund to the last window, so that `tokens` more are on hand `timeLeft` before this one ends. */
  beforeFading?(limit: Limit, tokens: number, timeLeft: number): number;
  /** Restates `carry` in the numbers of another limit. */
  convertCarry?(usage: Usage, limit: Limit): number;
}

export const hasSlots = ({ algorithm }: Limit): boolean => algorithm.hasSlots === true;

/** Its numbers, as in `100/min, burst 20`. */
export function describeLimit({
  algorithm,
  rate,
  count,
  capacity,
  queue,
  fairQueue,
  billing,
}: Limit): string {
  if (fairQueue) return `max ${fairQueue.max ?? 'auto'}, weight ${fairQueue.weight}`;
  if (algorithm.hasSlots) return `${count} in flight`;
  const burst =
    capacity !== count && !algorithm.fixedBurst ? `, burst ${amountOf(rate, capacity)}` : '';
  return `${formatRate(rate)}${burst}${queue > 0 ? `, queue ${amountOf(rate, queue)}` : ''}${describeOverage(billing?.overage)}`;
}

function describeOverage(overage: Limit | undefined): string {
  if (overage === undefined) return '';
  if (isPrepaid(overage)) return ', then credits';
  return `, overage ${overage.count === MAX_COUNT ? UNLIMITED : amountOf(overage, overage.count)}`;
}

/** Says so where more can pass in a period than the rate's count suggests. */
export function describeExcess(limit: Limit): string | undefined {
  const { algorithm, count } = limit;
  const most = algorithm.mostInPeriod(limit);
  if (count === 0 || most <= count || limit.billing?.overage) return undefined;
  const when = algorithm.refills
    ? 'from a full bucket'
    : `across the start of a window (${amountOf(limit, count)} within one)`;
  return `up to ${amountOf(limit, most)} can pass in one period, ${when}`;
}
