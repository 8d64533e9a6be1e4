// A key of a slow limit is suspect when Redis has less usage for it than this node last saw. Either
// Redis evicted it, or someone reset it on purpose. Requests on it wait while a heartbeat finds out
// which. Evicted usage is then put back, and a reset is accepted.

import type { Meter } from '../../../algorithms/meter.ts';
import type { Account, Charge } from '../../../core/store.ts';
import { AccountMap } from '../../account-map.ts';
import { putBack, type RepairContext } from './background.ts';
import type { Recovery } from './recovery.ts';

interface Suspect extends Account {
  /** What this node last saw, and has added since. */
  readonly usage: Meter;
  readonly seenAt: number;
  /** Resolves when the key is no longer suspect, to whether Redis answered the heartbeat. */
  readonly checked: Promise<boolean>;
}

export class Suspects {
  private readonly suspects = new AccountMap<Suspect>();
  /** The suspects of one reply share a heartbeat. */
  private nextGroup: { group: Suspect[]; checked: Promise<boolean> } | undefined = undefined;

  constructor(
    private readonly fleet: RepairContext,
    private readonly recovery: Recovery,
  ) {}

  get size(): number {
    return this.suspects.size;
  }

  has(account: Account): boolean {
    return this.suspects.get(account) !== undefined;
  }

  /** Checks what Redis has for a key. One that exists is doubted only while Redis is losing data. */
  check(account: Account, now: Meter, writtenAt: number): void {
    if (writtenAt > 0 && !this.recovery.isRunning) return;
    const usage = this.has(account) ? undefined : this.fleet.seen.asSeen(account);
    if (usage === undefined) return;
    const seenUsed = usedIn(this.fleet.seen.copyOf(account, now.at));
    if (usedIn(now) >= seenUsed) return;
    // A log is known only by its count and its newest entry, and shrinks as old entries leave.
    const isOlder = writtenAt < (usage.log?.times.at(-1) ?? usage.at);
    // Another node may have recreated an evicted key. Refunds are broadcast while Redis is losing data.
    const hasFallen = !usage.log && usedIn(now) * 2 < seenUsed;
    if (isOlder || hasFallen) this.add(account, usage);
  }

  /** Counts what was charged to a suspect meanwhile, so that it is put back on top. */
  charged(charges: readonly Charge[], chargedAt?: number): void {
    for (const charge of charges) {
      const usage = this.suspects.get(charge)?.usage;
      usage?.catchUp(charge.limit, this.fleet.backend.expectedTime());
      usage?.adjust(charge.cost, chargedAt);
    }
  }

  /** Undefined if none of these keys is suspect. */
  whenChecked(accounts: readonly Account[]): Promise<boolean> | undefined {
    return accounts.map((account) => this.suspects.get(account)).find(Boolean)?.checked;
  }

  private add({ limit, key }: Account, usage: Meter): void {
    if (this.nextGroup === undefined) {
      const group: Suspect[] = [];
      this.nextGroup = {
        group,
        checked: Promise.resolve(group).then(() => this.resolveGroup(group)),
      };
    }
    const suspect = { limit, key, usage, seenAt: usage.at, checked: this.nextGroup.checked };
    this.nextGroup.group.push(suspect);
    this.suspects.set(suspect, suspect);
  }

  private async resolveGroup(group: Suspect[]): Promise<boolean> {
    const { backend, seen } = this.fleet;
    this.nextGroup = undefined;
    const redisAnswered = await backend.checkIn(
      group.map((suspect) => backend.lanes.laneOf(suspect)),
    );
    for (const suspect of group) {
      const { key, usage, seenAt } = suspect;
      this.suspects.delete(suspect);
      const latest = seen.asSeen(suspect);
      // If the last seen usage has changed, a notice of a reset or a flush has already explained it.
      if (!redisAnswered || latest?.at !== seenAt) continue;
      if (this.recovery.mayBeLost(suspect, seenAt)) putBack(this.fleet, key, usage);
      else seen.store.reset([suspect]);
    }
    return redisAnswered;
  }
}

const usedIn = (meter: Meter): number => meter.limit.capacity - meter.available();
