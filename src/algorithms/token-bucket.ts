import { quotient, remainder } from '../core/arithmetic.ts';
import { type Algorithm, giveBack, spend, type Usage, unspent } from './algorithm.ts';

/** The balance is capacity − used + carry ÷ refillTime, so no fraction of a token is ever rounded. */
export const tokenBucket: Algorithm = {
  advance(usage, now) {
    const { refillTokens, refillTime } = usage.limit;
    const elapsed = now - usage.at;
    const refilled = quotient(elapsed, refillTokens, usage.carry, refillTime);
    if (refilled >= usage.used) {
      fill(usage);
    } else {
      usage.used -= refilled;
      usage.carry = remainder(elapsed, refillTokens, usage.carry, refillTime);
    }
    usage.at = now;
  },

  available: unspent,

  timeUntil(usage, tokens) {
    const { refillTokens, refillTime } = usage.limit;
    const roundUp = refillTokens - 1;
    return quotient(tokens - unspent(usage), refillTime, roundUp - usage.carry, refillTokens);
  },

  charge: spend,

  refund(usage, tokens) {
    giveBack(usage, tokens);
    if (usage.used === 0) fill(usage);
  },

  convertCarry: (usage, limit) =>
    quotient(usage.carry, limit.refillTime, 0, usage.limit.refillTime),
};

function fill(usage: Usage): void {
  usage.used = 0;
  usage.carry = 0;
  usage.excess = 0;
}
