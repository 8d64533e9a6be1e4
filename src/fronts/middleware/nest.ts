import type { IncomingMessage } from 'node:http';
import { type CanActivate, type ExecutionContext, HttpException } from '@nestjs/common';
import type { Decision } from '../../core/decision.ts';
import { FastifyResponder } from './fastify-responder.ts';
import { Middleware } from './middleware.ts';
import { noteGuard, settingOf } from './nest-decorators.ts';
import { FieldResponder, type HttpCall, httpCallOf } from './nest-graphql.ts';
import type { NestRequest, NestResponse, RefusalOption } from './nest-types.ts';
import { NodeRequest } from './node-http.ts';
import { type Next, NodeResponder, type Refuse } from './node-responder.ts';
import type { Controls, MiddlewareOptions } from './options.ts';
import { RouteLimits } from './route-limits.ts';
import { jsonIn } from './stated-error.ts';

export { RateLimit, type RouteRateLimit, SkipRateLimit } from './nest-decorators.ts';

type LimitOptions<Request, Response> = MiddlewareOptions<Request> &
  RefusalOption<Request, Response>;

export type RateLimitOptions<Request, Response = NestResponse> = LimitOptions<Request, Response> & {
  /** Gives something truthy for a call that no limit applies to, such as one that is not HTTP. */
  skipContext?: ((context: ExecutionContext) => unknown) | undefined;
};

interface Limited<Request, Response> extends Controls, RefusalOption<Request, Response> {
  readonly middleware: Middleware<Request>;
}

function limitedBy<Request, Response>(
  options: LimitOptions<Request, Response>,
): Limited<Request, Response> {
  const middleware = new Middleware<Request>(options);
  return { ...middleware.controls, middleware, onRefusal: options.onRefusal };
}

/** A guard for NestJS on Express or Fastify. List it after the guard that authenticates. */
export class RateLimitGuard<Request extends object = NestRequest, Response = NestResponse>
  implements CanActivate, Controls
{
  readonly limiter: Controls['limiter'];
  readonly #name: string | undefined;
  readonly #general: Limited<Request, Response>;
  readonly #routes: RouteLimits<LimitOptions<Request, Response>, Limited<Request, Response>>;
  readonly #skipContext: RateLimitOptions<Request, Response>['skipContext'];

  constructor(options: RateLimitOptions<Request, Response>) {
    const { skipContext, ...common } = options ?? {};
    if (skipContext !== undefined && typeof skipContext !== 'function') {
      throw new TypeError('skipContext must be a function of the execution context');
    }
    this.#general = limitedBy<Request, Response>(options && common);
    this.#routes = new RouteLimits(common, limitedBy<Request, Response>);
    this.#name = options.name;
    this.#skipContext = skipContext;
    this.limiter = this.#general.limiter;
  }

  readonly close = async (): Promise<void> => {
    await Promise.all([this.#general.close(), this.#routes.close()]);
  };

  /** It stays pending for a request that has been answered, as NestJS would answer `false` again. */
  async canActivate(context: ExecutionContext): Promise<boolean> {
    if (this.#name !== undefined) noteGuard(context, this.#name);
    const [setting, place] = settingOf(context, this.#name);
    if (setting === false || (this.#skipContext && (await this.#skipContext(context)))) return true;
    const call = callOf(context);
    const limited = setting === true ? this.#general : this.#routes.of(place, setting);
    return new Promise((resolve, reject) => {
      const next: Next = (error) => (error ? reject(error) : resolve(true));
      pass(limited, call, context.getType() !== 'http', next);
    });
  }

  /** NestJS calls this on a guard that is one of its providers. */
  onApplicationShutdown(): Promise<void> {
    return this.close();
  }
}

/** The guard, for `@UseGuards` or `app.useGlobalGuards`. */
export function rateLimit<Request extends object = NestRequest, Response = NestResponse>(
  options: RateLimitOptions<Request, Response>,
): RateLimitGuard<Request, Response> {
  return new RateLimitGuard(options);
}

/** A call that cannot be limited is not let through unless the application says so. */
function callOf(context: ExecutionContext): HttpCall {
  const type = context.getType<string>();
  if (type === 'http') {
    const http = context.switchToHttp();
    return { request: http.getRequest(), response: http.getResponse() };
  }
  const call = type === 'graphql' && httpCallOf(context);
  if (call) return call;
  const lack = type === 'graphql' ? 'a GraphQL context without req and res' : `a ${type} call`;
  throw new TypeError(
    `weirgate/nest cannot limit ${lack}: skip it with @SkipRateLimit() or skipContext, and use createLimiter`,
  );
}

function pass<Request, Response>(
  { middleware, onRefusal }: Limited<Request, Response>,
  call: HttpCall,
  isField: boolean,
  next: Next,
): void {
  const { request, response } = call;
  const own =
    onRefusal &&
    ((decision: Decision) => onRefusal(request as Request, response as Response, decision));
  const refuse: Refuse = (decision, usual) => {
    if (own) return own(decision);
    // An exception lets the application's filters see it, but can carry only JSON.
    const body = jsonIn(usual);
    if (body) throw new HttpException(body, usual.status);
    return http.write(usual);
  };
  const http: NodeResponder =
    'raw' in response
      ? new FastifyResponder(request, response, next, refuse)
      : new NodeResponder(request, response, next, refuse);
  const message = 'raw' in request ? request.raw : request;
  middleware.pass(
    new NodeRequest(message as IncomingMessage, request as Request),
    isField ? new FieldResponder(http, call, own) : http,
  );
}
