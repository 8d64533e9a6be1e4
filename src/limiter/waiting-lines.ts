import type { Admission } from '../admission/admission.ts';
import { onAbort } from '../core/abort.ts';
import { SetMap } from '../core/set-map.ts';
import { sleep } from '../core/sleep.ts';
import type { Account } from '../core/store.ts';
import type { Turns } from '../core/turns.ts';
import { PRIORITIES, type Priority } from '../overload/ticket.ts';
import { type Admit, WaitingLine } from './waiting-line.ts';

export interface Wait {
  /** The accounts that it waits for, none of which is a fair queue's. */
  readonly accounts: readonly Account[];
  readonly priority: Priority;
  readonly signal: AbortSignal | undefined;
  readonly admit: Admit;
  /** A further wait, once it is admitted. It is ended as the others are. */
  readonly last: ((admission: Admission, signal: AbortSignal) => Promise<void>) | undefined;
}

/** A limiter's callers that are waiting. Those who give the same keys stand in one line. */
export class WaitingLines {
  private readonly lines = new Map<string, WaitingLine>();
  /** For each account, every line that waits for it, oldest first. */
  private readonly byAccount = new SetMap<string, WaitingLine>();
  private readonly waiters = new Set<AbortController>();

  constructor(private readonly turns: Turns | undefined) {}

  get isEmpty(): boolean {
    return this.lines.size === 0;
  }

  has(accounts: readonly Account[]): boolean {
    return !this.isEmpty && this.lines.has(nameOf(accounts));
  }

  async wait({ accounts, priority, signal: given, admit, last }: Wait): Promise<Admission> {
    const waiter = new AbortController();
    this.waiters.add(waiter);
    const { signal } = waiter;
    // `AbortSignal.any` would leave something behind on a long-lived signal for every wait.
    const stopListening = onAbort(given, () => waiter.abort(given?.reason));
    try {
      const rank = PRIORITIES.indexOf(priority);
      const admission = await this.lineFor(accounts).join(rank, admit, signal);
      if (admission.delayMs > 0) await sleep(admission.delayMs, signal);
      if (last) await last(admission, signal);
      return admission;
    } finally {
      this.waiters.delete(waiter);
      stopListening();
    }
  }

  /** Has the first in a line try again now, since a slot has been freed. */
  wake(accounts: readonly Account[]): void {
    if (this.isEmpty && this.turns === undefined) return;
    const counted = accounts.filter(({ limit }) => !limit.fairQueue);
    this.lines.get(nameOf(counted))?.wake();
    if (counted.length > 0) this.turns?.wake(counted);
  }

  /** After a refund or a reset, wakes every line that waits for any of these, in any process. */
  wakeSharing(accounts: readonly Account[]): void {
    for (const account of accounts) {
      if (!this.isEmpty) for (const line of this.byAccount.get(idOf(account))) line.wake();
      // A periodic limit is there to spare the store a call for each request.
      if (account.limit.sync !== 'periodic') this.turns?.wakeAll(account);
    }
  }

  abortAll(reason: Error): void {
    for (const waiter of this.waiters) waiter.abort(reason);
  }

  private lineFor(accounts: readonly Account[]): WaitingLine {
    const name = nameOf(accounts);
    const known = this.lines.get(name);
    if (known) return known;
    const ids = accounts.map(idOf);
    const line = new WaitingLine(accounts, ids.length > 0 ? this.turns : undefined, () => {
      this.lines.delete(name);
      for (const id of ids) this.byAccount.delete(id, line);
    });
    this.lines.set(name, line);
    for (const id of ids) this.byAccount.add(id, line);
    return line;
  }
}

const idOf = ({ limit, key }: Account): string => JSON.stringify([limit.name, key]);

const nameOf = (accounts: readonly Account[]): string =>
  JSON.stringify(accounts.map(({ key }) => key));
