// What the admin API answers. Counters are this node's totals since it started.

export interface Outcomes {
  readonly allowed: number;
  readonly refused: number;
}

export interface LimitStatus extends Outcomes {
  readonly name: string;
  readonly algorithm: string;
  readonly summary: string;
  readonly by: readonly string[];
  readonly shadow: boolean;
  readonly plans: readonly string[];
  /** Decisions by what they left in the bucket: nothing, up to 10%, and so on up to 100%. */
  readonly fill: readonly number[];
  readonly globalFill: number | null;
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
  readonly limits: readonly LimitStatus[];
}

export interface TopEntry {
  readonly limit: string;
  readonly key: string;
  readonly count: number;
}

export interface Top {
  readonly windowSeconds: number;
  readonly refused: readonly TopEntry[];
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
  readonly algorithm: string;
  /** Whether it counts requests in flight, which no reset or top-up changes. */
  readonly slots: boolean;
  readonly unlimited: boolean;
  /** Null when unlimited, as is `remaining`. */
  readonly capacity: number | null;
  readonly remaining: number | null;
  readonly resetMs: number;
  /** In epoch milliseconds, while its limit has banned it. */
  readonly bannedUntil?: number | undefined;
}

export interface Balances {
  readonly scope: Scope;
  readonly degraded: boolean;
  readonly balances: readonly Balance[];
}
