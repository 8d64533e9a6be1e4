import { SECOND } from '../core/clock.ts';
import type { Algorithm, Usage } from '../core/limit.ts';
import { onlyExact, refundToEitherWindow, spend, unspent } from './steps.ts';

// Nobody knows when a request will end, so this wait is only an estimate.
const RETRY_AFTER = SECOND;

const taken = ({ used, excess }: Usage): number => used + excess;

/**
 * Counts the slots taken in this window in `used`, and those of the one before in `carry`. So a slot
 * that nobody frees or renews lapses after two windows. In memory, one window lasts for ever.
 */
export const concurrency: Algorithm<'concurrency'> = {
  name: 'concurrency',
  tag: 'cc',
  luaTwin: 'concurrency',
  hasSlots: true,
  cannotSync: onlyExact('a slot that one node frees must be open to all at once'),

  mostInPeriod: ({ count }) => count,

  advance(usage, now) {
    const { start } = usage.limit.windowAt(now);
    if (usage.at < start) {
      usage.carry = usage.at >= start - usage.limit.period ? taken(usage) : 0;
      usage.used = 0;
      usage.excess = 0;
    }
    usage.at = now;
  },

  available: (usage) => unspent(usage) - usage.excess - usage.carry,

  timeUntil: () => RETRY_AFTER,

  timeUntilFresh(usage) {
    const { period, windowAt } = usage.limit;
    const left = windowAt(usage.at).end - usage.at;
    if (taken(usage) > 0) return left + period;
    return usage.carry > 0 ? left : 0;
  },

  charge: spend,

  refund: refundToEitherWindow,

  convertCarry: ({ carry }) => carry,
};
