import type { IncomingMessage, ServerResponse } from 'node:http';
import { Middleware } from './middleware.ts';
import { keepSlotsFor, NodeRequest, setQuotaOn, settleOn } from './node-http.ts';
import type { Closable, RateLimitOptions } from './options.ts';
import { ResponseCaller } from './response-caller.ts';

export type { RateLimitOptions };

type Next = (error?: unknown) => void;

export interface RateLimitHandler<Request> extends Closable {
  (request: Request, response: ServerResponse, next: Next): void;
}

class NextCaller extends ResponseCaller {
  constructor(
    response: ServerResponse,
    private readonly next: Next,
  ) {
    super(response);
  }

  override fail(error: unknown): void {
    this.next(error);
  }
}

/** Middleware for Express, and for plain node:http. It calls `next` with nothing, or with an error. */
export function rateLimit<Request extends IncomingMessage = IncomingMessage>(
  options: RateLimitOptions<Request>,
): RateLimitHandler<Request> {
  const middleware = new Middleware<Request>(options);
  const handler = (request: Request, response: ServerResponse, next: Next): void =>
    middleware.pass(
      new NodeRequest(request, request),
      new NextCaller(response, next),
      ({ quota, admission }) => {
        if (admission.isOpen) settleOn(response, admission);
        if (admission.holdsSlots) keepSlotsFor(response, admission);
        setQuotaOn(response, quota);
        next();
      },
    );
  return Object.assign(handler, { close: () => middleware.close() });
}
