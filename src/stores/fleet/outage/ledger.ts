// Lists, for each key, what this node did without Redis and Redis has yet to be told. The fallback
// writes the entries, and repair/write-back.ts sends them. It holds at most `maxKeys` keys.

import type { Limit } from '../../../core/limit.ts';
import type { Account, Charge } from '../../../core/store.ts';
import { AccountMap } from '../../account-map.ts';
import { shortKey } from '../../short-key.ts';
import type { LastSeen } from '../decide/last-seen.ts';

/** What Redis has yet to hear of one key. Its `key` is the short form. */
export interface LedgerEntry extends Account {
  limit: Limit;
  /** Tokens that were spent here. Negative for a refund of what Redis had charged. */
  owed: number;
  /** When the earliest of those refunds was charged, if it names a time. */
  chargedAt: number | undefined;
  /** Tokens in calls that Redis has not yet answered. */
  inFlight: number;
  /** Whether a call was lost, so that Redis may have less than this node last saw. */
  inDoubt: boolean;
  /** Whether the key was reset while Redis was away. */
  reset: boolean;
}

export const needsWriting = ({ owed, inDoubt, reset }: LedgerEntry): boolean =>
  owed !== 0 || inDoubt || reset;

export class Ledger {
  private readonly entries = new AccountMap<LedgerEntry>();
  private cursor = this.entries.values();

  /** `onEntry` is called whenever an entry is added or is about to change. */
  constructor(
    private readonly seen: LastSeen,
    private readonly onEntry: () => void,
  ) {}

  get size(): number {
    return this.entries.size;
  }

  find({ limit, key }: Account): LedgerEntry | undefined {
    return this.entries.get({ limit, key: shortKey(key) });
  }

  owe(charge: Charge, chargedAt?: number): void {
    const entry = this.entryOf(charge);
    entry.owed += charge.cost;
    if (entry.owed >= 0) entry.chargedAt = undefined;
    else if (chargedAt) entry.chargedAt = Math.min(chargedAt, entry.chargedAt ?? chargedAt);
  }

  /** Visits the next `count` entries in a circle. It yields those to write, and deletes finished ones. */
  *next(count: number): Generator<LedgerEntry> {
    for (let left = Math.min(count, this.size); left > 0 && this.size > 0; left--) {
      let entry = this.cursor.next().value;
      if (entry === undefined) {
        this.cursor = this.entries.values();
        entry = this.cursor.next().value as LedgerEntry;
      }
      if (needsWriting(entry)) yield entry;
      else if (entry.inFlight === 0) this.entries.delete(entry);
    }
  }

  all(): Iterable<LedgerEntry> {
    return this.entries.values();
  }

  entryOf(account: Account): LedgerEntry {
    const { limit } = account;
    const key = this.seen.shorten(account.key);
    const entry = this.entries.get({ limit, key }) ?? {
      limit,
      key,
      owed: 0,
      chargedAt: undefined,
      inFlight: 0,
      inDoubt: false,
      reset: false,
    };
    entry.limit = limit;
    if (this.size < this.seen.store.maxKeys) this.entries.set(entry, entry);
    this.onEntry();
    return entry;
  }
}
