import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Context, MiddlewareHandler } from 'hono';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import type { HttpAnswer } from '../../http/answers.ts';
import type { Caller } from '../../http/caller.ts';
import type { HeaderList } from '../../http/quota-headers.ts';
import { type Address, parseAddress } from '../../policy/address.ts';
import { Middleware, setQuota } from './middleware.ts';
import { NODE_ORIGIN, setQuotaOn } from './node-http.ts';
import type { Closable, RateLimitOptions as Options } from './options.ts';

export type RateLimitOptions = Options<Context> & {
  /** The address of the connection's peer. Default: from @hono/node-server. */
  address?: ((context: Context) => string | undefined) | undefined;
};

/** The quota headers of a request that may go on, an answer to one that may not, or that it has left. */
type Verdict = HeaderList | HttpAnswer | 'gone';

class ContextCaller implements Caller {
  // Node's adapter makes the signal only when it is asked for, so only a queued request does.
  readonly gone = false;
  readonly send: (verdict: Verdict) => void;
  readonly fail: (error: unknown) => void;
  private readonly context: Context;

  constructor(
    context: Context,
    resolve: (verdict: Verdict) => void,
    reject: (error: unknown) => void,
  ) {
    this.context = context;
    this.send = resolve;
    this.fail = reject;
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
  const middleware = new Middleware<Context>(options, {
    peer: (context) => peerOf(context, address),
    forwardedFor: (context) => {
      const { incoming } = nodeOf(context);
      return incoming ? NODE_ORIGIN.forwardedFor(incoming) : context.req.header('x-forwarded-for');
    },
  });
  const handler: MiddlewareHandler = async (context, next) => {
    const verdict = await new Promise<Verdict>((resolve, reject) => {
      middleware.admit(context, new ContextCaller(context, resolve, reject), resolve);
    });
    if (verdict === 'gone') return new Response(null, { status: CLIENT_CLOSED_REQUEST });
    if (!Array.isArray(verdict)) {
      const { status, headers, body } = verdict;
      for (let i = 0; i < headers.length; i += 2)
        context.header(headers[i] as string, headers[i + 1]);
      return context.body(body, status as ContentfulStatusCode);
    }
    const { outgoing } = nodeOf(context);
    if (outgoing) {
      setQuotaOn(outgoing, verdict);
      return next();
    }
    await next();
    // Afterwards, so that they also reach a Response that the handler made itself.
    setQuota(
      verdict,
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

function setHeader(context: Context, name: string, value: string): void {
  try {
    context.res.headers.set(name, value);
  } catch {
    // A fetched response cannot be changed. This copies it, which is too slow to do every time.
    context.header(name, value);
  }
}

function peerOf(context: Context, address: RateLimitOptions['address']): Address {
  const { incoming } = nodeOf(context);
  const peer = address
    ? parseAddress(address(context) ?? '')
    : incoming && NODE_ORIGIN.peer(incoming);
  if (peer) return peer;
  throw new Error(
    "weirgate cannot tell the caller's address here: give the option address, or a key",
  );
}
