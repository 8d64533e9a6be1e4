import { type Algorithm, giveBack, spend, unspent } from './algorithm.ts';

/** Counts within the window that holds `usage.at`. Debt ends with that window. */
export const fixedWindow: Algorithm = {
  advance(usage, now) {
    if (usage.at < usage.limit.windowAt(now).start) {
      usage.used = 0;
      usage.excess = 0;
    }
    usage.at = now;
  },

  available: unspent,

  timeUntil: (usage) => usage.limit.windowAt(usage.at).end - usage.at,

  charge: spend,

  refund(usage, tokens, chargedAt = usage.at) {
    if (chargedAt >= usage.limit.windowAt(usage.at).start) giveBack(usage, tokens);
  },
};
