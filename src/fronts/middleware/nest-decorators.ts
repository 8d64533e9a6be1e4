import {
  type CustomDecorator,
  type ExecutionContext,
  type NestInterceptor,
  UseInterceptors,
} from '@nestjs/common';
import { isMap } from '../../limiter/charges.ts';
import type { NestRequest, NestResponse, RefusalOption } from './nest-types.ts';
import type { RouteOptions } from './route-limits.ts';

export type RouteRateLimit<Request = NestRequest, Response = NestResponse> = RouteOptions<Request> &
  RefusalOption<Request, Response> & {
    /** The `name` of the one guard whose limit this replaces. Default: every guard's. */
    guard?: string | undefined;
  };

/** Options of its own, `false` for no limit, or `true` for the guard's. */
type Setting = object | boolean;

interface Class {
  readonly name: string;
}

const keyFor = (guard: string | undefined): string => `weirgate:${guard ?? ''}`;
/** The method's name as it was written, since another decorator may have wrapped its function. */
const METHOD = 'weirgate-method';

/** Gives a route, a controller or a resolver its own limit, in place of the guard's. */
export function RateLimit<Request = NestRequest, Response = NestResponse>(
  options: RouteRateLimit<Request, Response>,
): CustomDecorator {
  if (!isMap(options as unknown)) {
    throw new TypeError("RateLimit needs options, such as { rate: '5/min' }");
  }
  const { guard, ...own } = options;
  return decoratorFor(guard, own);
}

/** Lifts every guard's limit, or that of the guard with this `name`. `false` undoes a controller's skip. */
export function SkipRateLimit(which: boolean | string = true): CustomDecorator {
  if (typeof which === 'string') return decoratorFor(which, false);
  if (typeof which === 'boolean') return decoratorFor(undefined, !which);
  throw new TypeError("SkipRateLimit takes nothing, false, or a guard's name");
}

/** `SetMetadata` would let one decorator replace another in silence. */
function decoratorFor(guard: string | undefined, setting: Setting): CustomDecorator {
  const KEY = keyFor(guard);
  const decorate = (owner: object, method?: string | symbol, property?: PropertyDescriptor) => {
    const target: object = property?.value ?? owner;
    const name = String(method ?? (owner as { name?: string }).name);
    const earlier: Setting = Reflect.getOwnMetadata(KEY, target) ?? true;
    if (earlier !== true && setting !== true)
      throw new TypeError(
        `${name} has two decorators for one guard: for several rates, use limits`,
      );
    Reflect.defineMetadata(KEY, setting === true ? earlier : setting, target);
    if (method !== undefined) Reflect.defineMetadata(METHOD, name, target);
    giveOrdinal((typeof owner === 'function' ? owner : owner.constructor) as Class);
    if (guard !== undefined && setting !== false)
      UseInterceptors(insistingOn(guard))(owner, method as string, property as PropertyDescriptor);
  };
  return Object.assign(decorate, { KEY });
}

/** By class and then by method, the names of the guards that have run there. */
const guardsSeen = new WeakMap<object, Map<object, Set<string>>>();

export function noteGuard(context: ExecutionContext, guard: string): void {
  const [owner, handler] = [context.getClass(), context.getHandler()];
  const byMethod = guardsSeen.get(owner) ?? new Map<object, Set<string>>();
  if (byMethod.get(handler)?.has(guard)) return;
  guardsSeen.set(owner, byMethod.set(handler, new Set(byMethod.get(handler)).add(guard)));
}

/** Interceptors follow all guards, so one can tell that a limit's guard is not on its route. */
function insistingOn(guard: string): NestInterceptor {
  return {
    intercept(context, next) {
      const hasRun = guardsSeen.get(context.getClass())?.get(context.getHandler())?.has(guard);
      if (hasRun || settingOf(context, guard)[0] === false) return next.handle();
      throw new TypeError(
        `${context.getClass().name}: @RateLimit is for "${guard}", but no guard of this route has that name`,
      );
    },
  };
}

/** A subclass outranks its base, even where only the base names the guard. */
function settingOn(target: object | null, guard: string | undefined): Setting | undefined {
  if (target === null || target === Function.prototype) return undefined;
  return (
    Reflect.getOwnMetadata(keyFor(guard), target) ??
    Reflect.getOwnMetadata(keyFor(undefined), target) ??
    settingOn(Object.getPrototypeOf(target), guard)
  );
}

/** What the decorators say, and a name for where they say it. A method outranks its class. */
export function settingOf(context: ExecutionContext, guard: string | undefined): [Setting, string] {
  const [owner, handler] = [context.getClass(), context.getHandler()];
  const [ofMethod, ofClass] = [settingOn(handler, guard), settingOn(owner, guard)];
  const place = placeOf(owner);
  if (ofMethod === undefined) return [ofClass ?? true, place];
  if (ofMethod === true) return [ofClass || true, place];
  return [ofMethod, `${place}.${Reflect.getMetadata(METHOD, handler)}`];
}

/** Where `@Controller` keeps its path, host and version. */
const ROUTING = ['path', 'host', '__version__'];
const places = new WeakMap<object, string>();

/** Two modules may each have a controller of one name. */
function placeOf(owner: Class): string {
  const known = places.get(owner);
  if (known !== undefined) return known;
  const routing = ROUTING.flatMap((key) => Reflect.getMetadata(key, owner) ?? []).map(String);
  const where = routing.filter((each) => each !== '/').join();
  const ordinal = ordinals.get(owner) ?? 1;
  const name = ordinal > 1 ? `${owner.name}#${ordinal}` : owner.name;
  const place = where ? `${name}(${where})` : name;
  places.set(owner, place);
  return place;
}

const ordinals = new WeakMap<Class, number>();
const countsByName = new Map<string, number>();

/**
 * A guard cannot see the prefix that RouterModule gives. So classes of one name are numbered as they
 * are decorated, an order that is the same in every process.
 */
function giveOrdinal(owner: Class): void {
  if (ordinals.has(owner)) return;
  const ordinal = (countsByName.get(owner.name) ?? 0) + 1;
  countsByName.set(owner.name, ordinal);
  ordinals.set(owner, ordinal);
}
