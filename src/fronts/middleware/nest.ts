import type { IncomingMessage, ServerResponse } from 'node:http';
import { type CanActivate, type ExecutionContext, HttpException } from '@nestjs/common';
import type { Decision } from '../../core/decision.ts';
import { fromWire } from '../../core/text.ts';
import type { HttpAnswer } from '../../http/answers.ts';
import { FastifyResponder, type Reply } from './fastify-responder.ts';
import { Middleware } from './middleware.ts';
import { NodeRequest } from './node-http.ts';
import { type Next, NodeResponder, type Refuse } from './node-responder.ts';
import type { Controls, MiddlewareOptions } from './options.ts';

export type RateLimitOptions<Request, Response = ServerResponse> = MiddlewareOptions<Request> & {
  /** Throws an exception of your own for a refused request, or answers it. Its headers are already set. */
  onRefusal?: ((request: Request, response: Response, decision: Decision) => unknown) | undefined;
};

/** A guard for NestJS on Express or Fastify. List it after the guard that authenticates. */
export class RateLimitGuard<Request extends object = IncomingMessage, Response = ServerResponse>
  implements CanActivate, Controls
{
  readonly limiter: Controls['limiter'];
  readonly close: Controls['close'];
  readonly #middleware: Middleware<Request>;
  readonly #onRefusal: RateLimitOptions<Request, Response>['onRefusal'];

  constructor(options: RateLimitOptions<Request, Response>) {
    this.#middleware = new Middleware<Request>(options);
    this.#onRefusal = options.onRefusal;
    this.limiter = this.#middleware.controls.limiter;
    this.close = this.#middleware.controls.close;
  }

  /** It stays pending for a request that has been answered, as NestJS would answer `false` again. */
  canActivate(context: ExecutionContext): Promise<boolean> {
    return new Promise((resolve, reject) => {
      if (context.getType() !== 'http') {
        throw new TypeError(
          `weirgate/nest guards HTTP routes: for ${context.getType()}, use createLimiter`,
        );
      }
      const http = context.switchToHttp();
      const request = http.getRequest<Request & { raw?: IncomingMessage }>();
      const response = http.getResponse<ServerResponse | Reply>();
      const next: Next = (error) => (error ? reject(error) : resolve(true));
      const refuse: Refuse = (decision, usual) => {
        if (this.#onRefusal) return this.#onRefusal(request, response as Response, decision);
        // An exception lets the application's filters see it, but can carry only JSON.
        const body = jsonIn(usual);
        if (body) throw new HttpException(body, usual.status);
        return responder.write(usual);
      };
      const responder: NodeResponder =
        'raw' in response
          ? new FastifyResponder(request, response, next, refuse)
          : new NodeResponder(request, response, next, refuse);
      const message = 'raw' in response ? request.raw : request;
      this.#middleware.pass(new NodeRequest(message as IncomingMessage, request), responder);
    });
  }

  /** NestJS calls this on a guard that is one of its providers. */
  onApplicationShutdown(): Promise<void> {
    return this.close();
  }
}

/** The guard, for `@UseGuards` or `app.useGlobalGuards`. */
export function rateLimit<Request extends object = IncomingMessage, Response = ServerResponse>(
  options: RateLimitOptions<Request, Response>,
): RateLimitGuard<Request, Response> {
  return new RateLimitGuard(options);
}

function jsonIn({ headers, body }: HttpAnswer): object | undefined {
  if (headers[headers.indexOf('content-type') + 1] !== 'application/json') return undefined;
  try {
    const value: unknown = JSON.parse(fromWire(body));
    return typeof value === 'object' && value !== null ? value : undefined;
  } catch {
    return undefined;
  }
}
