import type { FastifyReply, FastifyRequest } from 'fastify';
import type { Decision } from '../../core/decision.ts';
import { FastifyResponder } from './fastify-responder.ts';
import { Middleware } from './middleware.ts';
import { NodeRequest } from './node-http.ts';
import type { Next } from './node-responder.ts';
import type { Controls, Decided, MiddlewareOptions } from './options.ts';

declare module 'fastify' {
  interface FastifyRequest extends Decided {}
}

export type RateLimitOptions<Request> = MiddlewareOptions<Request> & {
  /** Sends the reply to a refused request. The status, Retry-After and the quota headers are already set. */
  onRefusal?: ((request: Request, reply: FastifyReply, decision: Decision) => unknown) | undefined;
};

export interface RateLimitHook<Request> extends Controls {
  (request: Request, reply: FastifyReply, done: Next): void;
}

/** A hook for `onRequest`, or for `preHandler` when the key needs the body or the user. */
export function rateLimit<Request extends FastifyRequest = FastifyRequest>(
  options: RateLimitOptions<Request>,
): RateLimitHook<Request> {
  const middleware = new Middleware<Request>(options);
  const { onRefusal } = options;
  const hook = (request: Request, reply: FastifyReply, done: Next): void => {
    const refuse = onRefusal && ((decision: Decision) => onRefusal(request, reply, decision));
    middleware.pass(
      new NodeRequest(request.raw, request),
      new FastifyResponder(request, reply, done, refuse),
    );
  };
  return Object.assign(hook, middleware.controls);
}
