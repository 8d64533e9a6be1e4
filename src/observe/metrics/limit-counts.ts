import { MILLISECOND } from '../../core/clock.ts';
import type { Outcome } from '../../core/decision.ts';
import type { Limit } from '../../core/limit.ts';
import type { TokenBasis } from '../../core/observer.ts';
import { Distribution } from './distribution.ts';

export const FILL_BOUNDS = [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1];
const WAIT_BOUNDS = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60];

/** The figures that are in the limit's unit. */
export const AMOUNTS = ['leased', 'wasted', 'overshot', 'overage', 'credits'] as const;

/** As much of an outcome as is counted. */
export type CountedOutcome = Pick<Outcome, 'limit' | 'allowed' | 'remaining' | 'delayMs'>;

export const fillOf = (remaining: number, { capacity }: Limit): number =>
  capacity === 0 ? 0 : remaining / capacity;

/** How much is used of all that a key may take before it is refused, its queue included. */
export function usedShareOf({ limit, remaining, delayMs }: CountedOutcome): number {
  const { capacity, queue, refillTokens, refillTime } = limit;
  const queued = delayMs && Math.round((delayMs * MILLISECOND * refillTokens) / refillTime);
  return (capacity - remaining + queued) / (capacity + queue);
}

/** The figures of all the limits of one name, whatever their plan. */
export class LimitCounts {
  /** False for a fair queue, which has no series about buckets and their keys. */
  hasBalances = true;
  /** Set for a limit in money, whose tokens are millionths of this. */
  currency: string | undefined = undefined;
  allowed = 0;
  refused = 0;
  shadowRefused = 0;
  nearLimit = 0;
  unreadableCosts = 0;
  evicted = 0;
  overflowed = 0;
  readonly fill = new Distribution(FILL_BOUNDS);
  // Only some limits can have these, and the others get no series.
  leased: number | undefined = undefined;
  wasted: number | undefined = undefined;
  overshot: number | undefined = undefined;
  bans: number | undefined = undefined;
  conflicts: number | undefined = undefined;
  overage: number | undefined = undefined;
  credits: number | undefined = undefined;
  tokens: Record<TokenBasis, number> | undefined = undefined;
  waits: Distribution | undefined = undefined;

  /** Starts the series that this limit can have. */
  expect({ sync, queue, ban, fairQueue, currency }: Limit): void {
    if (currency !== this.currency) {
      this.currency = currency;
      this.tokens = undefined;
      for (const amount of AMOUNTS) this[amount] = undefined;
    }
    this.hasBalances = fairQueue === undefined;
    if (ban) this.bans ??= 0;
    if (sync === 'leased') {
      this.leased ??= 0;
      this.wasted ??= 0;
    }
    if (sync === 'periodic') this.overshot ??= 0;
    if (queue > 0) this.waits ??= new Distribution(WAIT_BOUNDS);
  }

  queued(delayMs: number): void {
    this.waits ??= new Distribution(WAIT_BOUNDS);
    this.waits.add(delayMs / 1000);
  }
}
