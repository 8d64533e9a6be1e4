import type { Decision, Outcome } from '../../core/decision.ts';
import { type Counted, numberOf } from '../../core/money.ts';
import { Peak } from './load.ts';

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

const spans = (): Peak[] => [new Peak(1000), new Peak(60_000)];

/** What the requests under one limit cost. */
export class TokenTally {
  private readonly counts = { asked: 0, refused: 0, neverFit: 0 };
  private readonly before = spans();
  private readonly after = spans();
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
    for (const peak of this.before) peak.add(time, 0, cost);
    if (decision.allowed) for (const peak of this.after) peak.add(time, decision.delayMs, cost);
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

function peaksOf(peaks: Peak[], limit: Counted): TokenPeaks {
  const [second, minute] = peaks.map((peak) => {
    const { requests, at } = peak.result();
    return { tokens: numberOf(limit, requests), at };
  });
  return { second, minute } as TokenPeaks;
}
