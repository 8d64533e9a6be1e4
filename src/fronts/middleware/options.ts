import type { LimitOptions } from '../../algorithms/limit-options.ts';
import type { Observer } from '../../core/observer.ts';
import type { Store } from '../../core/store.ts';
import type { HeaderStyle } from '../../policy/options.ts';

export interface Pricing<Request> {
  /** A string or number that names a bucket, or a list of them to charge each. Default, and for a missing value: the address. */
  key?: ((request: Request) => unknown) | undefined;
  /** Whole tokens, 0 or more. Default: 1. */
  cost?: number | ((request: Request) => number) | undefined;
  /** `header:NAME`: the response header that has the real cost. */
  settle?: string | undefined;
  /** Statuses that cost nothing, such as `['2xx', 404]`. */
  refundOn?: string | number | readonly (string | number)[] | undefined;
}

export interface MiddlewareOptions<Request> extends Pricing<Request> {
  /** Default: a memory store of its own. */
  store?: Store | undefined;
  /** From `createMetrics` in weirgate/metrics. */
  metrics?: Observer | undefined;
  /** Requests that no limit applies to. */
  skip?: ((request: Request) => boolean) | undefined;
  /** Whose X-Forwarded-For counts: addresses and ranges, or a number of hops. Default: nobody's. */
  trustedProxies?: string | readonly string[] | number | undefined;
  /** The length of the IPv6 network that counts as one client. Default: 64. */
  ipv6Prefix?: number | undefined;
  /** The quota headers to send. Default: `x-ratelimit`. */
  headers?: HeaderChoice | readonly HeaderChoice[] | undefined;
  /** The most requests that wait in queues at once. Default: 10,000. */
  maxWaiting?: number | undefined;
}

type HeaderChoice = HeaderStyle | 'none';

/** One limit, or several that are charged all or nothing and may each have their own pricing. */
export type RateLimitOptions<Request> = MiddlewareOptions<Request> &
  (
    | (LimitOptions & { name?: string | undefined })
    | { limits: Record<string, LimitOptions & Pricing<Request>> }
  );

export interface Closable {
  /** Frees the limit names, and closes the store if nothing else uses it. */
  close(): Promise<void>;
}
