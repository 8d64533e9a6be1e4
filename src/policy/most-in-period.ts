import { hasSlots, type Limit } from '../core/limit.ts';
import { isBucket } from '../core/limit-options.ts';

/** The most tokens that one key can get through in any span that is as long as the period. */
export function mostInPeriod({ algorithm, count, capacity }: Limit): number {
  if (count === 0 || algorithm === 'sliding-log') return count;
  if (algorithm === 'fixed-window') return 2 * count;
  // The last token of the refill comes just as the span ends.
  return (isBucket(algorithm) ? capacity : count) + count - 1;
}

/** Says so where more can pass in a period than the rate's count suggests. */
export function describeExcess(limit: Limit): string | undefined {
  const most = mostInPeriod(limit);
  if (hasSlots(limit) || most <= limit.count) return undefined;
  const when = isBucket(limit.algorithm)
    ? 'from a full bucket'
    : `across the start of a window (${limit.count} within one)`;
  return `up to ${most} can pass in one period, ${when}`;
}
