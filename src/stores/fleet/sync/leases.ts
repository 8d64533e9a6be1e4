// Chooses which keys of `leased` limits get a lease. It measures the demand on each key, opens a lease
// for a busy one, and hands back leases that have gone idle. Redis decides the quiet keys.

import { SECOND } from '../../../core/clock.ts';
import type { Account, Charge } from '../../../core/store.ts';
import { AccountMap } from '../../account-map.ts';
import { isLong, shortKey } from '../../short-key.ts';
import { ExpiringMap } from '../expiring-map.ts';
import { HORIZON, Lease, largestLease } from './lease.ts';
import type { SharedBackend, Timing } from './shared-backend.ts';

const TIDY_MS = 100;
// About 40 requests a second. Below that, a lease would save few calls and strand tokens.
const BUSY_REQUESTS = 8;
const MAX_WATCHED = 200_000;

interface KeyDemand {
  tokens: number;
  at: number;
}

export class Leases {
  private readonly leases = new AccountMap<Lease>();
  private readonly demands = new ExpiringMap<KeyDemand>(SECOND);
  private tidying = false;

  constructor(
    private readonly backend: SharedBackend,
    private readonly timing: Timing,
  ) {}

  find(account: Account): Lease | undefined {
    const lease = this.leases.get(account);
    if (lease && lease.limit !== account.limit) lease.useLimit(account.limit);
    return lease;
  }

  /** Counts a request, and gives the lease that should decide it, if Redis should not. */
  choose(charge: Charge, now: number): Lease | undefined {
    const { limit, cost } = charge;
    const demand = this.count(charge, now);
    let lease = this.find(charge);
    if (lease) lease.demand = demand;
    if (lease?.holds(cost, now)) return lease;

    const busy = cost > 0 && demand >= BUSY_REQUESTS * cost;
    if (!busy || largestLease(limit, this.backend.nodesWith(limit)) < 2 * cost) return undefined;
    if (!this.backend.isAvailable(charge)) return undefined;
    lease ??= this.open(charge);
    lease.demand = demand;
    return lease;
  }

  /** The lease that decides now. One that was chosen a while ago may have been tidied away since. */
  current(lease: Lease): Lease {
    const current = this.leases.get(lease) ?? lease;
    this.leases.set(current, current);
    this.keepTidying();
    return current;
  }

  async close(): Promise<void> {
    const leases = [...this.leases.values()];
    // A few at a time, so that none waits behind the rest for longer than the timeout.
    while (leases.length > 0) await Promise.all(leases.splice(-512).map((lease) => lease.close()));
  }

  private count(charge: Charge, now: number): number {
    const account = isLong(charge.key) ? { ...charge, key: shortKey(charge.key) } : charge;
    const demand = this.demands.get(account) ?? { tokens: 0, at: now - SECOND };
    const elapsed = now - demand.at;
    if (elapsed > HORIZON / 100) {
      demand.tokens *= Math.exp(-elapsed / HORIZON);
      demand.at = now;
      if (demand.tokens > 0 || this.demands.size < MAX_WATCHED) this.demands.set(account, demand);
      this.keepTidying();
    }
    demand.tokens += charge.cost;
    return demand.tokens;
  }

  private open(account: Account): Lease {
    const lease = new Lease(account, this.backend, this.timing);
    this.leases.set(lease, lease);
    return lease;
  }

  private keepTidying(): void {
    if (this.tidying) return;
    this.tidying = true;
    this.timing.after(TIDY_MS, () => {
      const now = this.timing.now();
      this.demands.age(now);
      for (const lease of this.leases.values()) if (lease.tidy(now)) this.leases.delete(lease);
      this.tidying = false;
      if (this.leases.size + this.demands.size > 0) this.keepTidying();
    });
  }
}
