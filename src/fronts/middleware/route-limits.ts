import { isDeepStrictEqual } from 'node:util';
import { LIMIT_KEYS } from '../../algorithms/limit-options.ts';
import { isMap } from '../../limiter/charges.ts';
import type { PlannedLimitOptions } from '../../limiter/types.ts';
import type { CommonOptions, Controls, InlineOptions, MiddlewareOptions } from './options.ts';

/** What a route may say for itself. What it leaves out is as in the plugin or the guard. */
export type RouteOptions<Request> = object &
  CommonOptions<Request> &
  Partial<InlineOptions<Request>>;

type Written = Readonly<Record<string, unknown>>;

/** The limits of a plugin or a guard, and those of the routes that have their own. */
export class RouteLimits<Options extends object, Limited extends Controls> {
  private readonly byName = new Map<string, { own: object; limited: Limited }>();

  constructor(
    private readonly common: object,
    private readonly create: (options: Options) => Limited,
  ) {}

  /** Routes with one name share their buckets. `place` names a route that gives no name. */
  of(place: string, own: object): Limited {
    if (!isMap(own)) {
      throw new TypeError(`${place}: a route's limit must be options, such as { rate: '5/min' }`);
    }
    const name = String(own.name ?? place);
    const known = this.byName.get(name);
    if (known && isDeepStrictEqual(known.own, own)) return known.limited;
    try {
      if (known) throw new TypeError(`another route has other options under the name "${name}"`);
      const limited = this.create(merged(this.common as Written, own, name) as Options);
      this.byName.set(name, { own, limited });
      return limited;
    } catch (error) {
      throw new TypeError(`${place}: ${(error as Error).message}`, { cause: error });
    }
  }

  named(name: string): Limited {
    const known = this.byName.get(name);
    if (known) return known.limited;
    throw new RangeError(`no route has a limit named "${name}"`);
  }

  async close(): Promise<void> {
    await Promise.all([...this.byName.values()].map(({ limited }) => limited.close()));
  }
}

const ONE_LIMIT: readonly string[] = [...LIMIT_KEYS, 'plans'];
const KEPT_WITH_NEW_RATE: readonly (keyof PlannedLimitOptions)[] = ['algorithm', 'ban', 'shadow'];
const WHOLE_LIMIT = ['rate', 'max', 'algorithm', 'limits'] as const;

function merged(common: Written, own: Written, name: string): MiddlewareOptions<never> {
  if (common.policy !== undefined) {
    throw new TypeError("with a policy, write a route's limit in that policy");
  }
  const stated = Object.entries(own).filter(([, value]) => value !== undefined);
  const inherited = Object.entries(common).filter(([key]) => isInherited(key, common, own));
  const { name: _, limits, ...options } = Object.fromEntries([...inherited, ...stated]);
  // The names keep a route's buckets apart from all others on the same store.
  const owner = isMap(common.limits) ? Object.keys(common.limits).sort().join() : common.name;
  const whole = own.name ?? (owner ? `${owner} ${name}` : name);
  if (!isMap(limits)) return { ...options, name: whole } as MiddlewareOptions<never>;
  const renamed = Object.entries(limits).map(([each, limit]) => [`${whole} ${each}`, limit]);
  return { ...options, limits: Object.fromEntries(renamed) };
}

/** A general `burst` or plan would undo a route's stricter rate, so a new limit starts afresh. */
function isInherited(key: string, common: Written, own: Written): boolean {
  if (WHOLE_LIMIT.every((each) => own[each] === undefined)) return true;
  const isOnlyNewRate = own.rate !== undefined && common.rate !== undefined && !own.algorithm;
  if (isOnlyNewRate && KEPT_WITH_NEW_RATE.some((kept) => kept === key)) return true;
  return !ONE_LIMIT.includes(key) && key !== 'limits' && key !== 'priority';
}
