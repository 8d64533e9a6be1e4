import type { FastifyReply, FastifyRequest } from 'fastify';
import type { HttpAnswer } from '../../http/answers.ts';
import { setQuota } from '../../http/quota-headers.ts';
import { Middleware } from './middleware.ts';
import { afterCall, keepSlotsFor, NodeRequest, settleOn } from './node-http.ts';
import type { Closable, RateLimitOptions } from './options.ts';
import { ResponseCaller } from './response-caller.ts';

export type { RateLimitOptions };

type Done = (error?: Error) => void;

export interface RateLimitHook<Request> extends Closable {
  (request: Request, reply: FastifyReply, done: Done): void;
}

/** Answers through the reply, so that other hooks and their headers still apply. */
class ReplyCaller extends ResponseCaller {
  constructor(
    private readonly reply: FastifyReply,
    private readonly done: Done,
  ) {
    super(reply.raw);
  }

  override send({ status, headers, body }: HttpAnswer): void {
    for (let i = 0; i < headers.length; i += 2)
      this.reply.header(headers[i] as string, headers[i + 1]);
    this.reply.code(status).send(Buffer.from(body, 'latin1'));
  }

  override fail(error: unknown): void {
    this.done(error as Error);
  }
}

/** A hook for `onRequest`, or for `preHandler` when the key needs the body or the user. */
export function rateLimit<Request extends FastifyRequest = FastifyRequest>(
  options: RateLimitOptions<Request>,
): RateLimitHook<Request> {
  const middleware = new Middleware<Request>(options);
  const hook = (request: Request, reply: FastifyReply, done: Done): void =>
    middleware.pass(
      new NodeRequest(request.raw, request),
      new ReplyCaller(reply, done),
      ({ quota, admission }) => {
        if (admission.isOpen) settleOn(reply.raw, admission);
        if (admission.holdsSlots) {
          const handled = keepSlotsFor(reply.raw, admission);
          for (const verb of ['send', 'hijack'] as const) afterCall(reply, verb, handled);
        }
        setQuota(
          quota,
          (name) => reply.getHeader(name),
          (name, value) => reply.header(name, value),
        );
        done();
      },
    );
  return Object.assign(hook, { close: () => middleware.close() });
}
