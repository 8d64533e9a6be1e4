import type { Decision } from './decision.ts';
import type { Limit } from './limit.ts';
import type { QueueView, WaitResult } from './queue-events.ts';
import type { Account, Charge, Store } from './store.ts';
import type { Tracer } from './tracing.ts';

/** Why a request is turned away, other than for going over a limit. */
export type FaultCode =
  | 'BAD_REQUEST'
  | 'BAD_PATH'
  | 'BAD_BODY'
  | 'BODY_TOO_LARGE'
  | 'KEY_TOO_LONG'
  | 'TOO_MANY_VALUES'
  | 'AMBIGUOUS_CREDENTIALS'
  | 'NOT_FORWARDED'
  | 'UNKNOWN_CALLER'
  | 'KEY_PAUSED'
  | 'BANNED'
  | 'CUSTOMERS_UNAVAILABLE'
  | 'CANNOT_METER'
  | 'NO_ROUTE'
  | 'LOOP_DETECTED'
  | 'REQUEST_TIMEOUT'
  | 'PATH_TOO_LONG'
  | 'HEADERS_TOO_LARGE'
  | 'TOO_MANY_WAITING'
  | 'TOO_MANY_CONNECTIONS'
  | 'KEYS_UNAVAILABLE';

/** Whether the upstream reported a call's tokens, we estimated them, or its reservation stands. */
export type TokenBasis = 'reported' | 'estimated' | 'reserved';

/** Why the server closed a caller's connection. */
export type CutCause =
  'idle_at_limit' | 'busy_at_limit' | 'over_buffered' | 'unread_response' | 'silent_upload';

/** How a connection began, where the port expects something else. */
export type ProtocolMismatch =
  | 'unexpected_proxy_header'
  | 'untrusted_proxy_header'
  | 'missing_proxy_header'
  | 'malformed_proxy_header'
  | 'unexpected_tls'
  | 'missing_tls'
  | 'unnegotiated_http2';

/** One request and what became of it, as the decision log has it. */
export interface DecisionRecord {
  /** Which requests the log has. */
  readonly log: string;
  readonly arrivedAt: string;
  readonly requestId: string;
  readonly traceId?: string | undefined;
  readonly address: string;
  readonly method: string;
  readonly host: string;
  readonly path: string;
  readonly consumer?: string | undefined;
  readonly tenant?: string | undefined;
  readonly plan?: string | undefined;
  readonly allowed: boolean;
  readonly cause?: string | undefined;
  readonly limitedBy?: string | undefined;
  readonly retryAfterMs?: number | undefined;
  readonly delayMs?: number | undefined;
  readonly degraded?: boolean | undefined;
  readonly limits: readonly {
    readonly limit: string;
    readonly key: string;
    /** Set for a limit in money, whose figures are in units of this. */
    readonly currency?: string | undefined;
    readonly cost: number;
    readonly settled?: number | undefined;
    /** The part of `cost` that went beyond the count. */
    readonly overage?: number | undefined;
    readonly allowed: boolean;
    readonly remaining: number;
    readonly banned?: boolean | undefined;
    readonly shadow?: boolean | undefined;
  }[];
  /** The fair queues that it asked for a seat. */
  readonly queues?: readonly QueueRecord[] | undefined;
  readonly status?: number | undefined;
  readonly durationMs?: number;
  /** When its cost was last corrected, counted as its duration is. */
  readonly settledAfterMs?: number | undefined;
  readonly exempt?: true | undefined;
  /** What else it asked to be taken for, in a header or its query. */
  readonly overrides?: Overrides | undefined;
}

export interface QueueRecord {
  readonly limit: string;
  readonly key: string;
  readonly weight: number;
  readonly priority: string;
  readonly shadow?: boolean | undefined;
  /** The rest is set only if it found no seat free. A shadow's request may be over while it is still `waiting`. */
  readonly result?: WaitResult | 'waiting' | undefined;
  readonly waitedMs?: number | undefined;
  /** The seats that there were on its arrival, and the requests that waited for them. */
  readonly seats?: number | undefined;
  readonly waiting?: number | undefined;
}

/** A charge to a quota's overage or credits. */
export interface OveragePayment extends Charge {
  readonly quota: Account;
  /** In epoch microseconds. */
  readonly at: number;
}

export type Overrides = Readonly<Record<'methods' | 'hosts' | 'paths', readonly string[]>>;

/**
 * Hears what a front does, and never decides. A request ends in one call of `decided` or of
 * `rejected`, unless no limit applies to it. Any call may come with every request, so all must be cheap.
 */
export interface Observer {
  /** @internal Set if requests are to have spans. */
  readonly tracer?: Tracer | undefined;
  /** @internal Gives a function that stops watching. */
  watch?(store: Store): () => void;
  /** @internal */
  decided?(decision: Decision, charges: readonly Charge[]): void;
  /** @internal The decision is given if the request was charged all the same. */
  rejected?(code: FaultCode, decision?: Decision, charges?: readonly Charge[]): void;
  /** @internal A request that the policy's `decisionLog` covers is over. */
  recorded?(record: DecisionRecord): void;
  /** @internal A request was refused or turned away. Describing it is slow, so that is left to the observer. */
  refused?(key: string, describe: () => DecisionRecord): void;
  /** @internal A key has earned a ban. With 0 ms, there are too many bans to keep another. */
  banned?(account: Account, ms: number): void;
  /** @internal A charge was settled or refunded, by this signed cost. */
  corrected?(charge: Charge): void;
  /** @internal What a quota's count had no room for was charged to its overage or to credits. */
  paidBeyond?(quota: Limit, charge: Charge): void;
  /** @internal A request that was served is over, and this is what it paid beyond a count. `tally` has the record of that. */
  billed?(
    payment: OveragePayment,
    tally: { spend(limitName: string, tokens: number): void } | undefined,
  ): void;
  /** @internal A request is over, and nothing more will correct these. */
  ended?(charges: readonly Charge[]): void;
  /** @internal A fair queue has had its first request for an upstream. */
  queueOpened?(queue: QueueView): void;
  /** @internal A request that found no seat free has stopped waiting for one. */
  queued?(queue: QueueView, result: WaitResult, waitedMs: number): void;
  /** @internal A call to a language model is over, and came to this many tokens of a limit. */
  metered?(limit: Limit, tokens: number, basis: TokenBasis): void;
  /** @internal What a limit settles from held no number, so the estimate stands. */
  unreadableCost?(limit: Limit): void;
  /** @internal */
  ignoredForwardedFor?(peer: string): void;
  /** @internal A trusted proxy named no client. `header` is where it did, or else where it should. */
  unnamedClient?(peer: string, header: string, isSent: boolean): void;
  /** @internal A valid token's claim for its tenant or plan is of a kind that names none. */
  unusableClaim?(claim: string): void;
  /** @internal A token failed a check, and so counts as none. */
  badToken?(reason: string): void;
  /** @internal A token could not be verified, for want of the JWKS. */
  keysUnavailable?(error: Error): void;
  /** @internal The head of its answer came, this long after the request was sent. */
  upstreamAnswered?(origin: string, status: number, elapsedMs: number): void;
  /** @internal */
  upstreamFailed?(origin: string, error: Error): void;
  /** @internal A request that this server did not take or answer was sent again. */
  upstreamRetried?(origin: string): void;
  /** @internal It stopped taking connections, or with no error, it takes them again. */
  upstreamChanged?(origin: string, error: Error | undefined): void;
  /** @internal */
  connectionCut?(cause: CutCause): void;
  /** @internal */
  protocolMismatched?(mismatch: ProtocolMismatch, peer: string): void;
  /** @internal Another program talks to us in a way that its operator must put right. */
  misconfigured?(advice: string): void;
  /** @internal Something went wrong that nothing expected. */
  failed?(error: unknown): void;
}

type Listener = (a: unknown, b: unknown, c: unknown) => void;

type EventName = Exclude<keyof Observer, 'tracer' | 'watch'>;

// A record, so that the compiler notices an event which is left out.
const EVENTS: Record<EventName, true> = {
  decided: true,
  rejected: true,
  recorded: true,
  refused: true,
  banned: true,
  corrected: true,
  paidBeyond: true,
  billed: true,
  ended: true,
  queueOpened: true,
  queued: true,
  metered: true,
  unreadableCost: true,
  ignoredForwardedFor: true,
  unnamedClient: true,
  unusableClaim: true,
  badToken: true,
  keysUnavailable: true,
  upstreamAnswered: true,
  upstreamFailed: true,
  upstreamRetried: true,
  upstreamChanged: true,
  connectionCut: true,
  protocolMismatched: true,
  misconfigured: true,
  failed: true,
};

/** One observer that tells each of these. */
export function together(...observers: (Observer | undefined)[]): Observer {
  const events = Object.keys(EVENTS) as EventName[];
  const entries = events.map((event): [string, Listener | undefined] => {
    const listeners = observers.flatMap((each) => each?.[event]?.bind(each) ?? []) as Listener[];
    const tellAll: Listener = (a, b, c) => {
      for (const listener of listeners) listener(a, b, c);
    };
    return [event, listeners.length > 1 ? tellAll : listeners[0]];
  });
  const tracer = observers.find((each) => each?.tracer)?.tracer;
  return Object.fromEntries([...entries, ['tracer', tracer]]);
}

/** What to do about `unnamedClient`. */
export const unnamedClientAdvice = (header: string, isSent: boolean): string =>
  `a trusted proxy names no client, so all of its clients count as one: ${
    isSent ? `set addressHeader: ${header}` : `make it send the client's address in ${header}`
  }`;

export const UNUSABLE_CLAIM = 'a claim names no one tenant or plan, so it is ignored';
