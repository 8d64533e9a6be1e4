import type { Meter } from '../../algorithms/meter.ts';
import type { Account, Charge } from '../../core/store.ts';
import { AccountMap } from '../account-map.ts';
import { isSlow } from './backend.ts';
import type { FleetContext } from './context.ts';
import { putBack, type Recovery } from './recovery.ts';

interface Suspect extends Account {
  /** What this node last saw, and has added since. */
  readonly usage: Meter;
  readonly seenAt: number;
  /** Resolves to whether Redis could be asked. */
  readonly verdict: Promise<boolean>;
}

/**
 * Keys of slow limits for which Redis has less than this node last saw. Such a key was evicted, or
 * else reset or deleted on purpose. Requests on it wait until Redis has said which.
 */
export class Suspects {
  private readonly suspects = new AccountMap<Suspect>();
  private gathering: { group: Suspect[]; verdict: Promise<boolean> } | undefined = undefined;

  constructor(
    private readonly fleet: FleetContext,
    private readonly recovery: Recovery,
  ) {}

  get size(): number {
    return this.suspects.size;
  }

  has(account: Account): boolean {
    return this.suspects.get(account) !== undefined;
  }

  /** Looks at what Redis has of a key. One that is there is doubted only while Redis is losing data. */
  found(account: Account, now: Meter, writtenAt: number): void {
    if ((writtenAt > 0 && !this.recovery.isRunning) || !isSlow(account.limit)) return;
    const usage = this.has(account) ? undefined : this.fleet.seen.asSeen(account);
    if (usage === undefined) return;
    const seenUsed = usedIn(this.fleet.seen.copyOf(account, now.at));
    if (usedIn(now) >= seenUsed) return;
    // A log is known only by its count and its newest entry, and shrinks as old entries leave.
    const isOlder = writtenAt < (usage.log?.times.at(-1) ?? usage.at);
    // Another node may have made the key anew. Had it given this much back, it would have said so.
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

  /** Undefined if none of these keys is in doubt. */
  verdictOn(accounts: readonly Account[]): Promise<boolean> | undefined {
    return accounts.map((account) => this.suspects.get(account)).find(Boolean)?.verdict;
  }

  private add({ limit, key }: Account, usage: Meter): void {
    if (this.gathering === undefined) {
      const group: Suspect[] = [];
      this.gathering = { group, verdict: Promise.resolve(group).then(() => this.judge(group)) };
    }
    const suspect = { limit, key, usage, seenAt: usage.at, verdict: this.gathering.verdict };
    this.gathering.group.push(suspect);
    this.suspects.set(suspect, suspect);
  }

  private async judge(group: Suspect[]): Promise<boolean> {
    const { backend, seen } = this.fleet;
    this.gathering = undefined;
    const asked = await backend.checkIn(group.map((suspect) => backend.laneOf(suspect)));
    for (const suspect of group) {
      const { key, usage, seenAt } = suspect;
      this.suspects.delete(suspect);
      const latest = seen.asSeen(suspect);
      // Otherwise word has come of a reset, or of a flush.
      if (!asked || latest?.at !== seenAt) continue;
      if (this.recovery.mayBeLost(suspect, seenAt)) putBack(this.fleet, key, usage);
      else seen.store.reset([suspect]);
    }
    return asked;
  }
}

const usedIn = (meter: Meter): number => meter.limit.capacity - meter.available();
