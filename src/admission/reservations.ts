import type { Outcome } from '../core/decision.ts';
import type { Charge } from '../core/store.ts';
import { accountOf } from './revision.ts';

/** The calls in flight on one account. */
interface Held {
  calls: number;
  streams: number;
  cost: number;
  /** The part of `cost` that calls which are not streamed hold. */
  heldByWhole: number;
}

const nothingHeld = (): Held => ({ calls: 0, streams: 0, cost: 0, heldByWhole: 0 });

/** What the calls in flight in this process have reserved, and will mostly give back. */
export class Reservations {
  private readonly byAccount = new Map<string, Held>();

  /** Notes a call's reservation, and gives the function that removes it. */
  add(charge: Charge, isStream: boolean): () => void {
    const account = accountOf(charge);
    const held = this.byAccount.get(account) ?? nothingHeld();
    const count = (sign: number): void => {
      held.calls += sign;
      held.cost += sign * charge.cost;
      if (isStream) held.streams += sign;
      else held.heldByWhole += sign * charge.cost;
      if (held.calls > 0) this.byAccount.set(account, held);
      else this.byAccount.delete(account);
    };
    count(1);
    return () => count(-1);
  }

  on(charge: Charge): Readonly<Held> {
    return this.byAccount.get(accountOf(charge)) ?? nothingHeld();
  }

  /** Whether a refused charge would fit if the calls in flight gave their reservations back. */
  standInWayOf(charge: Charge, { remaining, beyond, banned }: Outcome): boolean {
    const { calls, cost } = this.on(charge);
    return !banned && calls > 0 && remaining + (beyond?.remaining ?? 0) + cost >= charge.cost;
  }
}
