import type { Outcome } from '../core/decision.ts';
import type { Charge } from '../core/store.ts';
import { accountOf } from './revision.ts';

interface Held {
  calls: number;
  cost: number;
}

/** What the calls in flight in this process have reserved, and will mostly give back. */
export class Reservations {
  private readonly byAccount = new Map<string, Held>();

  /** Gives a function that takes it out again. */
  add(charge: Charge): () => void {
    const account = accountOf(charge);
    const held = this.byAccount.get(account) ?? { calls: 0, cost: 0 };
    this.byAccount.set(account, held);
    held.calls++;
    held.cost += charge.cost;
    return () => {
      held.cost -= charge.cost;
      if (--held.calls === 0) this.byAccount.delete(account);
    };
  }

  callsOn(charge: Charge): number {
    return this.byAccount.get(accountOf(charge))?.calls ?? 0;
  }

  /** Whether a refused charge would fit without them. */
  standInWayOf(charge: Charge, { remaining, beyond, banned }: Outcome): boolean {
    const held = this.byAccount.get(accountOf(charge));
    return (
      !banned &&
      held !== undefined &&
      remaining + (beyond?.remaining ?? 0) + held.cost >= charge.cost
    );
  }
}
