import type { Account, Charge } from '../../core/store.ts';
import type { Ledger } from '../outage/ledger.ts';
import { Verb } from './operation.ts';

const INTERVAL_MS = 20;
const KEYS_PER_INTERVAL = 512;

export interface WriteBackTarget {
  isAvailable(account: Account): boolean;
  send(verb: Verb, charge: Charge): Promise<unknown>;
}

/** Tells Redis what was spent and reset while it was away. */
export class WriteBack {
  private readonly ledger: Ledger;
  private readonly target: WriteBackTarget;
  private timer: NodeJS.Timeout | undefined = undefined;
  private closed = false;

  constructor(ledger: Ledger, target: WriteBackTarget) {
    this.ledger = ledger;
    this.target = target;
  }

  /** Sends what these keys owe, ahead of anything else for them. */
  sendFor(accounts: readonly Account[]): void {
    if (this.ledger.size > 0) for (const account of accounts) this.send(account);
  }

  /** Works through the ledger in the background, until it is empty. */
  keepSending(): void {
    if (this.closed || this.ledger.size === 0) return;
    this.timer ??= setInterval(() => {
      this.sendSome(KEYS_PER_INTERVAL);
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
    for (const account of this.ledger.next(count)) {
      if (this.target.isAvailable(account)) this.send(account);
    }
  }

  private send(account: Account): void {
    const arrears = this.ledger.take(account);
    if (arrears?.reset) this.target.send(Verb.reset, arrears).catch(() => {});
    if (arrears?.cost) this.target.send(Verb.restore, arrears).catch(() => {});
  }
}
