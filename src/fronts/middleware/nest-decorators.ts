import type { CustomDecorator, ExecutionContext } from '@nestjs/common';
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

const keyFor = (guard: string | undefined): string => `weirgate:${guard ?? ''}`;
/** The method's name as it was written, since another decorator may have wrapped its function. */
const METHOD = 'weirgate-method';
/** The names of the guards that a method or a class gives limits to. */
const GUARDS = 'weirgate-guards';

/** The names of the guards that have been made, against which a decorator's `guard` is checked. */
export const guardNames = new Set<string>();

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
  const decorate = (
    owner: object,
    method?: string | symbol,
    { value }: PropertyDescriptor = {},
  ) => {
    const target: object = value ?? owner;
    const name = String(method ?? (owner as { name?: string }).name);
    const earlier: Setting = Reflect.getOwnMetadata(KEY, target) ?? true;
    if (earlier !== true && setting !== true)
      throw new TypeError(
        `${name} has two decorators for one guard: for several rates, use limits`,
      );
    Reflect.defineMetadata(KEY, setting === true ? earlier : setting, target);
    if (method !== undefined) Reflect.defineMetadata(METHOD, name, target);
    if (guard !== undefined && setting !== false)
      Reflect.defineMetadata(GUARDS, [...guardsOf(target), guard], target);
  };
  return Object.assign(decorate, { KEY });
}

const guardsOf = (target: object): string[] => Reflect.getMetadata(GUARDS, target) ?? [];

/** What the decorators say, and a name for where they say it. A method outranks its class. */
export function settingOf(context: ExecutionContext, guard: string | undefined): [Setting, string] {
  const [owner, handler] = [context.getClass(), context.getHandler()];
  const unknown = [...guardsOf(handler), ...guardsOf(owner)].find((name) => !guardNames.has(name));
  if (unknown !== undefined)
    throw new TypeError(
      `${owner.name}: @RateLimit is for "${unknown}", but no guard has that name`,
    );
  const on = (target: object): Setting | undefined =>
    Reflect.getMetadata(keyFor(guard), target) ?? Reflect.getMetadata(keyFor(undefined), target);
  const [ofMethod, ofClass] = [on(handler), on(owner)];
  const place = placeOf(owner);
  if (ofMethod === undefined) return [ofClass ?? true, place];
  if (ofMethod === true) return [ofClass || true, place];
  return [ofMethod, `${place}.${Reflect.getMetadata(METHOD, handler)}`];
}

/** Where `@Controller` keeps its path, host and version. */
const ROUTING = ['path', 'host', '__version__'];
const places = new WeakMap<object, string>();

/** Two modules may each have a controller of one name. */
function placeOf(owner: { readonly name: string }): string {
  const known = places.get(owner);
  if (known !== undefined) return known;
  const routing = ROUTING.flatMap((key) => Reflect.getMetadata(key, owner) ?? []).map(String);
  const where = routing.filter((each) => each !== '/').join();
  const place = where ? `${owner.name}(${where})` : owner.name;
  places.set(owner, place);
  return place;
}
