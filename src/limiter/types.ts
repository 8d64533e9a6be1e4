// The public types of `createLimiter`: its options, and the verbs of the limiter that it gives.

import type { FairQueueOptions } from '../algorithms/fair-queue.ts';
import type { RateAlgorithm } from '../algorithms/index.ts';
import type { ConcurrencyOptions, RateOptions } from '../algorithms/limit-options.ts';
import type { Decision } from '../core/decision.ts';
import type { Observer } from '../core/observer.ts';
import type { Answer, Store } from '../core/store.ts';
import type { Priority } from '../overload/ticket.ts';

/** Forbids these options, even in an object that was made elsewhere. */
export type Without<Keys extends PropertyKey> = { [Key in Keys]?: undefined };

interface Plans<Numbers> {
  /** Other numbers for the keys on a plan, by its name. A key has one bucket under every plan. */
  plans?: Readonly<Record<string, Numbers | 'unlimited'>> | undefined;
}

type RateNumbers<Keys extends keyof RateOptions> = Plans<Partial<Pick<RateOptions, Keys>>>;
type BucketAlgorithm = Extract<RateAlgorithm, `${string}-bucket`>;

type BucketLimit = RateOptions &
  RateNumbers<'rate' | 'burst' | 'queue'> &
  Without<'max' | 'timezone'> & { algorithm?: BucketAlgorithm | undefined };

/** Also for an algorithm that is chosen at run time. */
type WindowLimit = RateOptions & RateNumbers<'rate'> & Without<'max' | 'burst' | 'queue'>;

type ConcurrencyLimit = ConcurrencyOptions &
  Plans<{ max: number }> &
  Without<'rate' | 'burst' | 'queue' | 'start' | 'timezone'>;

type FairQueueLimit = FairQueueOptions &
  Plans<{ weight: number }> &
  Without<'rate' | 'burst' | 'queue' | 'start' | 'timezone' | 'ban'>;

/** One limit, as it is written in code. */
export type PlannedLimitOptions = BucketLimit | WindowLimit | ConcurrencyLimit | FairQueueLimit;

export interface CommonOptions<Shared extends boolean> {
  /** Default: a memory store of its own. */
  store?: Store<Shared> | undefined;
  /** Epoch milliseconds. Drives a memory store, in tests and replays. */
  clock?: (() => number) | undefined;
  /** From `createMetrics` in weirgate/metrics. */
  metrics?: Observer | undefined;
}

export type OneLimitOptions<Shared extends boolean> = PlannedLimitOptions &
  CommonOptions<Shared> &
  (Shared extends true ? { name: string } : { name?: string | undefined });

export interface ManyLimitsOptions<Name extends string, Shared extends boolean>
  extends CommonOptions<Shared> {
  limits: Record<Name, PlannedLimitOptions>;
}

/** One number for every limit, or a number for each by name. */
export type Amount<Name extends string> = number | { readonly [Key in Name]?: number | undefined };

export interface PlanOption {
  /** Whose numbers apply. A limit that lacks this plan keeps its own. */
  plan?: string | null | undefined;
}

export interface ConsumeOptions<Name extends string> extends PlanOption {
  /** Whole tokens, 0 or more. Default: 1, also for a limit that a map leaves out. */
  cost?: Amount<Name> | undefined;
}

export interface WaitOptions<Name extends string> extends ConsumeOptions<Name> {
  signal?: AbortSignal | undefined;
  /** Whether it is served before or after the others that wait. Default: `normal`. */
  priority?: Priority | undefined;
}

export interface ReleaseOptions {
  /** The HTTP status that the work came to. A fair queue takes 429, 503 and 504 for overload. */
  status?: number | undefined;
}

export interface AdjustOptions extends PlanOption {
  /** The `at` of the decision being corrected. A refund then returns only to that window. */
  at?: number | undefined;
}

/** `Keys` is a string for one limit, and a key for each name for several. */
export interface Limiter<Keys, Name extends string = string, Shared extends boolean = boolean> {
  /** Charges every limit, or none. The caller of a queued request must wait out its `delayMs`. */
  consume(keys: Keys, options?: ConsumeOptions<Name>): Answer<Shared, Decision<Name>>;
  /** Gives the answer that `consume` would, and spends nothing. */
  peek(keys: Keys, options?: ConsumeOptions<Name>): Answer<Shared, Decision<Name>>;
  /** Resolves once admitted, by priority and then in order of arrival. Rejects if the cost can never fit, or a fair queue turns it away. */
  wait(keys: Keys, options?: WaitOptions<Name>): Promise<Decision<Name>>;
  /** Waits, runs the work, and releases. It gives what the work gives, and passes any `status` of that on to `release`. */
  run<Result>(
    keys: Keys,
    work: (decision: Decision<Name>) => Result,
    options?: WaitOptions<Name>,
  ): Promise<Awaited<Result>>;
  /** Charges a positive amount even into debt, or refunds a negative one, to the limits given keys. */
  adjust(keys: Partial<Keys>, amount: Amount<Name>, options?: AdjustOptions): Answer<Shared, void>;
  /** Frees the slots and the seat that a decision took. For any other decision, it does nothing. */
  release(decision: Decision<Name>, options?: ReleaseOptions): Answer<Shared, void>;
  /** Refuses the keys for a time such as `15min`, or until `reset`. It never shortens a block or a ban. */
  block(keys: Partial<Keys>, duration: string): Answer<Shared, void>;
  /** Forgets what the keys have used, and lifts their blocks and bans. */
  reset(keys: Partial<Keys>): Answer<Shared, void>;
  /** Ends pending waits, and closes the store if no other limiter uses it. */
  close(): Answer<Shared, void>;
}
