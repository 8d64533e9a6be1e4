// Gives out the usage that this node has seen of slow limits, to be saved, and takes it back after a
// start. Recovery can then put back usage that no running node has seen for itself.

import { LRUCache } from 'lru-cache';
import type { Limit, Usage } from '../../../core/limit.ts';
import type { BalanceSource, SavedBalance, TimeSpan } from '../../../core/saved-balances.ts';
import type { Account } from '../../../core/store.ts';
import { cloneOf } from '../decide/last-seen.ts';
import type { HeardCredit } from '../operation.ts';
import { putBack, type RepairContext } from './background.ts';
import { BalanceReader, subjectOf, writeBalance } from './balance-text.ts';
import type { Recovery } from './recovery.ts';

const FORGIVEN_CHARACTERS = 2 ** 21;

export class SavedBalances implements BalanceSource {
  private onGap: ((gap: TimeSpan) => void) | undefined = undefined;
  /** The keys of each limit, by its id. */
  private changed = new Map<string, Set<string>>();
  private readonly gapsByLane = new Map<number, TimeSpan>();
  /** The time of the latest balance that was restored. */
  private restoredUpTo = 0;
  /** By subject, when a key was last reset or topped up. `seen` forgets one that has no usage left. */
  private readonly forgivenAt = new LRUCache<string, number>({
    maxSize: FORGIVEN_CHARACTERS,
    sizeCalculation: (_, subject) => subject.length,
  });
  private readonly reader: BalanceReader;

  constructor(
    private readonly fleet: RepairContext,
    private readonly recovery: Recovery,
  ) {
    this.reader = new BalanceReader(fleet.census);
  }

  get gaps(): TimeSpan[] {
    return [...new Set(this.gapsByLane.values())];
  }

  watch(onGap: (gap: TimeSpan) => void): void {
    this.onGap = onGap;
  }

  saw(accounts: readonly Account[]): void {
    if (this.onGap === undefined) return;
    for (const { limit, key } of accounts) {
      if (!limit.isSlow) continue;
      const keys = this.changed.get(limit.id) ?? new Set();
      if (keys.size === 0) this.changed.set(limit.id, keys);
      if (keys.size < this.fleet.seen.maxKeys) keys.add(this.fleet.seen.shorten(key));
    }
  }

  /** An operator's act outranks all earlier balances. A refund does not, since any caller can bring one about. */
  credited(credit: HeardCredit): void {
    if (credit.kind !== 'refund') this.forgivenAt.set(subjectOf(credit), credit.at);
    this.saw([credit]);
  }

  /** Every heartbeat tells of its server's latest gap, if there is one. */
  heardGap(lanes: readonly number[], gap: TimeSpan | undefined): void {
    if (lanes.every((lane) => this.gapsByLane.get(lane)?.to === gap?.to)) return;
    for (const lane of lanes) {
      if (gap) this.gapsByLane.set(lane, gap);
      else this.gapsByLane.delete(lane);
    }
    if (gap === undefined) return;
    // Start recovery now, so that no request finds a key empty while the saved balances are read again.
    if (this.restoredUpTo > gap.from) this.recovery.lostData(lanes, 'replaced', gap.to);
    this.onGap?.(gap);
  }

  *takeChanged(): Generator<[Limit, SavedBalance]> {
    const { changed } = this;
    this.changed = new Map();
    for (const [id, keys] of changed) {
      for (const key of keys) {
        const usage = this.fleet.seen.store.storedUsage(id, key) ?? this.unused(id, key);
        if (usage) yield [usage.limit, writeBalance(key, usage)];
      }
    }
  }

  *all(): Generator<SavedBalance> {
    const { store } = this.fleet.seen;
    for (const [id, key] of store.entries()) {
      const usage = store.storedUsage(id, key);
      if (usage?.limit.isSlow) yield writeBalance(key, usage);
    }
  }

  async restore(balances: readonly SavedBalance[]): Promise<void> {
    const { seen, backend } = this.fleet;
    const now = backend.expectedTime();
    const putBacks: Promise<unknown>[] = [];
    for (const balance of balances) {
      const { key = '', usage } = (balance.keepUntil > now && this.reader.read(balance)) || {};
      if (usage === undefined) continue;
      const { limit, at } = usage;
      if (at < (this.forgivenAt.peek(balance.subject) ?? 0)) continue;
      if (at > (seen.store.storedUsage(limit.id, key)?.at ?? 0)) seen.store.put(key, usage);
      this.restoredUpTo = Math.max(this.restoredUpTo, at);
      const gap = this.gapsByLane.get(backend.lanes.laneOf({ limit, key }));
      if (gap && at >= gap.from && at < gap.to) putBacks.push(this.raise(key, usage));
    }
    await Promise.all(putBacks);
  }

  async raise(key: string, usage: Usage): Promise<void> {
    const whole = this.fleet.seen.wholeKey(key);
    if (whole !== undefined) await putBack(this.fleet, whole, cloneOf(usage));
  }

  /** A key that was reset has no usage, and that must replace what was saved of it. */
  private unused(id: string, key: string): Usage | undefined {
    const limit = this.fleet.census.limitWith(id);
    return limit && this.fleet.seen.copyOf({ limit, key });
  }
}
