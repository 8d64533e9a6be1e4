import { Admitter } from '../admission/admitter.ts';
import { Bans } from '../admission/bans.ts';
import { defineLimit } from '../algorithms/define-limit.ts';
import { LIMIT_KEYS, type LimitOptions, readLimitOptions } from '../algorithms/limit-options.ts';
import type { Limit } from '../core/limit.ts';
import type { Store } from '../core/store.ts';
import { memoryStore } from '../stores/memory/memory-store.ts';
import { ChargeReader } from './charges.ts';
import { claim } from './claims.ts';
import { StoreLimiter } from './store-limiter.ts';
import type { Limiter, ManyLimitsOptions, OneLimitOptions } from './types.ts';

/** Several limits, charged all or nothing. Each call gives a key for each of them. */
export function createLimiter<Name extends string, Shared extends boolean = false>(
  options: ManyLimitsOptions<Name, Shared>,
): Limiter<Record<Name, string>, Name, Shared>;
/** One limit, with a bucket for each key. */
export function createLimiter<Shared extends boolean = false>(
  options: OneLimitOptions<Shared>,
): Limiter<string, string, Shared>;
export function createLimiter(
  options: ManyLimitsOptions<string, boolean> | OneLimitOptions<boolean>,
): Limiter<unknown> {
  if (typeof options !== 'object' || options === null) {
    throw new TypeError("createLimiter needs options, such as { rate: '100/min' }");
  }
  const { store = memoryStore(), clock, metrics, ...rest } = options;
  const limits = limitsFrom(rest, store);
  const release = claim(store, limits, { clock, metrics });
  return new StoreLimiter(
    new Admitter(store, metrics, Bans.of(store)),
    new ChargeReader(limits, 'limits' in rest),
    release,
  );
}

/** @internal Checks options in either form. */
export function limitsFrom(
  options:
    | (LimitOptions & { name?: string | undefined })
    | { limits: Record<string, LimitOptions> },
  store: Store,
): Limit[] {
  if (typeof store?.consume !== 'function') {
    throw new TypeError('store must be a store object, such as memoryStore() gives');
  }
  return 'limits' in options ? manyLimits(options) : [oneLimit(options, store.shared)];
}

function oneLimit(
  { name, ...options }: LimitOptions & { name?: string | undefined },
  shared: boolean,
): Limit {
  if (shared && !name) {
    throw new TypeError(
      "a limiter on a shared store needs a name, such as name: 'login', to keep its buckets apart",
    );
  }
  return limitFrom(name ?? 'default', options);
}

function manyLimits({ limits, ...others }: { limits: Record<string, LimitOptions> }): Limit[] {
  const [stray] = Object.keys(others);
  if (stray !== undefined) {
    throw new TypeError(`"${stray}" cannot stand beside limits: put it in one of them`);
  }
  const entries = Object.entries(limits ?? {});
  if (entries.length === 0) throw new TypeError('limits must name at least one limit');
  return entries.map(([name, options]) => limitFrom(name, options));
}

function limitFrom(name: string, options: LimitOptions): Limit {
  if (typeof options !== 'object' || options === null) {
    throw new TypeError(`limit "${name}" must be an object, such as { rate: '100/min' }`);
  }
  const unknown = Object.keys(options)
    .filter((key) => !(LIMIT_KEYS as string[]).includes(key))
    .map((key) => ({ key, message: `is not one of the options ${LIMIT_KEYS.join(', ')}` }));
  const settings = readLimitOptions(options);
  if (!Array.isArray(settings) && unknown.length === 0) return defineLimit(name, settings);

  const problems = [...unknown, ...(Array.isArray(settings) ? settings : [])];
  const lines = problems.map(({ key, message }) => `limit "${name}": ${key}: ${message}`);
  throw new RangeError(lines.join('\n'));
}
