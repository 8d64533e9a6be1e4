import { quotient, remainder } from '../core/arithmetic.ts';
import type { Algorithm, Usage } from '../core/limit.ts';
import { giveBack, spend, unspent } from './steps.ts';

/** The balance is capacity − used + carry ÷ refillTime, so no fraction of a token is ever rounded. */
export const tokenBucket: Algorithm<'token-bucket'> = {
  name: 'token-bucket',
  tag: 'tb',
  luaTwin: 'token-bucket',
  luaInline: 'token-bucket.inline',
  refills: true,

  // The last token of the refill comes just as the span ends.
  mostInPeriod: ({ capacity, count }) => capacity + count - 1,

  advance(usage, now) {
    const elapsed = now - usage.at;
    const carry = usage.carry + elapsed * usage.limit.refillTokens;
    if (carry >= usage.limit.refillTime) refill(usage, elapsed);
    else if (usage.used > 0) usage.carry = carry;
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

function refill(usage: Usage, elapsed: number): void {
  const { refillTokens, refillTime } = usage.limit;
  const tokens = quotient(elapsed, refillTokens, usage.carry, refillTime);
  if (tokens >= usage.used) {
    fill(usage);
  } else {
    usage.used -= tokens;
    usage.carry = remainder(elapsed, refillTokens, usage.carry, refillTime);
  }
}

function fill(usage: Usage): void {
  usage.used = 0;
  usage.carry = 0;
  usage.excess = 0;
}
