import { quotient } from '../core/arithmetic.ts';
import { type Algorithm, giveBack, spend, unspent, withoutNewDebt } from './algorithm.ts';

/** Counts this window in `used`, and the one before in `carry`, which fades as this one passes. */
export const slidingWindow: Algorithm = {
  advance(usage, now) {
    const { period, windowAt } = usage.limit;
    const { start } = windowAt(now);
    if (usage.at < start) {
      usage.carry = usage.at < start - period ? 0 : usage.used;
      usage.used = 0;
      usage.excess = 0;
    }
    usage.at = now;
  },

  available(usage) {
    const { period, windowAt } = usage.limit;
    const left = windowAt(usage.at).end - usage.at;
    // Costs are whole, so rounding the faded count up admits just what the fraction would.
    return unspent(usage) - quotient(usage.carry, left, period - 1, period);
  },

  timeUntil(usage, tokens) {
    const { capacity, period, windowAt } = usage.limit;
    const left = windowAt(usage.at).end - usage.at;
    const room = unspent(usage) - tokens;
    if (room >= 0) return left - quotient(room, period, 0, usage.carry);
    // This window's own count is in the way, and fades during the next.
    return left + period - quotient(capacity - tokens, period, 0, usage.used);
  },

  charge: spend,

  refund(usage, tokens, chargedAt = usage.at) {
    const { period, windowAt } = usage.limit;
    const { start } = windowAt(usage.at);
    if (chargedAt >= start) giveBack(usage, tokens);
    else if (chargedAt >= start - period) usage.carry = Math.max(0, usage.carry - tokens);
  },

  convertCarry: (usage, limit) => withoutNewDebt(usage.carry, usage.limit, limit),
};
