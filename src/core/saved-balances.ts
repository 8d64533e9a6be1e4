// The contract by which a fleet's slow limits outlive the loss of Redis and of every node at once.

import type { Limit, Usage } from './limit.ts';

/** One key's usage as Redis showed it. Times are in epoch microseconds, on Redis's clock. */
export interface SavedBalance {
  /** Names the limit and the key. */
  readonly subject: string;
  readonly text: string;
  readonly at: number;
  readonly keepUntil: number;
}

/** In epoch microseconds, from `from` to just before `to`. */
export interface TimeSpan {
  readonly from: number;
  readonly to: number;
}

/** Where balances are saved. Of two with one subject, the later stands. */
export interface BalanceArchive {
  saveBalances(balances: readonly SavedBalance[]): Promise<void>;
  /** In pages, those that were seen in this span. */
  balances(span: TimeSpan): AsyncIterable<SavedBalance[]>;
}

/** A store's side of it. */
export interface BalanceSource {
  /** The spans whose writes Redis may lack, because it has no heartbeat from them. */
  readonly gaps: readonly TimeSpan[];
  /** Starts to note which balances change, and calls `onGap` for each new gap. */
  watch(onGap: (gap: TimeSpan) => void): void;
  takeChanged(): Iterable<[limit: Limit, balance: SavedBalance]>;
  all(): Iterable<SavedBalance>;
  /** Takes these as seen, and puts those from a gap back into Redis. */
  restore(balances: readonly SavedBalance[]): Promise<void>;
  /** Raises a key's usage in Redis to at least this. */
  raise(key: string, usage: Usage): Promise<unknown>;
}
