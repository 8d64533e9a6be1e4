import { toMicroseconds } from '../core/clock.ts';
import type { Outcome } from '../core/decision.ts';
import type { Account, Store } from '../core/store.ts';

export interface Standing {
  readonly remaining: number;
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
  const { remaining, resetMs } = outcomes[0] as Outcome;
  return { remaining, resetMs, degraded, at: toMicroseconds(at) };
}
