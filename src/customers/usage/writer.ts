// Takes what a process has counted to the database, exactly once:
//
//   counter ─ every 2 s ─▶ numbered batches ─▶ the spool on disk ─▶ the database, which skips a number that it has

import { randomBytes } from 'node:crypto';
import type { CustomerEvent } from '../../core/customer-event.ts';
import { OneAtATime } from '../../core/one-at-a-time.ts';
import { pace } from '../../core/pace.ts';
import type { AuditLine } from '../../core/replicated-map.ts';
import { sleep } from '../../core/sleep.ts';
import type { Batch, Database } from '../database/database.ts';
import { UsageCounter } from './counter.ts';
import { groupedByCaller, type UsageRow } from './rows.ts';
import type { Spool, Spooled } from './spool.ts';

const SAVE_EVERY_MS = 2000;
/** How often to look for other processes' abandoned batches. By the first look, workers that started together have each claimed their own. */
const SAVES_PER_SEARCH = 5;
/** The longest that an operator's change waits for its line in the audit log. */
const AUDIT_WAIT_MS = 100;
const ROWS_PER_BATCH = 500;
/** Events that come within this time share a batch. */
const EVENT_WAIT_MS = 50;

/** The requests that this process has served, and that the database does not have yet. */
export interface Unsaved {
  readonly onDisk: number;
  readonly inMemory: number;
}

export class UsageWriter {
  readonly counter: UsageCounter;
  private readonly name = randomBytes(9).toString('base64url');
  private readonly timer = setInterval(() => this.tick(), SAVE_EVERY_MS).unref();
  private lastNumber = 0;
  private lastSpooled = 0;
  private readonly audit: AuditLine[] = [];
  private readonly events: CustomerEvent[] = [];
  /** The batches that are neither on disk nor in the database. */
  private pending: Spooled[] = [];
  /** The requests in each of this process's batches that is on disk, by its number. */
  private readonly spooled = new Map<number, number>();
  // These are apart, so that a database which hangs keeps nothing from the disk.
  private readonly spooling = new OneAtATime();
  private readonly sending = new OneAtATime();
  private isSending = false;
  private saves = 0;

  constructor(
    /** Rejects while the database is not known to be the right one. */
    private readonly database: Pick<Database, 'addBatches'> & { isReachable(): boolean },
    private readonly spool: Spool | undefined,
    now: () => number,
    private readonly onFault: (error: Error) => void,
  ) {
    this.counter = new UsageCounter(now);
  }

  get unsaved(): Unsaved {
    const sum = (counts: number[]): number => counts.reduce((total, count) => total + count, 0);
    return { onDisk: sum([...this.spooled.values()]), inMemory: sum(this.pending.map(requestsIn)) };
  }

  /** Whether any of this process's batches has yet to reach the database. */
  get isBehind(): boolean {
    return this.pending.length + this.spooled.size > 0;
  }

  /** For a change that was made outside the database. It is on disk when this resolves, or soon in the database. */
  async record(line: AuditLine): Promise<void> {
    this.audit.push(line);
    await this.spooling.run(() => this.takeAndSpool(true));
    const sending = this.sending.run(() => this.send()).catch(this.onFault);
    if (this.spool === undefined) await Promise.race([sending, sleep(AUDIT_WAIT_MS)]);
  }

  /** It is soon on disk or in the database, and no request waits for that. */
  announce(event: CustomerEvent): void {
    if (this.events.push(event) > 1) return;
    setTimeout(async () => {
      await this.spooling.run(() => this.spoolPending());
      await this.sendUnlessBusy();
    }, EVENT_WAIT_MS).unref();
  }

  /** Resolves when the database has all that has been counted so far. */
  async flush(): Promise<void> {
    await this.spooling.run(() => this.takeAndSpool(true));
    await this.sending.run(() => this.send());
  }

  /** Gives the reason if something is left unsaved. */
  async close(): Promise<Error | undefined> {
    clearInterval(this.timer);
    return this.flush().then(
      () => undefined,
      (error: Error) => error,
    );
  }

  private async tick(): Promise<void> {
    await this.spooling.run(() => this.takeAndSpool(false));
    await this.sendUnlessBusy(async () => {
      if (++this.saves % SAVES_PER_SEARCH !== 0 || !this.database.isReachable()) return;
      await this.spool?.sendAbandoned(this.database.addBatches);
    });
  }

  private async sendUnlessBusy(andThen?: () => Promise<void>): Promise<void> {
    if (this.isSending) return;
    this.isSending = true;
    await this.sending.run(() => this.send().then(andThen)).catch(this.onFault);
    this.isSending = false;
  }

  /** While batches are stuck in memory, counts stay in the counter, where they add up and take no more room. */
  private async takeAndSpool(isUrgent: boolean): Promise<void> {
    if (isUrgent || this.pending.length === 0) await this.take();
    await this.spoolPending();
  }

  private async spoolPending(): Promise<void> {
    while (this.events.length > 0)
      this.addPending({ rows: [], audit: [], events: this.events.splice(0, ROWS_PER_BATCH) });
    const batches = this.pending.slice();
    if (this.spool === undefined || batches.length === 0) return;
    try {
      await this.spool.put(batches);
    } catch (error) {
      this.onFault(error as Error);
      return;
    }
    for (const batch of batches) this.spooled.set(batch.number, requestsIn(batch));
    this.lastSpooled = (batches.at(-1) as Batch).number;
    this.pending = this.pending.filter(({ number }) => number > this.lastSpooled);
  }

  private addPending(contents: Omit<Batch, 'number'>): void {
    this.pending.push({ writer: this.name, number: ++this.lastNumber, ...contents });
  }

  private async take(): Promise<void> {
    const pause = pace();
    const taken: UsageRow[] = [];
    for (const page of this.counter.changed.splice(0)) {
      taken.push(...page.take());
      await pause();
    }
    const rows = await groupedByCaller(taken);
    for (let at = 0; at < rows.length || this.audit.length > 0; at += ROWS_PER_BATCH)
      this.addPending({ rows: rows.slice(at, at + ROWS_PER_BATCH), audit: this.audit.splice(0) });
  }

  private async send(): Promise<void> {
    const add = async (writer: string, batches: readonly Batch[]): Promise<void> => {
      await this.database.addBatches(writer, batches);
      if (writer === this.name) for (const { number } of batches) this.spooled.delete(number);
    };
    for (;;) {
      const { lastSpooled } = this;
      if (await this.spool?.sendSome(add)) continue;
      // A batch that reached the disk just now is older than those in memory, and must go first.
      if (this.lastSpooled !== lastSpooled) continue;
      const [batch] = this.pending;
      if (batch === undefined) return;
      await add(this.name, [batch]);
      this.pending = this.pending.filter((each) => each !== batch);
    }
  }
}

const requestsIn = ({ rows }: Batch): number => rows.reduce((sum, { allowed }) => sum + allowed, 0);
