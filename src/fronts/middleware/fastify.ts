import type { FastifyInstance, FastifyRequest } from 'fastify';
import { createHook, type RateLimitHook, type RateLimitOptions } from './fastify-hook.ts';
import {
  type PluginControls,
  type RateLimitPluginOptions,
  type RouteRateLimit,
  registerPlugin,
} from './fastify-plugin.ts';
import { FastifyResponder } from './fastify-responder.ts';
import type { Decided } from './options.ts';

export { RateLimitError } from './fastify-error.ts';
export type { RateLimitHook, RateLimitOptions, RateLimitPluginOptions, RouteRateLimit };

declare module 'fastify' {
  interface FastifyRequest extends Decided {}
  interface FastifyInstance {
    rateLimit: PluginControls;
  }
  interface FastifyContextConfig {
    /** A limit in place of the plugin's, or `false` for none. */
    rateLimit?: RouteRateLimit | false | undefined;
  }
}

/** A hook for `onRequest`, or for `preHandler` when the key needs the body or the user. */
export function rateLimit<Request extends FastifyRequest = FastifyRequest>(
  options: RateLimitOptions<Request>,
): RateLimitHook<Request>;
/** The plugin, for `app.register(rateLimit, options)`. */
export function rateLimit(app: FastifyInstance, options: RateLimitPluginOptions): Promise<void>;
export function rateLimit(
  first: FastifyInstance | RateLimitOptions<FastifyRequest>,
  options?: RateLimitPluginOptions,
): RateLimitHook<FastifyRequest> | Promise<void> {
  if (options === undefined)
    return createHook(first as RateLimitOptions<FastifyRequest>, FastifyResponder);
  return new Promise((resolve) => resolve(registerPlugin(first as FastifyInstance, options)));
}

// Fastify's documented marks for a plugin whose hooks apply outside its own scope.
Object.assign(rateLimit, {
  [Symbol.for('skip-override')]: true,
  [Symbol.for('fastify.display-name')]: 'weirgate',
  [Symbol.for('plugin-meta')]: { name: 'weirgate' },
});
