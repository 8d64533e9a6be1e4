import { isDeepStrictEqual } from 'node:util';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { isMap } from '../../limiter/charges.ts';
import { inTwoSteps } from './fastify-body.ts';
import { ThrowingResponder } from './fastify-error.ts';
import {
  createHook,
  type RateLimitHook,
  type RateLimitOptions,
  type RefusalOption,
} from './fastify-hook.ts';
import type { Next } from './node-responder.ts';
import type { Controls, PolicyOptions } from './options.ts';
import type { ParsedFields } from './parsed-fields.ts';
import { RouteLimits, type RouteOptions } from './route-limits.ts';
import { readsBody } from './setup.ts';

const HOOKS = ['onRequest', 'preParsing', 'preValidation', 'preHandler'] as const;
type HookName = (typeof HOOKS)[number];

/** A request to any route, so its fields are not known by name. */
type AnyRequest = FastifyRequest<{
  Body: ParsedFields;
  Params: ParsedFields;
  Querystring: ParsedFields;
}>;

interface HookOption {
  /** When to decide. Use `preHandler` if a function needs the body. Default: `onRequest`. */
  hook?: HookName | undefined;
}

export type RouteRateLimit = RouteOptions<AnyRequest> & RefusalOption<AnyRequest> & HookOption;

export type RateLimitPluginOptions =
  | (RateLimitOptions<AnyRequest> & HookOption & { global?: boolean | undefined })
  | (RouteRateLimit & {
      /** Only the routes that have `config.rateLimit` are limited. */
      global: false;
    });

export interface PluginControls {
  /** The verbs, on the buckets of the routes that have no limit of their own. */
  readonly limiter: Controls['limiter'];
  /** The verbs of a route's own limit, by its `name` or as in `POST /login`. */
  limiterOf(name: string): Controls['limiter'];
}

type Hook = RateLimitHook<AnyRequest>;

interface Route {
  readonly method: string | readonly string[];
  readonly url?: string | undefined;
  readonly config?: { rateLimit?: RouteRateLimit | false | undefined } | undefined;
}

export function registerPlugin(app: FastifyInstance, options: RateLimitPluginOptions): void {
  const { global: isGlobal = true, hook: usualStage = 'onRequest', ...common } = options;
  const { policy } = common as Partial<PolicyOptions<AnyRequest>>;
  if (typeof isGlobal !== 'boolean') throw new TypeError('global must be true or false');
  if (policy && !isGlobal)
    throw new TypeError('with global: false the policy would limit nothing: use match in it');
  readHook(usualStage);
  const isBeforeBody = usualStage === 'onRequest' || usualStage === 'preParsing';
  const steps = isBeforeBody && policy?.settings && readsBody(policy.settings) && inTwoSteps();
  // Before a route's own hooks, since one that checks a password would otherwise be unlimited.
  if (steps) app.addHook('preValidation', steps.onParsed);
  const create = (given: RateLimitOptions<AnyRequest>): Hook =>
    createHook(given, steps ? steps.Responder : ThrowingResponder);
  const general = isGlobal ? create(common as RateLimitOptions<AnyRequest>) : undefined;
  const routes = new RouteLimits(common, create);

  const limitOf = (route: Route): [Hook | undefined, HookName] => {
    const given = route.config?.rateLimit;
    if (given === false) return [undefined, usualStage];
    if (given === undefined) return [general, usualStage];
    const { hook: stage = usualStage, ...own } = given ?? {};
    return [routes.of(placeOf(route), isMap(given) ? own : given), readHook(stage)];
  };

  // On the route and last, so that it follows the hooks that authenticate.
  const hasHook = Symbol('weirgate');
  const settingsRead = new Map<Route, unknown>();
  app.addHook('onRoute', (route) => {
    if (route.config && hasHook in route.config) return;
    checkSpelling(route);
    const [limit, stage] = limitOf(route);
    const setting = route.config?.rateLimit;
    settingsRead.set(route, isMap(setting) ? { ...setting } : setting);
    Object.assign(route, { config: { ...route.config, [hasHook]: true } });
    if (limit) Object.assign(route, { [stage]: [route[stage] ?? [], at(stage, limit)].flat() });
  });

  app.addHook('onReady', async () => {
    for (const [route, setting] of settingsRead)
      if (!isDeepStrictEqual(route.config?.rateLimit, setting))
        throw new TypeError(
          `${placeOf(route)}: an onRoute hook set config.rateLimit too late: add that hook before app.register(rateLimit)`,
        );
  });

  // `onRoute` misses unknown paths, and the routes that follow a `register` that is not awaited.
  const missedNoRoute = app.printRoutes() === '(empty tree)';
  // It also misses the scopes that were made before it, which may yet gain routes.
  const laterScopes = new WeakSet<object>([app]);
  app.addHook('onRegister', (scope) => {
    if (laterScopes.has(Object.getPrototypeOf(scope))) laterScopes.add(scope);
  });
  const limitMissed = (request: AnyRequest, reply: FastifyReply, done: Next): void => {
    // Fastify builds `routeOptions` afresh at each reading, so it is left alone if it can be.
    if (missedNoRoute && !request.is404 && laterScopes.has(request.server)) {
      done();
      return;
    }
    const route = request.routeOptions;
    const [limit, stage] = hasHook in route.config ? [] : limitOf(route);
    if (limit === undefined) done();
    else if (stage === usualStage) limit(request, reply, done);
    else done(new Error(`${placeOf(route)} has its own hook, so await app.register(rateLimit)`));
  };
  app.addHook(usualStage as 'onRequest', at(usualStage, limitMissed) as never);

  app.addHook('onClose', async () => {
    await Promise.all([general?.close(), routes.close()]);
  });
  if (!app.hasRequestDecorator('rateLimit')) app.decorateRequest('rateLimit', undefined);
  if (!Object.hasOwn(app, 'rateLimit')) {
    app.decorate('rateLimit', {
      get limiter() {
        if (general) return general.limiter;
        throw new TypeError('with global: false only routes have limits: use limiterOf(name)');
      },
      limiterOf: (name: string) => routes.named(name).limiter,
    });
  }
}

function readHook(name: HookName): HookName {
  if (HOOKS.includes(name)) return name;
  throw new RangeError(`hook must be one of ${HOOKS.join(', ')}`);
}

/** Fastify ignores the route options that it does not know, so the route would lack its limit. */
function checkSpelling(route: Route): void {
  const others = Object.keys(route.config ?? {}).filter((key) => key !== 'rateLimit');
  const stray = [...Object.keys(route), ...others].find((key) => /^rate[-_]?limit$/i.test(key));
  if (stray !== undefined)
    throw new TypeError(`${placeOf(route)}: "${stray}" would be ignored: write config.rateLimit`);
}

/**
 * Fastify serves HEAD with the handler of GET, and the root of a prefix with and without its
 * slash. Each of these is a route of its own, so they are given one name, and share buckets.
 */
function placeOf({ method, url = '' }: Route): string {
  const methods = [method].flat();
  const isGet = methods.includes('GET') || methods.includes('HEAD');
  return `${isGet ? 'GET' : methods.join(',')} ${url.replace(/(?<=.)\/$/, '')}`;
}

type Step = (request: AnyRequest, reply: FastifyReply, done: Next) => void;

/** A `preParsing` hook is also given the payload. */
function at(stage: HookName, step: Step): unknown {
  if (stage !== 'preParsing') return step;
  return (request: AnyRequest, reply: FastifyReply, _: unknown, done: Next) =>
    step(request, reply, done);
}
