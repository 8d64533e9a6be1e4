import type { Algorithm, Log, Usage } from '../core/limit.ts';
import { firstAbove } from '../core/search.ts';
import { onlyExact } from './steps.ts';

// Running totals restart before they could lose precision.
const RESTART_TOTALS_AT = 2 ** 50;

/** Keeps each admission for one period. Running totals make every question a binary search. */
export const slidingLog: Algorithm<'sliding-log'> = {
  name: 'sliding-log',
  tag: 'sl',
  luaTwin: 'sliding-log',
  keepsLog: true,
  cannotSync: onlyExact("it needs each request's time"),

  mostInPeriod: ({ count }) => count,

  advance(usage, now) {
    usage.at = now;
    const { log } = usage;
    if (log === undefined) return;
    log.first = firstAbove(log.times, now - usage.limit.period, log.first);
    if (log.first * 2 > log.times.length || totalBefore(log, log.first) > RESTART_TOTALS_AT) {
      dropExpired(log);
    }
    recount(usage, log);
  },

  available: ({ limit, log }) => limit.capacity - (log ? inWindow(log) : 0),

  timeUntil(usage, tokens) {
    const log = usage.log as Log;
    const mustLeave = totalBefore(log, log.times.length) - (usage.limit.capacity - tokens);
    const lastToLeave = firstAbove(log.totals, mustLeave - 1, log.first) - 1;
    return (log.times[lastToLeave] as number) + usage.limit.period - usage.at;
  },

  charge(usage, tokens) {
    usage.used += tokens;
    const { log } = usage;
    if (log === undefined) {
      usage.log = { first: 0, times: [usage.at], totals: [0, tokens] };
      return;
    }
    const total = totalBefore(log, log.times.length) + tokens;
    if (log.times.at(-1) !== usage.at) log.times.push(usage.at);
    log.totals[log.times.length] = total;
  },

  /** Takes from the newest entries that are no later than the charge. */
  refund(usage, tokens, chargedAt = usage.at) {
    const { log } = usage;
    if (log === undefined) return;
    const end = firstAbove(log.times, chargedAt, log.first);
    const before = totalBefore(log, end);
    const after = Math.max(totalBefore(log, log.first), before - tokens);
    for (let i = end; i <= log.times.length; i++) {
      log.totals[i] = totalBefore(log, i) - (before - after);
    }
    for (let i = end - 1; i > log.first && totalBefore(log, i) > after; i--) log.totals[i] = after;
    dropEmptyTail(log);
    recount(usage, log);
  },
};

function totalBefore(log: Log, entry: number): number {
  return log.totals[entry] as number;
}

function inWindow(log: Log): number {
  return totalBefore(log, log.times.length) - totalBefore(log, log.first);
}

function recount(usage: Usage, log: Log): void {
  usage.used = inWindow(log);
  usage.excess = 0;
}

function dropExpired(log: Log): void {
  const expired = totalBefore(log, log.first);
  log.times = log.times.slice(log.first);
  log.totals = log.totals.slice(log.first).map((total) => total - expired);
  log.first = 0;
}

function dropEmptyTail({ first, times, totals }: Log): void {
  while (times.length > first && totals.at(-1) === totals.at(-2)) {
    times.pop();
    totals.pop();
  }
}
