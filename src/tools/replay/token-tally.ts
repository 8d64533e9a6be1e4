import type { Decision, Outcome } from '../../core/decision.ts';
import { type Counted, numberOf } from '../../core/money.ts';
import { type PeakLoad, PeakPair } from './load.ts';

export interface TokenPeaks {
  readonly second: { readonly tokens: number; readonly at: string | null };
  readonly minute: TokenPeaks['second'];
}

export interface TokenTotals {
  /** Set for a limit in money, whose figures are then amounts of this. */
  readonly currency: string | undefined;
  readonly asked: number;
  readonly refused: number;
  /** How many requests cost more than the limit could ever admit. */
  readonly neverFit: number;
  readonly peakBefore: TokenPeaks;
  /** Of the requests that the whole policy lets through. */
  readonly peakAfter: TokenPeaks;
}

/** What the requests under one limit cost. */
export class TokenTally {
  private readonly counts = { asked: 0, refused: 0, neverFit: 0 };
  private readonly before = new PeakPair();
  private readonly after = new PeakPair();
  private countsTokens = false;

  constructor(private readonly limit: Counted) {}

  add(
    time: number,
    cost: number,
    outcome: Outcome,
    decision: Pick<Decision, 'allowed' | 'delayMs'>,
  ): void {
    this.countsTokens ||= cost !== 1;
    this.counts.asked += cost;
    if (!outcome.allowed) this.counts.refused += cost;
    if (outcome.retryAfterMs === Number.POSITIVE_INFINITY) this.counts.neverFit++;
    this.before.add(time, 0, cost);
    if (decision.allowed) this.after.add(time, decision.delayMs, cost);
  }

  /** Undefined if every request cost 1, as the figures for requests then say it all. */
  totals(): TokenTotals | undefined {
    if (!this.countsTokens) return undefined;
    const { limit, counts } = this;
    return {
      currency: limit.currency,
      asked: numberOf(limit, counts.asked),
      refused: numberOf(limit, counts.refused),
      neverFit: counts.neverFit,
      peakBefore: peaksOf(this.before, limit),
      peakAfter: peaksOf(this.after, limit),
    };
  }
}

function peaksOf(peaks: PeakPair, limit: Counted): TokenPeaks {
  const inTokens = ({ requests, at }: PeakLoad): TokenPeaks['second'] => ({
    tokens: numberOf(limit, requests),
    at,
  });
  const { second, minute } = peaks.result();
  return { second: inTokens(second), minute: inTokens(minute) };
}
