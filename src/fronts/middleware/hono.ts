import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Context, MiddlewareHandler } from 'hono';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import { fromWire } from '../../core/text.ts';
import type { HttpAnswer } from '../../http/answers.ts';
import type { Caller } from '../../http/caller.ts';
import type { Passage } from '../../http/gate.ts';
import { setQuota } from '../../http/quota-headers.ts';
import { type Address, parseAddress } from '../../policy/address.ts';
import { type AppRequest, Middleware } from './middleware.ts';
import { NodeRequest, setQuotaOn, settleOn } from './node-http.ts';
import type { Closable, RateLimitOptions as Options } from './options.ts';
import { isGone, onEnd } from './response-end.ts';

export type RateLimitOptions = Options<Context> & {
  /** The address of the connection's peer. Default: from @hono/node-server. */
  address?: ((context: Context) => string | undefined) | undefined;
};

/** A request may go on, or has an answer, or its caller has left. */
type Verdict = Passage | HttpAnswer | 'gone';

class ContextCaller implements Caller {
  /** Off Node, what is left to do when the response is over. */
  end: (() => void) | undefined = undefined;
  send: (verdict: Verdict) => void = () => {};
  fail: (error: unknown) => void = () => {};

  constructor(private readonly context: Context) {}

  // Node's adapter makes the signal only when it is asked for, so only a queued request does.
  get gone(): boolean {
    const { outgoing } = nodeOf(this.context);
    const gone = outgoing !== undefined && isGone(outgoing);
    if (gone) this.send('gone');
    return gone;
  }

  onEnd(listener: () => void): void {
    const { outgoing } = nodeOf(this.context);
    if (outgoing) {
      onEnd(outgoing, listener);
    } else {
      this.end = listener;
      this.context.req.raw.signal.addEventListener('abort', listener);
    }
  }

  onGone(listener: () => void): () => void {
    const { signal } = this.context.req.raw;
    const leave = (): void => {
      listener();
      this.send('gone');
    };
    if (signal.aborted) leave();
    signal.addEventListener('abort', leave);
    return () => signal.removeEventListener('abort', leave);
  }
}

const CLIENT_CLOSED_REQUEST = 499;

export function rateLimit({ address, ...options }: RateLimitOptions): MiddlewareHandler & Closable {
  const middleware = new Middleware<Context>(options);
  const handler: MiddlewareHandler = async (context, next) => {
    const caller = new ContextCaller(context);
    const verdict = await new Promise<Verdict>((resolve, reject) => {
      caller.send = resolve;
      caller.fail = reject;
      middleware.pass(requestOf(context, address), caller, resolve);
    });
    if (verdict === 'gone' || 'status' in verdict) {
      caller.end?.();
      if (verdict === 'gone') return new Response(null, { status: CLIENT_CLOSED_REQUEST });
      const { status, headers, body } = verdict;
      for (let i = 0; i < headers.length; i += 2)
        context.header(headers[i] as string, headers[i + 1]);
      return context.body(fromWire(body), status as ContentfulStatusCode);
    }
    const { admission, quota } = verdict;
    const handled = admission.holdsSlots ? admission.awaitHandler() : undefined;
    const { outgoing } = nodeOf(context);
    if (outgoing) {
      if (admission.isOpen) settleOn(outgoing, admission);
      setQuotaOn(outgoing, quota);
      return handled ? next().finally(handled) : next();
    }
    try {
      await next();
    } catch (error) {
      caller.end?.();
      throw error;
    } finally {
      handled?.();
    }
    admission.settle((name) => context.res.headers.get(name), context.res.status);
    if (caller.end) context.res = whenSent(context.res, caller.end);
    // Afterwards, so that they also reach a Response that the handler made itself.
    setQuota(
      quota,
      (name) => context.res.headers.get(name),
      (name, value) => setHeader(context, name, value),
    );
    return undefined;
  };
  return Object.assign(handler, { close: () => middleware.close() });
}

/** Under @hono/node-server. Going to these directly spares it building web Headers for every request. */
function nodeOf({ env }: Context): { incoming?: IncomingMessage; outgoing?: ServerResponse } {
  return env?.incoming?.socket ? env : {};
}

/** The same response, which calls `end` once its body has been read or given up. */
function whenSent(response: Response, end: () => void): Response {
  if (response.body === null) {
    end();
    return response;
  }
  const { readable, writable } = new TransformStream();
  response.body.pipeTo(writable).then(end, end);
  return new Response(readable, response);
}

function setHeader(context: Context, name: string, value: string): void {
  try {
    context.res.headers.set(name, value);
  } catch {
    // A fetched response cannot be changed. This copies it, which is too slow to do every time.
    context.header(name, value);
  }
}

function requestOf(context: Context, address: RateLimitOptions['address']): AppRequest<Context> {
  const { incoming } = nodeOf(context);
  if (incoming && !address) return new NodeRequest(incoming, context);
  const { req } = context;
  return {
    native: context,
    method: req.method,
    target: req.path,
    authority: req.header('host'),
    forwardedFor: req.header('x-forwarded-for'),
    get rawHeaders(): string[] {
      return [...req.raw.headers].flat();
    },
    // Only a limit that needs the address asks for it.
    get peer(): Address {
      const peer = parseAddress(address?.(context) ?? '');
      if (peer) return peer;
      throw new Error(
        "weirgate cannot tell the caller's address here: give the option address, or a key",
      );
    },
  };
}
