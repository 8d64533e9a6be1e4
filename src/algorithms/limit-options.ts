import { parseDurationWithin } from '../core/duration.ts';
import { type Algorithm, SYNC_MODES, type SyncMode } from '../core/limit.ts';
import { FOR_EVER, parseRate, type Rate } from '../core/rate.ts';
import { readChoice, readCount } from '../core/values.ts';
import { type CalendarUnit, canonicalZone } from '../core/windows.ts';
import { type BanOptions, type BanSettings, readBan } from './ban-options.ts';
import {
  type FairQueueOptions,
  fairQueue,
  readMax,
  readMaxWait,
  readWeight,
} from './fair-queue.ts';
import { ALGORITHMS, algorithmNamed, type RateAlgorithm } from './index.ts';

/** A limit as it is written, in a policy file or in code. */
export type LimitOptions = RateOptions | ConcurrencyOptions | FairQueueOptions;

export interface ConcurrencyOptions extends Pick<RateOptions, 'shadow' | 'ban'> {
  algorithm: 'concurrency';
  /** The most requests in flight at once. */
  max: number;
}

export interface RateOptions {
  /** A count and a period, such as `100/min` or `5/10s`. */
  rate: string;
  /** Default: `token-bucket`. */
  algorithm?: RateAlgorithm | undefined;
  /** A token bucket's capacity. Default: the rate's count. */
  burst?: number | undefined;
  /** How many tokens' worth of requests may wait in a bucket instead of being refused. */
  queue?: number | undefined;
  /** How a new key's bucket starts. Default: `full`. */
  start?: 'full' | 'empty' | undefined;
  /** The IANA zone of a fixed window's days, weeks, months or years. Default: `UTC`. */
  timezone?: string | undefined;
  /** How nodes share it through Redis. Default: `exact`. */
  sync?: SyncMode | undefined;
  /** How often a `periodic` limit is reconciled. Default: the store's, which is `200ms`. */
  syncInterval?: string | undefined;
  /** Count and report, but never refuse or delay. */
  shadow?: boolean | undefined;
  /** Shuts out a key that is refused, for a time such as `1h`, whatever refills meanwhile. */
  ban?: string | BanOptions | undefined;
}

/** The options once read, with those that were left out still undefined. */
export interface LimitSettings
  extends Omit<RateOptions, 'rate' | 'algorithm' | 'syncInterval' | 'ban'> {
  ban?: BanSettings | undefined;
  /** For concurrency, `max` in a period that never ends. */
  rate: Rate;
  algorithm?: Algorithm | undefined;
  max?: number | 'auto' | undefined;
  weight?: number | undefined;
  /** In milliseconds. */
  maxWait?: number | undefined;
  /** In milliseconds. */
  syncInterval?: number | undefined;
}

export type LimitKey = keyof LimitSettings;

export interface Problem {
  readonly key: string;
  readonly message: string;
}

/** `rate` is undefined if it is missing or faulty. */
type Reader<Setting> = (value: unknown, rate: Rate | undefined) => Setting;

// The rate comes first, as the others are read in its unit.
const READERS: { [Key in LimitKey]-?: Reader<LimitSettings[Key]> } = {
  rate: (value) => parseRate(String(value)),
  algorithm: algorithmNamed,
  max: readMax,
  weight: readWeight,
  maxWait: readMaxWait,
  burst: (value, rate) => readCount(value, 1, rate),
  queue: (value, rate) => readCount(value, 0, rate),
  start: (value) => readChoice(value, ['full', 'empty']),
  timezone: readZone,
  sync: (value) => readChoice(value, SYNC_MODES),
  syncInterval: (value) => parseSyncInterval(String(value)),
  shadow: (value) => readChoice(String(value), ['true', 'false']) === 'true',
  ban: readBan,
};

export const LIMIT_KEYS = Object.keys(READERS) as LimitKey[];

/**
 * Reads the keys of `LimitOptions` and no others. Gives the settings, or every problem found.
 * A limit that `isBilled` must be a fixed window, so it is given no other advice.
 */
export function readLimitOptions(
  options: Partial<Record<LimitKey, unknown>>,
  isBilled = false,
): LimitSettings | Problem[] {
  const problems: Problem[] = [];
  const settings: Partial<LimitSettings> = {};
  for (const key of LIMIT_KEYS) {
    if (options[key] === undefined) continue;
    try {
      Object.assign(settings, { [key]: READERS[key](options[key], settings.rate) });
    } catch (error) {
      problems.push({ key, message: (error as Error).message });
    }
  }
  if (settings.algorithm?.hasSlots) {
    problems.push(...slotConflictsIn(options, settings));
    const max = typeof settings.max === 'number' ? settings.max : 1;
    settings.rate = { count: max, writtenCount: max, period: FOR_EVER };
  } else if (options.max !== undefined) {
    problems.push({
      key: 'max',
      message: 'needs algorithm: concurrency or fair-queue. For a rate, use rate',
    });
  } else if (options.rate === undefined) {
    problems.push({ key: 'rate', message: 'is required: add one, such as rate: 100/min' });
  }
  if (!problems.some(({ key }) => key === 'algorithm' || key === 'sync')) {
    problems.push(...conflictsIn(settings, isBilled), ...syncConflictsIn(settings));
  }
  return problems.length > 0 ? problems : (settings as LimitSettings);
}

/** The calendar unit that a fixed window of this rate follows, if it follows one. */
export function calendarUnitOf({ period: { unit, multiple } }: Rate): CalendarUnit | undefined {
  const isCalendar = unit === 'day' || unit === 'week' || unit === 'month' || unit === 'year';
  return isCalendar && Number.isInteger(multiple) ? unit : undefined;
}

export const variesInLength = ({ period: { unit } }: Rate): boolean =>
  unit === 'month' || unit === 'year';

function* slotConflictsIn(
  written: { rate?: unknown; max?: unknown },
  { algorithm, max, ban }: Partial<LimitSettings>,
): Generator<Problem> {
  if (written.rate !== undefined) {
    yield {
      key: 'rate',
      message: `has no meaning for ${algorithm?.name}: give it a limit of its own`,
    };
  }
  if (algorithm === fairQueue) {
    if (max === 0) yield { key: 'max', message: 'must be auto, or 1 or more' };
    if (ban)
      yield {
        key: 'ban',
        message: "cannot go with a fair queue, whose refusals are no one caller's fault",
      };
  } else if (written.max === undefined) {
    yield { key: 'max', message: 'is required: add one, such as max: 10' };
  } else if (max === 'auto') {
    yield { key: 'max', message: 'can be auto only with algorithm: fair-queue' };
  }
}

function* conflictsIn(settings: Partial<LimitSettings>, isBilled: boolean): Generator<Problem> {
  const { rate, algorithm = algorithmNamed(), burst, queue, start, timezone } = settings;
  const { name, refills, resets, fixedBurst } = algorithm;
  if (burst !== undefined && burst !== (fixedBurst ?? burst)) {
    const message = `is always ${fixedBurst} in a ${name}: use queue, or a token-bucket`;
    yield { key: 'burst', message };
  }
  if (!refills) {
    const message = `needs a bucket, and this is a ${name} limit: remove it, or use token-bucket`;
    if (burst !== undefined) yield { key: 'burst', message };
    if (queue) yield { key: 'queue', message };
    if (start === 'empty') yield { key: 'start', message };
  }
  for (const key of algorithm === fairQueue ? [] : (['weight', 'maxWait'] as const))
    if (settings[key] !== undefined) yield { key, message: 'needs algorithm: fair-queue' };
  if (rate === undefined) return;

  const { unit } = rate.period;
  const followsCalendar = resets && calendarUnitOf(rate) !== undefined;
  if (variesInLength(rate) && !followsCalendar) {
    const advice = resets ? `use whole ${unit}s` : 'set algorithm: fixed-window';
    const orDays = isBilled && !resets ? '' : ', or count days, as in 30d';
    yield { key: 'rate', message: `a ${unit} varies in length: ${advice}${orDays}` };
  } else if (timezone !== undefined && !followsCalendar) {
    yield {
      key: 'timezone',
      message: 'applies only to a fixed-window of days, weeks, months or years: remove it',
    };
  }
}

function* syncConflictsIn(settings: Partial<LimitSettings>): Generator<Problem> {
  const { algorithm = algorithmNamed(), sync = 'exact', syncInterval, queue, start } = settings;
  const reason = algorithm.cannotSync?.[sync];
  if (reason) {
    const others = ALGORITHMS.filter(({ cannotSync }) => !cannotSync?.[sync]);
    const advice = `use exact, or one of ${others.map(({ name }) => name).join(', ')}`;
    const message = `${sync} cannot serve a ${algorithm.name} limit, as ${reason}: ${advice}`;
    yield { key: 'sync', message };
  } else if (queue && sync !== 'exact') {
    yield { key: 'queue', message: 'needs sync: exact, as a place in a queue is given by Redis' };
  }
  if (settings.ban && sync === 'leased') {
    yield {
      key: 'ban',
      message: "cannot go with leased, where another node's lease may cause a refusal",
    };
  }
  if (start === 'empty' && sync === 'periodic') {
    yield {
      key: 'start',
      message: 'cannot be empty under periodic, where each node would start its own bucket',
    };
  }
  if (syncInterval !== undefined && sync !== 'periodic') {
    yield { key: 'syncInterval', message: 'applies only to sync: periodic: remove it' };
  }
}

/** In milliseconds. */
export function parseSyncInterval(text: string): number {
  return parseDurationWithin(text, '10ms', '1min');
}

function readZone(value: unknown): string {
  try {
    return canonicalZone(String(value));
  } catch {
    throw new RangeError(`"${value}" is not a time zone: use an IANA name, such as Europe/Paris`);
  }
}
