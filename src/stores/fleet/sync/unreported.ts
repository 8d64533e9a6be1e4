// The tally of what this node has admitted on one key of a `periodic` limit, and not yet reported.
// Times are on Redis's clock.

import { MILLISECOND, SECOND } from '../../../core/clock.ts';
import type { Limit } from '../../../core/limit.ts';
import type { Account } from '../../../core/store.ts';
import type { UsageReport } from '../operation.ts';

export class Unreported implements Account {
  limit: Limit;
  readonly key: string;
  tokens = 0;
  /** The delay of the soonest round that it is in, or 0 if it is in none. */
  roundMs = 0;
  /** Whether a report of it is unanswered. */
  reporting = false;
  /** When the latest of its tokens was spent. */
  spentAt = 0;
  private unrefilled = 0;
  /** What was spent in windows before that of `tokens`. */
  private late: { cost: number; spentAt: number } | undefined = undefined;

  constructor({ limit, key }: Account) {
    this.limit = limit;
    this.key = key;
  }

  add(cost: number, now: number): void {
    if (this.limit.algorithm.refills) {
      this.unrefilled = this.unrefilledAt(now) + cost;
    } else if (this.tokens > 0 && !this.isInWindowOf(now)) {
      this.late = { cost: this.tokens + (this.late?.cost ?? 0), spentAt: this.spentAt };
      this.tokens = 0;
    }
    this.tokens += cost;
    this.spentAt = now;
  }

  /** Takes as much of a refund off as it can, and gives the rest. */
  cancel(refund: number, chargedAt: number): number {
    const cancelled = this.isInWindowOf(chargedAt) ? Math.min(refund, this.tokens) : 0;
    this.tokens -= cancelled;
    this.unrefilled = Math.max(0, this.unrefilled - cancelled);
    return refund - cancelled;
  }

  isInWindowOf(time: number): boolean {
    const { algorithm, windowAt } = this.limit;
    return algorithm.refills || windowAt(time).start === windowAt(this.spentAt).start;
  }

  /** Empties it into one report for each window. */
  take(now: number, intervalMs: number): UsageReport[] {
    const { limit, key, tokens: cost, spentAt, late } = this;
    const unrefilled = Math.ceil(this.unrefilledAt(now));
    const report = {
      limit,
      key,
      cost,
      spentAt,
      unrefilled,
      keepFor: intervalMs * MILLISECOND + SECOND,
    };
    this.tokens = 0;
    this.unrefilled = 0;
    this.late = undefined;
    return late ? [{ ...report, ...late }, report] : [report];
  }

  private unrefilledAt(now: number): number {
    const { refillTokens, refillTime } = this.limit;
    return Math.max(
      0,
      this.unrefilled - (Math.max(0, now - this.spentAt) * refillTokens) / refillTime,
    );
  }
}
