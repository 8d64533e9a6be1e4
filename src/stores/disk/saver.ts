import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Pause, pace } from '../../core/pace.ts';
import type { MemoryStore } from '../memory/memory-store.ts';
import type { Journal } from './journal.ts';
import type { KeptTable } from './kept-table.ts';
import type { Page } from './page.ts';

// A change waits for one interval at worst, and for two commits.
const INTERVAL_MS = 200;
const RETRY_MS = 5000;
const LEAST_REWRITTEN_BYTES = 512 * 1024;
// A rewrite must outrun the changes, which make the journal longer meanwhile.
const REWRITTEN_PER_CHANGED_BYTE = 3;

export interface SaveListener {
  /** Called once, and not again until it has recovered. */
  failed(error: Error): void;
  recovered(): void;
  /** Called for every try that fails. */
  tryFailed?(): void;
}

/** Takes changes to the journal several times a second, and rewrites it when it has grown. */
export class Saver {
  private readonly timer: NodeJS.Timeout;
  private rewrite: Iterator<Page> | undefined;
  /** Whether the journal lacks usage that only a whole rewrite will give it. */
  private isIncomplete = false;
  private mustBeginRewrite = false;
  private running: Promise<unknown> = Promise.resolve();
  private queued: Promise<void> | undefined;
  private failure: { error: Error; retryAtMs: number } | undefined;

  /** `tables` may grow. */
  constructor(
    private readonly journal: Journal,
    private readonly tables: readonly KeptTable[],
    private readonly time: Pick<MemoryStore, 'clock' | 'jumpInDoubt'>,
    private readonly listener: SaveListener,
  ) {
    this.timer = setInterval(() => this.tick(), INTERVAL_MS).unref();
  }

  /** For usage that no table lists as changed. */
  rewriteAll(): void {
    this.isIncomplete = this.mustBeginRewrite = true;
  }

  /** Resolves when every change so far is on disk. A caller may ignore it, even if it fails. */
  saveNow(): Promise<void> {
    if (this.queued === undefined) {
      this.queued = this.running.then(() => this.save());
      this.running = this.queued.catch(() => {});
    }
    return this.queued;
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    await this.saveNow();
    await this.tidy().catch(() => {});
  }

  /** Makes the next start quicker and safer. No usage is lost if this fails. */
  private async tidy(): Promise<void> {
    // The next start would read an unfinished rewrite as well as all that it was to replace.
    this.isIncomplete = this.rewrite !== undefined;
    await this.saveNow();
    // LMDB goes back one commit if the header of the last is damaged. That then loses nothing.
    await this.commit();
  }

  private commit(): Promise<void> {
    return this.journal.commit(this.time.clock(), this.time.jumpInDoubt());
  }

  private tick(): void {
    const { failure } = this;
    if (failure === undefined || performance.now() >= failure.retryAtMs) this.saveNow();
  }

  private async save(): Promise<void> {
    this.queued = undefined;
    try {
      // Retry the failed pages first. Until they are written, later changes are kept only as a list of keys.
      if (this.failure) await this.commit();
      const pause = pace();
      do {
        const changedBytes = await this.addChanges(pause);
        await this.goOnRewriting(changedBytes, pause);
        await this.addSidePages(pause);
        if (!this.journal.hasUnsaved) continue;
        // Handing many pages to LMDB is work for a turn of its own.
        await nextTurn();
        await this.commit();
      } while (this.isIncomplete);
    } catch (error) {
      this.listener.tryFailed?.();
      if (this.failure === undefined) this.listener.failed(error as Error);
      this.failure = { error: error as Error, retryAtMs: performance.now() + RETRY_MS };
      throw error;
    }
    if (this.failure) this.listener.recovered();
    this.failure = undefined;
  }

  private async addChanges(pause: Pause): Promise<number> {
    let bytes = 0;
    for (const table of this.tables) {
      if (table.changes.isPartial || table.evictions.isPartial) this.rewriteAll();
      table.changes.isPartial = table.evictions.isPartial = false;
      for (const page of table.changedPages(this.time.clock())) {
        bytes += this.journal.add(page);
        await pause();
      }
    }
    return bytes;
  }

  /** These pages come last, so that no commit drops or overwrites a key without keeping what it had used. */
  private async addSidePages(pause: Pause): Promise<void> {
    for (const table of this.tables) {
      for (const page of table.changedSidePages()) {
        this.journal.add(page);
        await pause();
      }
    }
  }

  private async goOnRewriting(changedBytes: number, pause: Pause): Promise<void> {
    const { journal } = this;
    if (this.mustBeginRewrite || (!this.rewrite && journal.isWasteful(this.keyCount()))) {
      this.mustBeginRewrite = false;
      this.rewrite = this.allPages();
      journal.beginRewrite();
    }
    let budget = LEAST_REWRITTEN_BYTES + REWRITTEN_PER_CHANGED_BYTE * changedBytes;
    while (this.rewrite && budget > 0) {
      const next = this.rewrite.next();
      if (next.done) {
        journal.endRewrite(this.keyCount());
        this.rewrite = undefined;
        this.isIncomplete = this.mustBeginRewrite;
      } else {
        budget -= journal.addToRewrite(next.value);
        await pause();
      }
    }
  }

  private *allPages(): Generator<Page> {
    for (const table of this.tables) yield* table.allPages(this.time.clock());
  }

  private keyCount(): number {
    return this.tables.reduce((keys, { entries }) => keys + entries.size, 0);
  }
}
