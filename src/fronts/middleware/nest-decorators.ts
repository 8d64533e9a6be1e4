import { type CustomDecorator, type ExecutionContext, SetMetadata } from '@nestjs/common';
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

/** Gives a route, a controller or a resolver its own limit, in place of the guard's. */
export function RateLimit<Request = NestRequest, Response = NestResponse>(
  options: RouteRateLimit<Request, Response>,
): CustomDecorator {
  if (!isMap(options as unknown)) {
    throw new TypeError("RateLimit needs options, such as { rate: '5/min' }");
  }
  const { guard, ...own } = options;
  return SetMetadata(keyFor(guard), own);
}

/** Lifts every guard's limit, or that of the guard with this `name`. `false` undoes a controller's skip. */
export function SkipRateLimit(which: boolean | string = true): CustomDecorator {
  if (typeof which === 'string') return SetMetadata(keyFor(which), false);
  if (typeof which === 'boolean') return SetMetadata(keyFor(undefined), !which);
  throw new TypeError("SkipRateLimit takes nothing, false, or a guard's name");
}

/** What the decorators say, and a name for where they say it. A method outranks its class. */
export function settingOf(context: ExecutionContext, guard: string | undefined): [Setting, string] {
  const [owner, handler] = [context.getClass(), context.getHandler()];
  const on = (target: object): Setting | undefined =>
    Reflect.getMetadata(keyFor(guard), target) ?? Reflect.getMetadata(keyFor(undefined), target);
  const [ofMethod, ofClass] = [on(handler), on(owner)];
  // Two modules may each have a controller of this name.
  const path: unknown = Reflect.getMetadata('path', owner) ?? '/';
  const place = path === '/' ? owner.name : `${owner.name}(${path})`;
  if (ofMethod === undefined) return [ofClass ?? true, place];
  return ofMethod === true ? [ofClass || true, place] : [ofMethod, `${place}.${handler.name}`];
}
