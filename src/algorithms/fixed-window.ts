import type { Algorithm } from '../core/limit.ts';
import { advanceWindow, giveBack, spend, unspent, windowsToRepay } from './steps.ts';

/** Counts within the window that holds `usage.at`. */
export const fixedWindow: Algorithm<'fixed-window'> = {
  name: 'fixed-window',
  tag: 'fw',
  luaTwin: 'fixed-window',
  luaInline: 'fixed-window.inline',
  resets: true,

  mostInPeriod: ({ count }) => 2 * count,

  advance: advanceWindow,

  available: unspent,

  timeUntil(usage, tokens) {
    const { limit, at } = usage;
    return (
      limit.windowAt(at).end - at + windowsToRepay(limit, tokens - unspent(usage)) * limit.period
    );
  },

  charge: spend,

  refund(usage, tokens, chargedAt = usage.at) {
    if (chargedAt >= usage.limit.windowAt(usage.at).start) giveBack(usage, tokens);
  },
};
