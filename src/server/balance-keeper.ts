// Saves what a fleet's keys have spent of slow limits, for when Redis and the nodes that saw it are lost
// together. Every balance goes to the state folder, and those of customers to the database too.

import { readUsageName } from '../algorithms/usage-names.ts';
import type { Config } from '../config/config.ts';
import { OneAtATime } from '../core/one-at-a-time.ts';
import { inPages } from '../core/pace.ts';
import type {
  BalanceArchive,
  BalanceSource,
  SavedBalance,
  TimeSpan,
} from '../core/saved-balances.ts';
import type { Logger } from '../observe/log.ts';
import type { BalanceFile } from '../stores/disk/balance-file.ts';

const SAVE_EVERY_MS = 2000;
const PAGE = 500;
const ALL_TIME: TimeSpan = { from: 0, to: Number.MAX_SAFE_INTEGER };

export class BalanceKeeper {
  /** The names of the limits whose keys are customers. */
  private quotas = new Set<string>();
  /** By subject, those that the database does not have yet. */
  private readonly unsent = new Map<string, SavedBalance>();
  /** The spans of time whose writes Redis lost, and that are yet to be restored from the database. Until then Redis's balances may be too low to save. */
  private readonly gaps: TimeSpan[] = [];
  private hasReadAll = false;
  private isClosed = false;
  private isDiskFailing = false;
  private timer: NodeJS.Timeout | undefined = undefined;
  // These are apart, so that a database which hangs keeps nothing from the disk.
  private readonly saving = new OneAtATime();
  private syncing: Promise<void> | undefined = undefined;

  constructor(
    private readonly source: BalanceSource,
    private readonly file: BalanceFile | undefined,
    private readonly archive: BalanceArchive | undefined,
    private readonly log: Logger,
  ) {}

  /** Resolves when what Redis has lost is back, as far as the disk and the database can tell now. */
  async start(): Promise<void> {
    this.gaps.push(...this.source.gaps);
    this.source.watch((gap) => {
      this.gaps.push(gap);
      if (this.timer) this.syncSoon();
    });
    for await (const page of this.file?.read() ?? []) await this.source.restore(page);
    await this.restoreGaps().catch(() => {});
    this.timer = setInterval(() => this.save(), SAVE_EVERY_MS).unref();
    this.syncSoon();
  }

  usePolicy({ rules }: Config): void {
    const byCustomer = rules.filter(({ by }) =>
      by.some(({ kind }) => kind === 'consumer' || kind === 'tenant'),
    );
    this.quotas = new Set(byCustomer.map(({ limit }) => limit.name));
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    this.isClosed = true;
    await this.syncing;
    await this.save();
  }

  private async save(): Promise<void> {
    await this.saving.run(() => this.takeChanged());
    await this.syncSoon();
  }

  private async takeChanged(): Promise<void> {
    const { source, file, archive } = this;
    for await (const page of inPages(source.takeChanged(), PAGE)) {
      for (const [limit, balance] of page)
        if (archive && this.quotas.has(readUsageName(limit.name).of))
          this.unsent.set(balance.subject, balance);
      await this.onDisk(file?.append(page.map(([, balance]) => balance)));
    }
    if (file?.isOvergrown && !this.isClosed)
      await this.onDisk(file.rewrite(inPages(source.all(), PAGE)));
  }

  private async onDisk(write: Promise<void> | undefined): Promise<void> {
    try {
      await write;
      this.isDiskFailing = false;
    } catch (error) {
      const cause = (error as Error).message;
      if (!this.isDiskFailing) this.log.warn({ cause }, 'cannot keep balances on disk');
      this.isDiskFailing = true;
    }
  }

  /** The database's outages are logged where they are found, and the next round tries again. */
  private syncSoon(): Promise<void> {
    this.syncing ??= this.restoreGaps()
      .then(() => this.send())
      .then(() => this.readAllOnce())
      .catch(() => {})
      .finally(() => {
        this.syncing = undefined;
      });
    return this.syncing;
  }

  private async restoreGaps(): Promise<void> {
    for (let [gap] = this.gaps; gap; [gap] = this.gaps) {
      for await (const page of this.archive?.balances(gap) ?? []) await this.source.restore(page);
      this.gaps.shift();
    }
  }

  private async send(): Promise<void> {
    for await (const page of inPages([...this.unsent.values()], PAGE)) {
      if (this.gaps.length > 0) return;
      await this.archive?.saveBalances(page);
      for (const balance of page)
        if (this.unsent.get(balance.subject) === balance) this.unsent.delete(balance.subject);
    }
  }

  /** With these, an outage starts from each customer's real balance, and not from a full one. */
  private async readAllOnce(): Promise<void> {
    if (this.hasReadAll) return;
    for await (const page of this.archive?.balances(ALL_TIME) ?? []) {
      if (this.isClosed) return;
      await this.source.restore(page);
      await this.restoreGaps();
      await this.send();
    }
    this.hasReadAll = true;
  }
}
