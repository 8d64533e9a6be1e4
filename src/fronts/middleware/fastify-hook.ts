import type { FastifyReply, FastifyRequest } from 'fastify';
import type { Decision } from '../../core/decision.ts';
import type { FastifyResponder } from './fastify-responder.ts';
import { Middleware } from './middleware.ts';
import { NodeRequest } from './node-http.ts';
import type { Next } from './node-responder.ts';
import type { Controls, MiddlewareOptions } from './options.ts';

export interface RefusalOption<Request> {
  /** May answer a refused request. The status, Retry-After and the quota headers are already set. */
  onRefusal?: ((request: Request, reply: FastifyReply, decision: Decision) => unknown) | undefined;
}

export type RateLimitOptions<Request> = MiddlewareOptions<Request> & RefusalOption<Request>;

export interface RateLimitHook<Request> extends Controls {
  (request: Request, reply: FastifyReply, done: Next): void;
}

export function createHook<Request extends FastifyRequest>(
  options: RateLimitOptions<Request>,
  Responder: typeof FastifyResponder,
): RateLimitHook<Request> {
  const middleware = new Middleware<Request>(options);
  const { onRefusal } = options;
  const hook = (request: Request, reply: FastifyReply, done: Next): void => {
    const refuse = onRefusal && ((decision: Decision) => onRefusal(request, reply, decision));
    middleware.pass(
      new NodeRequest(request.raw, request),
      new Responder(request, reply, done, refuse),
    );
  };
  return Object.assign(hook, middleware.controls);
}
