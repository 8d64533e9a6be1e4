import type { FastifyReply, FastifyRequest } from 'fastify';
import type { HttpAnswer } from '../../http/answers.ts';
import { ResponseCaller } from '../../http/caller.ts';
import { setQuota } from '../../http/quota-headers.ts';
import { Middleware, type Origin } from './middleware.ts';
import { afterCall, keepSlotsFor, NODE_ORIGIN, settleOn } from './node-http.ts';
import type { Closable, RateLimitOptions } from './options.ts';

export type { RateLimitOptions };

type Done = (error?: Error) => void;

export interface RateLimitHook<Request> extends Closable {
  (request: Request, reply: FastifyReply, done: Done): void;
}

const ORIGIN: Origin<FastifyRequest> = {
  peer: ({ raw }) => NODE_ORIGIN.peer(raw),
  forwardedFor: ({ raw }) => NODE_ORIGIN.forwardedFor(raw),
};

/** Answers through the reply, so that other hooks and their headers still apply. */
class ReplyCaller extends ResponseCaller {
  private readonly reply: FastifyReply;
  private readonly done: Done;

  constructor(reply: FastifyReply, done: Done) {
    super(reply.raw);
    this.reply = reply;
    this.done = done;
  }

  override send({ status, headers, body }: HttpAnswer): void {
    for (let i = 0; i < headers.length; i += 2)
      this.reply.header(headers[i] as string, headers[i + 1]);
    this.reply.code(status).send(Buffer.from(body));
  }

  override fail(error: unknown): void {
    this.done(error as Error);
  }
}

/** A hook for `onRequest`, or for `preHandler` when the key needs the body or the user. */
export function rateLimit<Request extends FastifyRequest = FastifyRequest>(
  options: RateLimitOptions<Request>,
): RateLimitHook<Request> {
  const middleware = new Middleware<Request>(options, ORIGIN);
  const hook = (request: Request, reply: FastifyReply, done: Done): void =>
    middleware.admit(request, new ReplyCaller(reply, done), (quota, _, tab) => {
      if (tab) settleOn(reply.raw, tab);
      if (tab?.holdsSlots) {
        const handled = keepSlotsFor(reply.raw, tab);
        for (const verb of ['send', 'hijack'] as const) afterCall(reply, verb, handled);
      }
      setQuota(
        quota,
        (name) => reply.getHeader(name),
        (name, value) => reply.header(name, value),
      );
      done();
    });
  return Object.assign(hook, { close: () => middleware.close() });
}
