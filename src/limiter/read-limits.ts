import { Allowances, type Change, NUMBER_KEYS } from '../algorithms/allowances.ts';
import { LIMIT_KEYS, type Problem } from '../algorithms/limit-options.ts';
import { type Allowance, type Limit, UNLIMITED } from '../core/limit.ts';
import { CANNOT_PRICE } from '../core/money.ts';
import type { Store } from '../core/store.ts';
import { isMap } from './charges.ts';
import type { PlannedLimit } from './plans.ts';
import type { PlannedLimitOptions } from './types.ts';

/** Checks options in either form. */
export function readLimits(
  options:
    | (PlannedLimitOptions & { name?: string | undefined })
    | { limits: Record<string, PlannedLimitOptions> },
  store: Store,
): PlannedLimit[] {
  if (typeof store?.consume !== 'function') {
    throw new TypeError('store must be a store object, such as memoryStore() gives');
  }
  return 'limits' in options ? manyLimits(options) : [oneLimit(options, store.shared)];
}

function oneLimit(
  { name, ...options }: PlannedLimitOptions & { name?: string | undefined },
  shared: boolean,
): PlannedLimit {
  if (typeof (name ?? '') !== 'string') {
    throw new TypeError(
      "name must be a string, such as 'login'. For a bucket for each caller, use a key",
    );
  }
  if (shared && !name) {
    throw new TypeError(
      "a limiter on a shared store needs a name, such as name: 'login', to keep its buckets apart",
    );
  }
  return limitFrom(name ?? 'default', options);
}

function manyLimits({
  limits,
  ...others
}: {
  limits: Record<string, PlannedLimitOptions>;
}): PlannedLimit[] {
  const [stray] = Object.keys(others);
  if (stray !== undefined) {
    throw new TypeError(`"${stray}" cannot stand beside limits: put it in one of them`);
  }
  const entries = Object.entries(limits ?? {});
  if (entries.length === 0) throw new TypeError('limits must name at least one limit');
  return entries.map(([name, options]) => limitFrom(name, options));
}

function limitFrom(name: string, options: PlannedLimitOptions): PlannedLimit {
  if (typeof options !== 'object' || options === null) {
    throw new TypeError(`limit "${name}" must be an object, such as { rate: '100/min' }`);
  }
  const problems = straysIn(options, [...LIMIT_KEYS, 'plans']);
  const allowances = new Allowances(name, options);
  const limit = allowances.stated();
  const plans = new Map<string, Allowance>();
  if (Array.isArray(limit)) problems.push(...limit);
  else if ((limit as Limit).currency) problems.push({ key: 'rate', message: CANNOT_PRICE });
  else problems.push(...addPlans(plans, options.plans ?? {}, allowances));
  if (problems.length === 0) return { limit: limit as Limit, plans };

  const lines = problems.map(({ key, message }) => `limit "${name}": ${key}: ${message}`);
  throw new RangeError(lines.join('\n'));
}

function* addPlans(
  plans: Map<string, Allowance>,
  written: unknown,
  allowances: Allowances,
): Generator<Problem> {
  if (!isMap(written)) {
    yield { key: 'plans', message: "must be a map, such as { pro: { rate: '1000/min' } }" };
    return;
  }
  for (const [plan, change] of Object.entries(written)) {
    const path = `plans.${plan}`;
    if (plans.has(plan.toLowerCase())) {
      yield { key: path, message: 'is given twice, in two letter cases' };
    } else if (change !== UNLIMITED && !isMap(change)) {
      yield { key: path, message: "must be 'unlimited', or a map such as { rate: '1000/min' }" };
    } else {
      const strays = isMap(change) ? straysIn(change, NUMBER_KEYS) : [];
      const allowance = strays.length > 0 ? strays : allowances.stated(change as Change);
      if (!Array.isArray(allowance)) plans.set(plan.toLowerCase(), allowance);
      else yield* allowance.map(({ key, message }) => ({ key: `${path}.${key}`, message }));
    }
  }
}

function straysIn(options: object, known: readonly string[]): Problem[] {
  return Object.keys(options)
    .filter((key) => !known.includes(key))
    .map((key) => ({ key, message: `is not one of the options ${known.join(', ')}` }));
}
