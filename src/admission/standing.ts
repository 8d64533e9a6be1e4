import { MAX_USED } from '../algorithms/meter.ts';
import { toMicroseconds } from '../core/clock.ts';
import type { Outcome } from '../core/decision.ts';
import type { Account, Store } from '../core/store.ts';

export interface Standing {
  readonly remaining: number;
  /** False once it is deeper in debt than its limit's queue is long. */
  readonly hasRoom: boolean;
  readonly resetMs: number;
  readonly degraded: boolean;
  /** In epoch microseconds. */
  readonly at: number;
}

/** As Redis has it, where there is one: a node's lease or copy is only an estimate. */
export async function standingOf(store: Store, account: Account): Promise<Standing> {
  const charges = [{ ...account, cost: 0 }];
  const { outcomes, degraded, at } = await (store.peekAtFleet?.(charges) ?? store.peek(charges));
  // The decision's own figures leave out a shadow limit.
  const { remaining, allowed: hasRoom, resetMs } = outcomes[0] as Outcome;
  return { remaining, hasRoom, resetMs, degraded, at: toMicroseconds(at) };
}

/**
 * How many tokens a key has spent beyond its capacity. A store tells only whether a cost fits, so
 * this searches for the shortest queue that would hold the debt.
 */
export async function debtOf(store: Store, { limit, key }: Account): Promise<number> {
  const isWithin = async (queue: number): Promise<boolean> => {
    const queued = { ...limit, queue, countsRefused: false };
    const { hasRoom, degraded } = await standingOf(store, { limit: queued, key });
    return hasRoom || degraded;
  };
  if (limit.count === 0 || (await isWithin(0))) return 0;
  let [tooFew, enough] = [0, 1];
  while (enough < MAX_USED && !(await isWithin(enough))) [tooFew, enough] = [enough, enough * 16];
  while (enough - tooFew > 1) {
    const middle = tooFew + Math.floor((enough - tooFew) / 2);
    if (await isWithin(middle)) enough = middle;
    else tooFew = middle;
  }
  return enough;
}
