import type { LimitOptions } from '../algorithms/limit-options.ts';
import type { Decision } from '../core/decision.ts';
import type { Observer } from '../core/observer.ts';
import type { Answer, Store } from '../core/store.ts';

export interface CommonOptions<Shared extends boolean> {
  /** Default: a memory store of its own. */
  store?: Store<Shared> | undefined;
  /** Epoch milliseconds. Drives a memory store, in tests and replays. */
  clock?: (() => number) | undefined;
  /** From `createMetrics` in weirgate/metrics. */
  metrics?: Observer | undefined;
}

export type OneLimitOptions<Shared extends boolean> = LimitOptions &
  CommonOptions<Shared> &
  (Shared extends true ? { name: string } : { name?: string | undefined });

export interface ManyLimitsOptions<Name extends string, Shared extends boolean>
  extends CommonOptions<Shared> {
  limits: Record<Name, LimitOptions>;
}

/** One number for every limit, or a number for each by name. */
export type Amount<Name extends string> = number | { readonly [Key in Name]?: number | undefined };

export interface ConsumeOptions<Name extends string> {
  /** Whole tokens, 0 or more. Default: 1, also for a limit that a map leaves out. */
  cost?: Amount<Name> | undefined;
}

export interface WaitOptions<Name extends string> extends ConsumeOptions<Name> {
  signal?: AbortSignal | undefined;
}

export interface AdjustOptions {
  /** The `at` of the decision being corrected. A refund then returns only to that window. */
  at?: number | undefined;
}

/** `Keys` is a string for one limit, and a key for each name for several. */
export interface Limiter<Keys, Name extends string = string, Shared extends boolean = boolean> {
  /** Charges every limit, or none. The caller of a queued request must wait out its `delayMs`. */
  consume(keys: Keys, options?: ConsumeOptions<Name>): Answer<Shared, Decision<Name>>;
  /** Gives the answer that `consume` would, and spends nothing. */
  peek(keys: Keys, options?: ConsumeOptions<Name>): Answer<Shared, Decision<Name>>;
  /** Resolves once admitted, in order of arrival. Rejects if the cost can never fit. */
  wait(keys: Keys, options?: WaitOptions<Name>): Promise<Decision<Name>>;
  /** Charges a positive amount even into debt, or refunds a negative one, to the limits given keys. */
  adjust(keys: Partial<Keys>, amount: Amount<Name>, options?: AdjustOptions): Answer<Shared, void>;
  /** Frees the concurrency slots that a decision took. For any other decision, it does nothing. */
  release(decision: Decision<Name>): Answer<Shared, void>;
  /** Forgets what the keys have used. */
  reset(keys: Partial<Keys>): Answer<Shared, void>;
  /** Ends pending waits, and closes the store if no other limiter uses it. */
  close(): Answer<Shared, void>;
}
