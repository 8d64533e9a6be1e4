import {
  type Algorithm,
  advanceWindow,
  giveBack,
  spend,
  unspent,
  windowsToRepay,
} from './algorithm.ts';

/** Counts within the window that holds `usage.at`. */
export const fixedWindow: Algorithm = {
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
