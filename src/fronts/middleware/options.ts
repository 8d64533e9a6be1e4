import type { LimitKey } from '../../algorithms/limit-options.ts';
import type { Decision } from '../../core/decision.ts';
import type { Observer } from '../../core/observer.ts';
import type { Store } from '../../core/store.ts';
import type { HeaderStyle } from '../../http/quota-headers.ts';
import type { Limiter, PlannedLimitOptions, Without } from '../../limiter/types.ts';
import type { Priority } from '../../overload/ticket.ts';
import type { Policy } from '../../policy/policy.ts';

export type Awaitable<Value> = Value | PromiseLike<Value>;

/** What names a bucket. The last is MongoDB's ObjectId. */
export type KeyValue = string | number | bigint | { toHexString(): string };

/** A list is charged to each of its values. */
export type Key = KeyValue | readonly Key[];

type MaybeKey = KeyValue | null | undefined | readonly MaybeKey[];

type KeyFunction<Request> = (request: Request) => Awaitable<MaybeKey>;

/** `'ip'` is the caller's address, by `trustedProxies` and `ipv6Prefix`. */
export type KeySource<Request> = KeyFunction<Request> | 'ip';

/** Its texts may hold `{retryAfter}`, `{limit}` and `{requestId}`. */
export interface RefusalOptions {
  /** From 400 to 599. Default: 429. */
  status?: number | undefined;
  /** Added to the usual ones, or set in their place. */
  headers?: Readonly<Record<string, string | number>> | undefined;
  /** Text, or a map that is sent as JSON. */
  body?: string | Readonly<Record<string, unknown>> | undefined;
}

/** What may be said once for all limits, or by each for itself. */
export interface Terms<Request> {
  /** Whose bucket to take from. A list has one for each combination. Default, and for a missing value: the address. */
  key?: KeySource<Request> | readonly KeySource<Request>[] | undefined;
  /** Whole tokens, 0 or more. Default: 1. */
  cost?: number | ((request: Request) => Awaitable<number>) | undefined;
  /** Whether a fair queue serves it before or after the rest. */
  priority?: ((request: Request) => Awaitable<Priority | null | undefined>) | undefined;
  /** `header:NAME`: the response header that has the real cost. */
  settle?: string | undefined;
  /** Statuses that cost nothing, such as `['2xx', 404]`. */
  refundOn?: string | number | readonly (string | number)[] | undefined;
  /** Replaces parts of the usual 429. */
  refusal?: RefusalOptions | undefined;
}

/** What goes with limits in code and with a policy file alike. */
export interface CommonOptions<Request> {
  /** Default: the policy's, or a memory store of its own. */
  store?: Store | undefined;
  /** From `createMetrics` in weirgate/metrics. */
  metrics?: Observer | undefined;
  /** Epoch milliseconds. Drives a memory store, in tests. */
  clock?: (() => number) | undefined;
  /** Gives something truthy for a request that no limit applies to. */
  skip?: ((request: Request) => unknown) | undefined;
}

/** Beside a policy, these take the place of its own. */
export interface ProxyOptions {
  /** Whose X-Forwarded-For counts: addresses and ranges, or a number of hops. Default: the framework's setting. */
  trustedProxies?: string | readonly string[] | number | undefined;
  /** The header in which those name the client, such as X-Real-IP. Default: X-Forwarded-For. */
  addressHeader?: string | undefined;
}

/** Who is calling, as the application has verified it. */
export interface Caller {
  consumer?: KeyValue | null | undefined;
  tenant?: KeyValue | null | undefined;
  plan?: string | null | undefined;
}

export interface PolicyOptions<Request> extends ProxyOptions {
  policy: LoadedPolicy;
  /** Names the logged-in user, for limits by `consumer` or `tenant` and for `plans`. */
  identify?: ((request: Request) => Awaitable<Caller | null | undefined>) | undefined;
}

/** What a policy file would say for itself. */
interface Settings<Request> extends Terms<Request> {
  /** The caller's plan. A limit that lacks it keeps its own numbers. */
  plan?: ((request: Request) => Awaitable<string | null | undefined>) | undefined;
  /** The length of the IPv6 network that counts as one client. Default: 64. */
  ipv6Prefix?: number | undefined;
  /** The quota headers to send. Default: `x-ratelimit`. */
  headers?: HeaderChoice | readonly HeaderChoice[] | undefined;
  /** The most requests that wait in queues at once. Default: 10,000. */
  maxWaiting?: number | undefined;
}

export type HeaderChoice = HeaderStyle | 'none';
type OneLimitKey = LimitKey | 'name' | 'plans';

/** One limit, or several that are charged all or nothing and may each have their own terms. */
export type InlineOptions<Request> = Settings<Request> &
  ProxyOptions &
  (
    | (PlannedLimitOptions & { name?: string | undefined } & Without<'limits'>)
    | ({ limits: Record<string, PlannedLimitOptions & Terms<Request>> } & Without<OneLimitKey>)
  );

/** A policy, as `loadPolicy` in weirgate/policy gives it. */
export interface LoadedPolicy {
  readonly file: string;
  /** @internal */
  readonly settings: Policy & { readonly namesProxies: boolean };
  /** @internal */
  openStore(): Store;
  /** @internal */
  watch?(onChange: () => void): () => void;
}

export type MiddlewareOptions<Request> = CommonOptions<Request> &
  (
    | (InlineOptions<Request> & Without<'policy' | 'identify'>)
    | (PolicyOptions<Request> & Without<keyof Settings<Request> | OneLimitKey | 'limits'>)
  );

/** What a request gains. */
export interface Decided {
  /** Undefined if no limit applied. Of two limiters on one request, it is the tighter one's. */
  rateLimit?: Decision | undefined;
}

/** What every middleware has, beside being one. */
export interface Controls {
  /** The verbs, on the middleware's own buckets. They take what `key` gives, or that for each limit by name. */
  readonly limiter: Limiter<Key | Readonly<Record<string, Key>>>;
  /** Frees the limit names, and closes the store if nothing else uses it. */
  close(): Promise<void>;
}
