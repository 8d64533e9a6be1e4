import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Decision } from '../../core/decision.ts';
import { Middleware } from './middleware.ts';
import { NodeRequest } from './node-http.ts';
import { NodeResponder } from './node-responder.ts';
import type { Controls, Decided, MiddlewareOptions } from './options.ts';

declare global {
  namespace Express {
    interface Request extends Decided {}
  }
}

export type RateLimitOptions<Request, Response = ServerResponse> = MiddlewareOptions<Request> & {
  /** Answers a refused request. The status, Retry-After and the quota headers are already set. */
  onRefusal?: ((request: Request, response: Response, decision: Decision) => unknown) | undefined;
};

export interface RateLimitHandler<Request, Response = ServerResponse> extends Controls {
  (request: Request, response: Response, next: (error?: unknown) => void): void;
}

// biome-ignore lint/suspicious/noTsIgnore: whether it is an error depends on what the user has installed.
/** @ts-ignore A user of plain node:http has no types for Express. */
type ExpressTypes = [import('express').Request, import('express').Response];

/** Middleware for Express, and for plain node:http. It calls `next` with nothing, or with an error. */
export function rateLimit(
  options: RateLimitOptions<ExpressTypes[0], ExpressTypes[1]>,
): RateLimitHandler<IncomingMessage>;
/** The same, for functions that take a request or a response of your own type. */
export function rateLimit<
  Request extends IncomingMessage = IncomingMessage,
  Response extends ServerResponse = ServerResponse,
>(options: RateLimitOptions<Request, Response>): RateLimitHandler<Request, Response>;
export function rateLimit<Request extends IncomingMessage, Response extends ServerResponse>(
  options: RateLimitOptions<Request, Response>,
): RateLimitHandler<Request, Response> {
  const middleware = new Middleware<Request>(options);
  const { onRefusal } = options;
  const handler = (request: Request, response: Response, next: (error?: unknown) => void): void => {
    const refuse = onRefusal && ((decision: Decision) => onRefusal(request, response, decision));
    middleware.pass(
      new NodeRequest(request, request),
      new NodeResponder(request, response, next, refuse),
    );
  };
  return Object.assign(handler, middleware.controls);
}
