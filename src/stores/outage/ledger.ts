import { hasSlots, type Limit } from '../../core/limit.ts';
import type { Account, Charge } from '../../core/store.ts';
import { AccountMap } from '../account-map.ts';
import type { LastSeen } from './last-seen.ts';

interface Entry extends Account {
  limit: Limit;
  tokens: number;
  nodes: number;
  reset: boolean;
}

/** What Redis must be told of a key: to reset it perhaps, and then to charge `cost`. */
export interface Arrears extends Charge {
  readonly reset: boolean;
}

/** What happened here during an outage, for as many keys as a memory store would hold. */
export class Ledger {
  private readonly entries = new AccountMap<Entry>();
  private readonly seen: LastSeen;
  private round = this.entries.values();

  constructor(seen: LastSeen) {
    this.seen = seen;
  }

  get size(): number {
    return this.entries.size;
  }

  add(charge: Charge, nodes: number): void {
    // A slot that is still held comes back with its next renewal.
    if (hasSlots(charge.limit)) return;
    const entry = this.entryOf(charge);
    entry.limit = charge.limit;
    entry.tokens = Math.max(0, entry.tokens + charge.cost);
    entry.nodes = nodes;
  }

  reset(account: Account): void {
    Object.assign(this.entryOf(account), { tokens: 0, reset: true });
  }

  /** Strikes a key off, and gives what is to be written back for it. */
  take(account: Account): Arrears | undefined {
    const entry = this.entries.get(account);
    if (entry === undefined) return undefined;
    this.entries.delete(entry);
    return {
      limit: entry.limit,
      key: entry.key,
      cost: this.outstanding(entry),
      reset: entry.reset,
    };
  }

  /** Goes on round the keys for `count` of them, and strikes off those that owe nothing any more. */
  *next(count: number): Generator<Account> {
    for (let left = Math.min(count, this.size); left > 0 && this.size > 0; left--) {
      let entry = this.round.next().value;
      if (entry === undefined) {
        this.round = this.entries.values();
        entry = this.round.next().value as Entry;
      }
      if (entry.reset || this.outstanding(entry) > 0) yield entry;
      else this.entries.delete(entry);
    }
  }

  /** What has refilled or left its window is no longer in this node's share of the usage. */
  private outstanding({ limit, key, tokens, nodes }: Entry): number {
    const usage = this.seen.store.usageOf({ limit, key });
    const used = usage ? limit.capacity - usage.available() : 0;
    return Math.min(tokens, Math.ceil(used / nodes));
  }

  private entryOf({ limit, key }: Account): Entry {
    const entry = this.entries.get({ limit, key }) ?? {
      limit,
      key,
      tokens: 0,
      nodes: 1,
      reset: false,
    };
    if (this.size < this.seen.store.maxKeys) this.entries.set(entry, entry);
    return entry;
  }
}
