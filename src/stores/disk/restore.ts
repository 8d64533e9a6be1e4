import { Meter } from '../../algorithms/meter.ts';
import type { ClockJump } from '../../core/clock.ts';
import { type Limit, type Log, withAnchors } from '../../core/limit.ts';
import { pace } from '../../core/pace.ts';
import { firstAbove } from '../../core/search.ts';
import type { Original } from '../memory/clock-jumps.ts';
import type { Layer } from '../memory/evicted-usage.ts';
import { KeyTable } from '../memory/key-table.ts';
import type { LimitTable } from '../memory/limit-table.ts';
import { restoreCells } from './kept-evictions.ts';
import type { AnchoredRow, CountRow, LogRow, Page, StoredOriginals } from './page.ts';
import { limitReader, type StoredLimit } from './stored-limit.ts';

const KEYS_IN_A_STEP = 250;

/** A log while it is put together. Costs are easier to patch than running totals. */
interface LogDraft {
  limit: Limit;
  at: number;
  readonly times: number[];
  readonly costs: number[];
}

/** Reads pages back into tables, without what has expired. Traffic gets its turns meanwhile. */
export async function restore(
  pages: Iterable<Page>,
  known: Iterable<Limit>,
  now: number,
  doubted?: ClockJump,
): Promise<RestoredTable[]> {
  const readLimit = limitReader(known);
  const tables = new Map<string, RestoredTable>();
  const pause = pace();
  for (const page of pages) {
    if (page.overflow) continue;
    const limit = readLimit(page.limits[0] as StoredLimit);
    let table = tables.get(limit.id);
    if (table === undefined) {
      table = new RestoredTable(limit, now);
      tables.set(limit.id, table);
      for (const _ of table.entries.reserve(page.keys)) await pause();
    }
    const limits = page.limits.map(readLimit);
    table.apply(page, limits);
    if (doubted && page.originals?.jumpedAt === doubted.from)
      table.applyOriginals(page.originals, limits);
    await pause();
  }
  for (const table of tables.values()) await table.finishLogs();
  return [...tables.values()].filter(({ entries, layers }) => entries.size + layers.size > 0);
}

export class RestoredTable {
  readonly entries = new KeyTable();
  readonly layers = new Map<number, Layer>();
  readonly originals = new Map<string, Original>();
  private readonly drafts = new Map<string, LogDraft>();
  private readonly meter: Meter;

  constructor(
    readonly limit: Limit,
    private readonly now: number,
  ) {
    this.meter = new Meter(limit);
  }

  apply({ rows, evicted }: Page, limits: readonly Limit[]): void {
    if (evicted && evicted.times.until > this.now) restoreCells(this.layers, evicted);
    for (const row of rows) {
      if (row.length === 5) {
        this.patchLog(row, limits[row[1]] as Limit);
        continue;
      }
      if (this.drafts.size > 0) this.drafts.delete(row[0]);
      if (row.length === 1) this.entries.delete(row[0]);
      else this.putCount(row, anchoredAs(row, limits[row[1]] as Limit));
    }
  }

  applyOriginals({ rows }: StoredOriginals, limits: readonly Limit[]): void {
    for (const row of rows) {
      if (row.length === 1) {
        this.originals.delete(row[0]);
        continue;
      }
      const [key, position, at, used, carry, excess, usedAfterJump, log] = row;
      const usage = new Meter(limits[position] as Limit);
      Object.assign(usage, { at, used, carry, excess, log: log ?? undefined });
      this.originals.set(key, { usage, usedAfterJump });
    }
  }

  async finishLogs(): Promise<void> {
    const pause = pace();
    let count = 0;
    for (const [key, draft] of this.drafts) {
      const log = logOf(draft);
      this.meter.start(draft.limit, draft.at);
      this.meter.log = log;
      this.meter.used = log.totals.at(-1) as number;
      this.put(key);
      // Free each draft at once, or a million logs would be in memory twice.
      draft.times.length = draft.costs.length = 0;
      if (++count % KEYS_IN_A_STEP === 0) await pause();
    }
    this.drafts.clear();
  }

  /** A key that is already there is newer, and stays as it is. */
  async moveTo({ entries: target, evicted }: LimitTable): Promise<void> {
    const { entries, meter } = this;
    evicted.layers.unshift(...this.layers.values());
    if (target.size === 0) return target.swap(entries);
    const pause = pace();
    let count = 0;
    for (const key of entries.keys()) {
      entries.read(entries.find(key) as number, meter);
      if (target.find(key) === undefined) target.add(key, meter);
      if (++count % KEYS_IN_A_STEP === 0) await pause();
    }
  }

  private putCount([key, , at, used, carry, excess]: CountRow | AnchoredRow, limit: Limit): void {
    const { meter } = this;
    meter.start(limit, at);
    meter.used = used;
    meter.carry = carry;
    meter.excess = excess;
    this.put(key);
  }

  private put(key: string): void {
    const { entries, meter } = this;
    const place = entries.find(key);
    // An entry with no usage may record the reset of an evicted key, so it is left to the sweeper.
    if (meter.expiresAt() <= this.now && meter.used > 0) entries.delete(key);
    else if (place === undefined) entries.add(key, meter);
    else entries.write(place, meter);
  }

  private patchLog([key, , at, [from, to], entries]: LogRow, limit: Limit): void {
    const draft = this.drafts.get(key) ?? { limit, at, times: [], costs: [] };
    this.drafts.set(key, draft);
    draft.limit = limit;
    draft.at = at;
    // Entries can be later than their key only if the clock was put back, and they have moved.
    draft.times.length = draft.costs.length = firstAbove(draft.times, at);
    const start = firstAbove(draft.times, from - 1);
    const replaced = firstAbove(draft.times, to, start) - start;
    draft.times.splice(start, replaced, ...entries.filter((_, i) => i % 2 === 0));
    draft.costs.splice(start, replaced, ...entries.filter((_, i) => i % 2 === 1));
  }
}

function anchoredAs(row: CountRow | AnchoredRow, limit: Limit): Limit {
  if (row.length === 6) return limit;
  return withAnchors(limit, typeof row[6] === 'number' ? { billingAnchor: row[6] } : row[6]);
}

function logOf({ limit, at, times, costs }: LogDraft): Log {
  const first = firstAbove(times, at - limit.period);
  let total = 0;
  const totals = [0].concat(costs.slice(first).map((cost) => (total += cost)));
  return { first: 0, times: times.slice(first), totals };
}
