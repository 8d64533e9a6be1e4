// What the admin API answers. Counters are this node's totals since it started.

import type { QueueState } from '../../core/queue-events.ts';

export interface Outcomes {
  readonly allowed: number;
  readonly refused: number;
}

export interface LimitStatus extends Outcomes {
  readonly name: string;
  readonly algorithm: string;
  readonly summary: string;
  readonly by: readonly string[];
  /** Those of `by` whose values are kept only as fingerprints. */
  readonly fingerprints: readonly string[];
  readonly shadow: boolean;
  /** `refused` is one of these two, as `shadow` now stands. */
  readonly enforced: number;
  readonly wouldRefuse: number;
  readonly plans: readonly string[];
  /** Decisions by what they left in the bucket: nothing, up to 10%, and so on up to 100%. */
  readonly fill: readonly number[];
  readonly globalFill: number | null;
}

/** The seats that one fair queue has for one upstream. */
export interface QueueStatus extends QueueState {
  readonly limit: string;
  readonly upstream: string;
  /** The requests that waited and then got a seat, and their waits added up. */
  readonly waited: number;
  readonly waitedMs: number;
  readonly turnedAway: number;
}

export interface StoreStatus {
  readonly kind: 'memory' | 'redis';
  readonly degraded: boolean;
  readonly nodes: number;
  readonly calls: number;
  readonly callSeconds: number;
  readonly errors: number;
}

export interface Status {
  readonly now: number;
  readonly node: { readonly name: string; readonly workers: number; readonly startedAt: number };
  readonly store: StoreStatus;
  readonly requests: Outcomes;
  /** Requests turned away other than by a limit, by the code of their answer. */
  readonly rejections: Readonly<Record<string, number>>;
  readonly reloadError: string | null;
  readonly limits: readonly LimitStatus[];
  readonly queues: readonly QueueStatus[];
}

export interface TopEntry {
  readonly limit: string;
  readonly key: string;
  readonly count: number;
  readonly cause?: string;
  readonly otherLimits?: number;
}

export interface Top {
  readonly windowSeconds: number;
  readonly refused: readonly TopEntry[];
  readonly wouldRefuse: readonly TopEntry[];
  readonly turnedAway: readonly TopEntry[];
  readonly heaviest: readonly TopEntry[];
}

export type Scope = 'fleet' | 'node';

export interface KeyQuery {
  readonly key: string;
  readonly limit?: string | undefined;
  readonly plan?: string | undefined;
}

export interface Balance {
  readonly limit: string;
  readonly key: string;
  readonly plan: string | null;
  /** For a plan that tokens name: when it was last seen, or that it has not been. */
  readonly planSeenAt?: number | undefined;
  readonly planIsUnknown?: boolean | undefined;
  readonly algorithm: string;
  readonly shadow: boolean;
  readonly startsEmpty: boolean;
  /** Whether it counts requests in flight, which no reset or top-up changes. */
  readonly slots: boolean;
  readonly unlimited: boolean;
  /** Null when unlimited, as is `remaining`. */
  readonly capacity: number | null;
  readonly remaining: number | null;
  readonly resetMs: number;
  readonly debt: number;
  /** Whether it has no room for a request of the limit's usual cost. */
  readonly refuses: boolean;
  /** In epoch milliseconds, while its limit has banned it. */
  readonly bannedUntil?: number | undefined;
}

/** What a reset or a top-up did. A balance in debt is negative. */
export interface Change {
  readonly before: number;
  readonly after: number;
  /** How many of a top-up's tokens there was room for. */
  readonly given?: number | undefined;
  /** Set if an earlier request with this Idempotency-Key made the change. */
  readonly repeated?: true;
}

export interface Balances {
  readonly scope: Scope;
  readonly degraded: boolean;
  readonly balances: readonly Balance[];
  readonly change?: Change;
  /** For a look-up: whether nothing is spent under the key, and the names that are close to it. */
  readonly unused?: boolean;
  readonly similar?: readonly string[];
  /** While an operator's ban shuts the caller out. */
  readonly callerBannedUntil?: number | undefined;
}
