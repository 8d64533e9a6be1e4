import type { Quota } from './headers.ts';
import type { Gauge } from './llm-headers.ts';

// The average is over about this many calls, since answers come in any order.
const MOST_AVERAGED = 20;

interface Reading {
  readonly gauge: Gauge;
  readonly at: number;
  readonly cost: number;
  readonly count: number;
}

const refillPerMs = ({ limit, remaining, resetMs }: Gauge): number =>
  limit > remaining && resetMs > 0 ? (limit - remaining) / resetMs : 0;

/** Learns how many tokens a call takes from how a provider's quotas fall. */
export class CallCosts {
  private readonly last = new Map<string, Reading>();

  /** The quota with room for the fewest calls, counted in calls. */
  inCalls(quota: Quota, now: number): Quota {
    if (quota.gauges === undefined) return quota;
    const quotas = quota.gauges.map((gauge) => {
      const cost = gauge.unit === 'requests' ? 1 : this.costOf(gauge, now);
      const refill = refillPerMs(gauge);
      return {
        remaining: Math.floor(gauge.remaining / cost),
        limit: Math.floor(gauge.limit / cost) || undefined,
        resetMs: gauge.resetMs,
        statedReset: undefined,
        intervalMs: refill > 0 ? cost / refill : undefined,
      };
    });
    return quotas.reduce((a, b) =>
      (b.remaining - a.remaining || (a.intervalMs ?? 0) - (b.intervalMs ?? 0)) < 0 ? b : a,
    );
  }

  private costOf(gauge: Gauge, now: number): number {
    const last = this.last.get(gauge.unit);
    const full = gauge.limit || Math.max(gauge.remaining, last?.gauge.remaining ?? 0);
    const refilled = last ? last.gauge.remaining + refillPerMs(last.gauge) * (now - last.at) : full;
    const fall = Math.min(full, refilled) - gauge.remaining;
    const count = (last?.count ?? 0) + 1;
    // The first fall may be the work of many earlier calls, so the second replaces it.
    const weight = 1 / Math.min(Math.max(1, count - 1), MOST_AVERAGED);
    const cost = (last?.cost ?? 0) * (1 - weight) + fall * weight;
    this.last.set(gauge.unit, { gauge, at: now, cost, count });
    return Math.max(1, cost);
  }
}
