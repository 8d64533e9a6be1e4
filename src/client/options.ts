import { defineLimit } from '../algorithms/define-limit.ts';
import { readLimitOptions } from '../algorithms/limit-options.ts';
import { refuseClusterWorker } from '../core/cluster-worker.ts';
import type { Limit } from '../core/limit.ts';
import { CANNOT_PRICE } from '../core/money.ts';
import type { Store } from '../core/store.ts';
import { readChoice, readWholeNumber } from '../core/values.ts';
import { type BackoffOptions, readOption, type Schedule, scheduleOf } from './backoff.ts';

const DEFAULT_NAME = 'fetch';

export interface RetryEvent {
  readonly url: string;
  /** 1 for the first retry. */
  readonly attempt: number;
  /** The least that it will wait. Pacing may add to that. */
  readonly delayMs: number;
  /** The refusal or failure, whose body is discarded once the hook is done. */
  readonly response: Response | undefined;
  /** The network error, when there is no response. */
  readonly error: unknown;
}

export interface FetchOptions extends BackoffOptions {
  /** The most retries of one call. Default: 5. */
  retries?: number | undefined;
  /** Retries of 503s, 529s and network errors, as a share of calls. Default: 0.2. */
  retryBudget?: number | undefined;
  /** It is awaited, and what it throws ends the call. */
  onRetry?: ((event: RetryEvent) => unknown) | undefined;
  /** A limit that is known in advance, such as `50/s`, for each origin and key. */
  rate?: string | undefined;
  /** Default: the rate's count. */
  burst?: number | undefined;
  /** The most calls at once, for each origin and key. A call lasts until its body has been read or dropped. */
  concurrency?: number | undefined;
  /** Shares `rate`, `concurrency`, and the wait after a refusal, with every process on this store. */
  store?: Store | undefined;
  /** Clients on a store share with those of the same name. Default: `fetch`. */
  name?: string | undefined;
  /** Separates the calls to an origin that have different limits. The request has no body. */
  key?: ((request: Request) => string | null | undefined) | undefined;
  /** What a reset header counts in when it gives a wait. Default: `s`. */
  resetUnit?: 's' | 'ms' | undefined;
  /** Default: the global one. */
  fetch?: typeof fetch | undefined;
}

export interface Settings extends Pick<FetchOptions, 'onRetry' | 'key' | 'fetch' | 'store'> {
  readonly name: string;
  readonly schedule: Schedule;
  readonly retries: number;
  readonly retryBudget: number;
  readonly limit: Limit | undefined;
  readonly concurrency: number | undefined;
  readonly resetUnitMs: number;
}

export function settingsOf(options: FetchOptions): Settings {
  const { baseDelay, maxDelay, jitter, random, onRetry, key, fetch, rate, burst, ...rest } =
    options;
  const {
    retries = 5,
    retryBudget = 0.2,
    resetUnit = 's',
    store,
    name,
    concurrency,
    ...unknown
  } = rest;
  const [stray] = Object.keys(unknown);
  if (stray) throw new TypeError(`"${stray}" is not an option of createFetch`);
  for (const [option, value] of Object.entries({ random, onRetry, key, fetch })) {
    if (value !== undefined && typeof value !== 'function') {
      throw new TypeError(`${option} must be a function`);
    }
  }
  if (!(retryBudget >= 0)) throw new RangeError('retryBudget: must be a share, such as 0.2');
  checkSharing(options);
  return {
    store,
    name: name ?? DEFAULT_NAME,
    schedule: scheduleOf(options),
    retries:
      retries === Infinity ? retries : readOption('retries', () => readWholeNumber(retries, 0)),
    retryBudget,
    limit:
      rate === undefined && burst === undefined
        ? undefined
        : limitOf(name ?? DEFAULT_NAME, { rate, burst }),
    concurrency:
      concurrency === undefined
        ? undefined
        : readOption('concurrency', () => readWholeNumber(concurrency, 1)),
    resetUnitMs:
      readOption('resetUnit', () => readChoice(resetUnit, ['s', 'ms'])) === 's' ? 1000 : 1,
    onRetry,
    key,
    fetch,
  };
}

function checkSharing({ store, name, rate, concurrency }: FetchOptions): void {
  if (!store && (rate || concurrency)) refuseClusterWorker();
  if (store !== undefined && typeof store?.consume !== 'function') {
    throw new TypeError('store must be a store object, such as redisStore() gives');
  }
  if (name === undefined) return;
  if (typeof name !== 'string' || name === '') throw new TypeError('name must be some text');
  if (store === undefined) throw new TypeError('name shares nothing without a store');
}

export function limitOf(name: string, options: Parameters<typeof readLimitOptions>[0]): Limit {
  const settings = readLimitOptions(options);
  if (Array.isArray(settings)) {
    throw new RangeError(settings.map(({ key, message }) => `${key}: ${message}`).join('\n'));
  }
  if (settings.rate.currency) throw new RangeError(`rate: ${CANNOT_PRICE}`);
  if (settings.rate.count === 0) throw new RangeError('rate: 0 would hold every call for ever');
  return defineLimit(name, settings);
}
