import { greatestCommonDivisor, quotient } from './arithmetic.ts';
import { SECOND } from './clock.ts';
import { escapeKeyPart } from './key.ts';
import {
  type AlgorithmName,
  calendarUnitOf,
  isBucket,
  type LimitSettings,
  type SyncMode,
} from './limit-options.ts';
import { formatRate, type Rate } from './rate.ts';
import { calendarWindows, epochWindows, type Windows } from './windows.ts';

/** A limit with every default filled in. Times are in microseconds. */
export interface Limit {
  readonly name: string;
  /** Names the stored usage. It outlives a change of numbers, but not of algorithm or window. */
  readonly id: string;
  readonly algorithm: AlgorithmName;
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
  readonly startsEmpty: boolean;
  readonly shadow: boolean;
  /** Whether a refused cost is charged too. Such a limit must be alone in its request, and exact. */
  readonly countsRefused: boolean;
  readonly sync: SyncMode;
  /** Undefined for the store's own. */
  readonly syncIntervalMs: number | undefined;
  readonly windowAt: Windows;
  /** Whether its windows follow a calendar, and so differ in length. */
  readonly followsCalendar: boolean;
}

const LONGEST_DEFAULT_QUEUE = 30 * SECOND;

const TAGS: Record<AlgorithmName, string> = {
  'token-bucket': 'tb',
  'leaky-bucket': 'lb',
  'fixed-window': 'fw',
  'sliding-log': 'sl',
  'sliding-window': 'sw',
  concurrency: 'cc',
};

/** Whether it counts requests in flight, each of which must free its slot. */
export const hasSlots = ({ algorithm }: Limit): boolean => algorithm === 'concurrency';

export function defineLimit(name: string, settings: LimitSettings): Limit {
  const { rate, algorithm = 'token-bucket', timezone = 'UTC' } = settings;
  const { count } = rate;
  const { multiple, microseconds: period } = rate.period;
  const common = greatestCommonDivisor(count, period);
  const calendarUnit = algorithm === 'fixed-window' ? calendarUnitOf(rate) : undefined;
  const window = calendarUnit ? `${multiple}${calendarUnit}@${timezone}` : `${period / SECOND}s`;
  const hasWindow = !isBucket(algorithm) && algorithm !== 'concurrency';
  const kind = hasWindow ? `${TAGS[algorithm]}${window}` : TAGS[algorithm];
  const capacity = count === 0 ? 0 : capacityOf(algorithm, settings);
  const recovers = count > 0 && algorithm !== 'concurrency';
  return {
    name,
    // A limit of 0 has no usage of its own, and leaves alone what was used before it.
    id: `${escapeKeyPart(name)}:${count === 0 ? 'closed' : escapeKeyPart(kind)}`,
    algorithm,
    rate,
    count,
    period,
    refillTokens: count / common,
    refillTime: period / common,
    capacity,
    recoveryTime: recovers ? (capacity / count) * period : 0,
    queue: count === 0 ? 0 : (settings.queue ?? defaultQueue(algorithm, settings)),
    startsEmpty: count > 0 && settings.start === 'empty',
    countsRefused: false,
    sync: count === 0 ? 'exact' : (settings.sync ?? 'exact'),
    syncIntervalMs: settings.syncInterval,
    shadow: settings.shadow ?? false,
    followsCalendar: calendarUnit !== undefined,
    windowAt: calendarUnit
      ? calendarWindows(calendarUnit, multiple, timezone)
      : epochWindows(period),
  };
}

/** Its numbers, as in `100/min, burst 20`. */
export function describeLimit(limit: Limit): string {
  const { algorithm, rate, count, capacity, queue } = limit;
  if (hasSlots(limit)) return `${count} in flight`;
  const burst = algorithm === 'token-bucket' && capacity !== count ? `, burst ${capacity}` : '';
  return `${formatRate(rate)}${burst}${queue > 0 ? `, queue ${queue}` : ''}`;
}

function capacityOf(algorithm: AlgorithmName, { rate, burst }: LimitSettings): number {
  if (algorithm === 'leaky-bucket') return 1;
  if (algorithm === 'token-bucket') return burst ?? Math.max(1, Math.floor(rate.writtenCount));
  return rate.count;
}

function defaultQueue(algorithm: AlgorithmName, { rate }: LimitSettings): number {
  if (algorithm !== 'leaky-bucket') return 0;
  const drained = quotient(rate.count, LONGEST_DEFAULT_QUEUE, 0, rate.period.microseconds);
  return Math.min(Math.ceil(rate.writtenCount), drained);
}
