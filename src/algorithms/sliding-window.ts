import { quotient } from '../core/arithmetic.ts';
import type { Algorithm } from '../core/limit.ts';
import {
  advanceWindow,
  refundToEitherWindow,
  spend,
  unspent,
  windowsToRepay,
  withoutNewDebt,
} from './steps.ts';

/** Counts this window in `used`, and the one before in `carry`, which fades as this one passes. */
export const slidingWindow: Algorithm<'sliding-window'> = {
  name: 'sliding-window',
  tag: 'sw',
  luaTwin: 'sliding-window',
  luaInline: 'sliding-window.inline',
  cannotSync: { leased: 'a token weighs by when it is spent, which a lease leaves open' },

  mostInPeriod: ({ count }) => 2 * count - 1,

  advance: advanceWindow,

  available(usage) {
    const { period, windowAt } = usage.limit;
    const left = windowAt(usage.at).end - usage.at;
    // Costs are whole, so rounding the faded count up admits just what the fraction would.
    return unspent(usage) - quotient(usage.carry, left, period - 1, period);
  },

  timeUntil(usage, tokens) {
    const { capacity, period, windowAt } = usage.limit;
    const later = windowsToRepay(usage.limit, usage.used);
    const left = windowAt(usage.at).end - usage.at + later * period;
    const used = usage.used - later * capacity;
    const room = capacity - used - tokens;
    if (room >= 0) return left - quotient(room, period, 0, later > 0 ? capacity : usage.carry);
    // That window's own count is in the way, and fades during the next.
    return left + period - quotient(capacity - tokens, period, 0, used);
  },

  charge: spend,

  refund: refundToEitherWindow,

  beforeFading: ({ capacity, period }, tokens, timeLeft) =>
    Math.min(capacity, Math.ceil((tokens * period) / timeLeft)),

  convertCarry: (usage, limit) => withoutNewDebt(usage.carry, usage.limit, limit),
};
