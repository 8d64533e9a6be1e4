import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Context, MiddlewareHandler } from 'hono';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import type { Decision } from '../../core/decision.ts';
import { fromWire } from '../../core/text.ts';
import type { HttpAnswer } from '../../http/answers.ts';
import { type BodySource, webBody } from './body-sources.ts';
import { awaitHandler } from './handler-work.ts';
import { Middleware } from './middleware.ts';
import { NodeRequest, settleOn } from './node-http.ts';
import type { Awaitable, Controls, MiddlewareOptions } from './options.ts';
import { type Head, headersBesideBody, setHeaders, setQuotaAndCors, tighterOf } from './outcome.ts';
import { isGone, onEnd } from './response-end.ts';
import { WebRequest } from './web-request.ts';
import { CLIENT_CLOSED_REQUEST, WebResponder } from './web-responder.ts';
import { withUsualHeaders } from './web-response.ts';

declare module 'hono' {
  interface ContextVariableMap {
    /** Undefined if no limit applied. Of two limiters on one request, it is the tighter one's. */
    rateLimit: Decision | undefined;
  }
}

export type RateLimitOptions = MiddlewareOptions<Context> & {
  /** The address of the connection's peer. Default: from @hono/node-server. */
  address?: ((context: Context) => string | null | undefined) | undefined;
  /** Gives the response to a refused request. The context has its status, Retry-After and the quota headers. */
  onRefusal?:
    | ((context: Context, decision: Decision) => Awaitable<Response | undefined>)
    | undefined;
};

/** Under @hono/node-server, where the response itself says when it is over. */
class HonoNodeResponder extends WebResponder {
  constructor(
    request: Request,
    private readonly outgoing: ServerResponse,
  ) {
    super(request);
  }

  override get gone(): boolean {
    return isGone(this.outgoing);
  }

  override onEnd(listener: () => void): void {
    onEnd(this.outgoing, listener);
  }
}

export function rateLimit({ address, ...options }: RateLimitOptions): MiddlewareHandler & Controls {
  const middleware = new Middleware<Context>(options);
  const handler: MiddlewareHandler = async (context, next) => {
    const { incoming, outgoing } = nodeOf(context);
    const { raw } = context.req;
    const responder = outgoing ? new HonoNodeResponder(raw, outgoing) : new WebResponder(raw);
    const request =
      incoming && !address
        ? new NodeRequest(incoming, context, bodyOf)
        : new WebRequest(raw, context, () => address?.(context), bodyOf);
    const { admitted, answer, decision } = await responder.verdictOf(middleware, request);
    if (decision) context.set('rateLimit', tighterOf(context.get('rateLimit'), decision));
    if (answer) return respond(context, answer, decision, options.onRefusal);
    if (admitted === undefined) return new Response(null, { status: CLIENT_CLOSED_REQUEST });
    if (outgoing) {
      const { admission } = admitted;
      if (admission.awaitsAnswer) settleOn(outgoing, admission);
      if (!outgoing.headersSent) setQuotaAndCors(outgoing, admitted);
      const handled = awaitHandler(admitted);
      return handled ? next().finally(handled) : next();
    }
    const response = await responder.serve(admitted, () => next().then(() => context.res));
    if (response !== context.res) context.res = response;
    // Afterwards, so that they also reach a Response that the handler made itself.
    setQuotaAndCors(headOf(context), admitted);
    return undefined;
  };
  return Object.assign(handler, middleware.controls);
}

/** Of a form that it has read, Hono would give new bytes that do not fit the request's content type. */
const bodyOf = ({ req }: Context): BodySource =>
  webBody(req.raw, () =>
    Object.keys(req.bodyCache)[0] === 'formData' ? req.formData() : req.arrayBuffer(),
  );

async function respond(
  context: Context,
  answer: HttpAnswer,
  decision: Decision | undefined,
  onRefusal: RateLimitOptions['onRefusal'],
): Promise<Response> {
  const status = answer.status as ContentfulStatusCode;
  const pending: Head = {
    getHeader: () => undefined,
    setHeader: (name, value) => context.header(name, value),
  };
  if (onRefusal && decision?.allowed === false) {
    context.status(status);
    setHeaders(pending, headersBesideBody(answer));
    const own = await onRefusal(context, decision);
    // One that was not made through the context has none of its headers.
    if (own) return withUsualHeaders(own, answer);
  }
  setHeaders(pending, answer.headers);
  return answer.body === ''
    ? context.body(null, status)
    : context.body(fromWire(answer.body), status);
}

/** Under @hono/node-server. Going to these directly spares it building web Headers for every request. */
function nodeOf({ env }: Context): { incoming?: IncomingMessage; outgoing?: ServerResponse } {
  return env?.incoming?.socket ? env : {};
}

function headOf(context: Context): Head {
  return {
    getHeader: (name) => context.res.headers.get(name),
    setHeader(name, value) {
      try {
        context.res.headers.set(name, value);
      } catch {
        // A fetched response cannot be changed. This copies it, which is too slow to do every time.
        context.header(name, value);
      }
    },
  };
}
