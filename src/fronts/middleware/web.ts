import type { Decision } from '../../core/decision.ts';
import { Middleware } from './middleware.ts';
import type { Awaitable, Controls, Decided, MiddlewareOptions } from './options.ts';
import { noteDecision, setQuotaAndCors } from './outcome.ts';
import { checkFunction } from './questions.ts';
import { WebRequest } from './web-request.ts';
import { CLIENT_CLOSED_REQUEST, WebResponder } from './web-responder.ts';
import { changed, responseOf, withUsualHeaders } from './web-response.ts';

/** `Rest` is whatever the server passes after the request. */
export type RateLimitOptions<
  Req = Request,
  Rest extends unknown[] = [],
> = MiddlewareOptions<Req> & {
  /** The caller's address. It is needed unless every limit has a `key`. */
  address?: ((request: Req, ...rest: Rest) => string | null | undefined) | undefined;
  /** Gives the response to a refused request, which gains Retry-After and the quota headers. */
  onRefusal?: ((request: Req, decision: Decision) => Awaitable<Response | undefined>) | undefined;
};

export interface RateLimitedHandler<Req, Rest extends unknown[]> extends Controls {
  (request: Req, ...rest: Rest): Promise<Response>;
}

/** Limits a fetch-style handler, such as a Next.js route's, or one for Bun, Deno or Workers. */
export function withRateLimit<Req extends Request = Request, Rest extends unknown[] = []>(
  options: RateLimitOptions<Req, Rest>,
  handler: (request: Req & Decided, ...rest: Rest) => Awaitable<Response>,
): RateLimitedHandler<Req, Rest> {
  checkFunction('the handler', handler);
  const { address, ...common } = options;
  const middleware = new Middleware<Req>(common);
  if (middleware.needsAddress && typeof address !== 'function') {
    middleware.controls.close();
    throw new TypeError(
      "a Request does not have its caller's address: give the option address, or a key",
    );
  }
  const limited = async (request: Req, ...rest: Rest): Promise<Response> => {
    const responder = new WebResponder(request);
    const sent = new WebRequest(request, request, () => address?.(request, ...rest));
    const { admitted, answer, decision } = await responder.verdictOf(middleware, sent);
    noteDecision(request, decision);
    if (admitted) {
      const response = await responder.serve(admitted, () => handler(request, ...rest));
      return response && changed(response, (head) => setQuotaAndCors(head, admitted));
    }
    if (answer === undefined) return new Response(null, { status: CLIENT_CLOSED_REQUEST });
    const own = decision?.allowed === false && (await options.onRefusal?.(request, decision));
    return own ? withUsualHeaders(own, answer) : responseOf(answer);
  };
  return Object.assign(limited, middleware.controls);
}
