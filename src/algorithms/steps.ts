// Steps that several algorithms share.
import type { Algorithm, Limit, Usage } from '../core/limit.ts';

export function unspent(usage: Usage): number {
  return usage.limit.capacity - usage.used;
}

export function spend(usage: Usage, tokens: number): void {
  usage.used += tokens;
}

export function giveBack(usage: Usage, tokens: number): void {
  const fromExcess = Math.min(usage.excess, tokens);
  usage.excess -= fromExcess;
  usage.used = Math.max(0, usage.used - (tokens - fromExcess));
}

/** What `tokens` used under one limit count as under the next: a lower one adds no debt. */
export function withoutNewDebt(tokens: number, from: Limit, to: Limit): number {
  return Math.min(tokens, to.capacity + Math.max(0, tokens - from.capacity));
}

/** Returns tokens to this window, or to the one before, whose count is in `carry`. */
export function refundToEitherWindow(usage: Usage, tokens: number, chargedAt = usage.at): void {
  const { period, windowAt } = usage.limit;
  const { start } = windowAt(usage.at);
  if (chargedAt >= start) giveBack(usage, tokens);
  else if (chargedAt >= start - period) usage.carry = Math.max(0, usage.carry - tokens);
}

export function advanceWindow(usage: Usage, now: number): void {
  const { start } = usage.limit.windowAt(now);
  if (usage.at < start) beginWindow(usage, start);
  usage.at = now;
}

/**
 * Moves on to the window that begins at `start`, with the count of the one before in `carry`. Debt
 * ends with its window, except under `sync: periodic`: there it is overshoot, which later ones repay.
 */
function beginWindow(usage: Usage, start: number): void {
  const { capacity, period, sync } = usage.limit;
  const skipped = Math.floor((start - usage.at - 1) / period);
  if (sync === 'periodic') {
    const count = Math.max(0, usage.used - skipped * capacity);
    usage.carry = Math.min(count, capacity);
    usage.used = count - usage.carry;
  } else {
    usage.carry = skipped === 0 ? usage.used : 0;
    usage.used = 0;
  }
  usage.excess = 0;
}

/** Under `sync: periodic`, how many later windows it takes to repay what `tokens` overshoot this one by. */
export function windowsToRepay({ capacity, sync }: Limit, tokens: number): number {
  return sync === 'periodic' && tokens > capacity ? Math.ceil(tokens / capacity) - 1 : 0;
}

export function onlyExact(reason: string): Algorithm['cannotSync'] {
  return { leased: reason, periodic: reason };
}
