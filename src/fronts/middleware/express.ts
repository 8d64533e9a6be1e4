import type { IncomingMessage, ServerResponse } from 'node:http';
import { ResponseCaller } from '../../http/caller.ts';
import { Middleware } from './middleware.ts';
import { keepSlotsFor, NODE_ORIGIN, setQuotaOn, settleOn } from './node-http.ts';
import type { Closable, RateLimitOptions } from './options.ts';

export type { RateLimitOptions };

type Next = (error?: unknown) => void;

export interface RateLimitHandler<Request> extends Closable {
  (request: Request, response: ServerResponse, next: Next): void;
}

class NextCaller extends ResponseCaller {
  private readonly next: Next;

  constructor(response: ServerResponse, next: Next) {
    super(response);
    this.next = next;
  }

  override fail(error: unknown): void {
    this.next(error);
  }
}

/** Middleware for Express, and for plain node:http. It calls `next` with nothing, or with an error. */
export function rateLimit<Request extends IncomingMessage = IncomingMessage>(
  options: RateLimitOptions<Request>,
): RateLimitHandler<Request> {
  const middleware = new Middleware<Request>(options, NODE_ORIGIN);
  const handler = (request: Request, response: ServerResponse, next: Next): void =>
    middleware.admit(request, new NextCaller(response, next), (quota, _, tab) => {
      if (tab) settleOn(response, tab);
      if (tab?.holdsSlots) keepSlotsFor(response, tab);
      setQuotaOn(response, quota);
      next();
    });
  return Object.assign(handler, { close: () => middleware.close() });
}
