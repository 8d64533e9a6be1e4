// Empties the ledger into Redis: tells it what this node spent, refunded and reset while it was away.
// A key is sent just before its next request, and the rest in the background at a steady pace.

import type { Account } from '../../../core/store.ts';
import { Verb } from '../operation.ts';
import { type Ledger, type LedgerEntry, needsWriting } from '../outage/ledger.ts';
import type { Shares } from '../outage/shares.ts';
import { putBack, type RepairContext } from './background.ts';

const INTERVAL_MS = 20;
const KEYS_PER_INTERVAL = 512;
const MAX_UNANSWERED = 2048;

export class WriteBack {
  private timer: NodeJS.Timeout | undefined = undefined;
  private unanswered = 0;
  private closed = false;

  constructor(
    private readonly fleet: RepairContext,
    private readonly ledger: Ledger,
    private readonly shares: Shares,
  ) {}

  /** Sends these keys' entries now, so that Redis gets them before the next operation on the keys. */
  sendFor(accounts: readonly Account[]): void {
    if (this.ledger.size === 0) return;
    for (const account of accounts) {
      const entry = this.ledger.find(account);
      if (entry && needsWriting(entry)) this.send(entry, account.key);
    }
  }

  /** Works through the ledger in the background, until it is empty. */
  keepSending(): void {
    if (this.closed || this.ledger.size === 0) return;
    this.timer ??= setInterval(() => {
      if (this.unanswered < MAX_UNANSWERED) this.sendSome(KEYS_PER_INTERVAL);
      if (this.ledger.size > 0) return;
      clearInterval(this.timer);
      this.timer = undefined;
    }, INTERVAL_MS).unref();
  }

  /** Sends all that Redis can take now, and stops. */
  close(): void {
    this.closed = true;
    clearInterval(this.timer);
    this.sendSome(this.ledger.size);
  }

  private sendSome(count: number): void {
    const { backend, health, seen } = this.fleet;
    for (const entry of this.ledger.next(count)) {
      const { limit } = entry;
      if (entry.owed > 0) entry.owed = this.shares.stillUsed(entry, entry.owed);
      const key = seen.wholeKey(entry.key);
      if (key === undefined) continue;
      const isDue = this.closed || health.mayWriteBack(backend.lanes.laneOf({ limit, key }), limit);
      if (isDue) this.send(entry, key);
    }
  }

  private async send(entry: LedgerEntry, key: string): Promise<void> {
    const { limit, owed, chargedAt, inDoubt, reset } = entry;
    const { send, seen } = this.fleet;
    Object.assign(entry, { owed: 0, chargedAt: undefined, inDoubt: false, reset: false });
    const cost = owed > 0 ? this.shares.stillUsed(entry, owed) : owed;
    const usage = inDoubt ? seen.asSeen(entry) : undefined;
    this.unanswered++;
    await Promise.all([
      reset && send(Verb.reset, { limit, key, cost: 0 }),
      usage && putBack(this.fleet, key, usage),
      cost !== 0 && send(cost > 0 ? Verb.writeBack : Verb.adjust, { limit, key, cost }, chargedAt),
    ]);
    this.unanswered--;
  }
}
