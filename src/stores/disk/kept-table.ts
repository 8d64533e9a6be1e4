import { Meter } from '../../algorithms/meter.ts';
import type { Limit, Log } from '../../core/limit.ts';
import { firstAbove } from '../../core/search.ts';
import type { Original } from '../memory/clock-jumps.ts';
import type { KeyTable } from '../memory/key-table.ts';
import type { LimitTable } from '../memory/limit-table.ts';
import { Changes, type KeyChange, WHOLE } from './changes.ts';
import { KeptEvictions } from './kept-evictions.ts';
import { END_OF_TIME, type LogSpan, type Page, type PageRow } from './page.ts';
import { isWorthKeeping, toStoredLimit } from './stored-limit.ts';

// In rows and log entries. A page takes under a millisecond to make.
const PAGE_WEIGHT = 500;
const LIMIT_WEIGHT = 3;
const ENTRIES_IN_A_ROW = 500;
const ALL_TIME: LogSpan[] = [[0, END_OF_TIME]];

/**
 * The keys of one limit id, as pages for the disk. A row tells how things
 * stand when it is made, so keys may change between two pages.
 */
export class KeptTable {
  readonly changes = new Changes();
  /** Whether the policy has a limit worth keeping under this id. If not, old usage is kept only until it expires. */
  isWanted = false;
  readonly entries: KeyTable;
  readonly evictions: KeptEvictions;
  private readonly meter: Meter;

  constructor(
    readonly limit: Limit,
    private readonly table: LimitTable,
  ) {
    const { entries, evicted } = table;
    this.entries = entries;
    this.evictions = new KeptEvictions(limit, evicted);
    this.meter = new Meter(limit);
    entries.watcher = this.changes;
  }

  *changedPages(now: number): Generator<Page> {
    if (this.changes.isEmpty) return;
    yield* this.pagesOf(this.changes.take(), now);
  }

  /** What rows leave out: the usage of evicted keys, and that from before a jump of the clock. */
  *changedSidePages(): Generator<Page> {
    yield* this.evictions.changedPages();
    const unsaved = this.table.jumps?.unsaved;
    if (!unsaved?.size) return;
    const keys = [...unsaved];
    unsaved.clear();
    yield* this.pagesOfOriginals(keys);
  }

  /** Evictions come last, so that a key which is evicted meanwhile is in one or the other. */
  *allPages(now: number): Generator<Page> {
    yield* this.pagesOf(wholeOfEach(this.entries.keys()), now);
    yield* this.pagesOfOriginals(this.table.jumps?.originals.keys() ?? []);
    yield* this.evictions.allPages();
  }

  private *pagesOfOriginals(keys: Iterable<string>): Generator<Page> {
    const { jumps } = this.table;
    const jump = jumps?.doubted;
    let page = new PageBuilder(this.limit, this.entries.size);
    for (const key of keys) {
      if (!jump || jumps.doubted !== jump) return;
      page.addOriginal(jump.from, key, jumps.originals.get(key));
      if (page.weight < PAGE_WEIGHT) continue;
      yield page.page;
      page = new PageBuilder(this.limit, this.entries.size);
    }
    if (page.weight > 0) yield page.page;
  }

  private *pagesOf(changes: Iterable<[string, KeyChange]>, now: number): Generator<Page> {
    let page = new PageBuilder(this.limit, this.entries.size);
    for (const [key, change] of changes) {
      for (const [from, end] of change ?? ALL_TIME) {
        // Later entries are left to the next save, or this could chase a busy log for ever.
        const to = Math.min(end, Math.max(now, this.lastLogged(key)));
        let rest: number | undefined = from;
        while (rest !== undefined) {
          rest = this.addRow(page, key, rest, to);
          if (page.weight < PAGE_WEIGHT) continue;
          yield page.page;
          page = new PageBuilder(this.limit, this.entries.size);
        }
      }
    }
    if (page.weight > 0) yield page.page;
  }

  /** The time of a key's log, which is in the future if the clock has been put back. */
  private lastLogged(key: string): number {
    const place = this.limit.algorithm.keepsLog ? this.entries.find(key) : undefined;
    if (place === undefined) return 0;
    this.entries.read(place, this.meter);
    return this.meter.at;
  }

  /** Gives the time from which a log goes on, if one row cannot hold the span. */
  private addRow(page: PageBuilder, key: string, from: number, to: number): number | undefined {
    const { meter, entries } = this;
    const place = entries.find(key);
    if (place !== undefined) entries.read(place, meter);
    if (place === undefined || !(this.isWanted || isWorthKeeping(meter.limit))) {
      page.add([key]);
      return undefined;
    }
    const { limit, at, used, carry, excess, log } = meter;
    const { anchors } = limit;
    if (anchors) {
      const shortest = anchors.earlierAnchors ? anchors : (anchors.billingAnchor as number);
      page.add([
        key,
        page.positionOf(limit.unanchored ?? limit),
        at,
        used,
        carry,
        excess,
        shortest,
      ]);
      return undefined;
    }
    if (log === undefined) {
      page.add([key, page.positionOf(limit), at, used, carry, excess]);
      return undefined;
    }
    const start = firstAbove(log.times, from - 1, log.first);
    const end = firstAbove(log.times, to, start);
    const cut = Math.min(end, start + ENTRIES_IN_A_ROW);
    const rest = cut < end ? log.times[cut] : undefined;
    const span: LogSpan = [from, rest === undefined ? to : rest - 1];
    page.add([key, page.positionOf(limit), at, span, entriesOf(log, start, cut)], 1 + cut - start);
    return rest;
  }
}

class PageBuilder {
  readonly page: Page;
  weight = 0;
  private readonly positions = new Map<Limit, number>();

  constructor(
    private readonly anyLimit: Limit,
    keys: number,
  ) {
    this.page = { limits: [], overflow: false, keys, rows: [] };
  }

  add(row: PageRow, weight = 1): void {
    if (this.positions.size === 0) this.positionOf(this.anyLimit);
    this.page.rows.push(row);
    this.weight += weight;
  }

  addOriginal(jumpedAt: number, key: string, original: Original | undefined): void {
    this.page.originals ??= { jumpedAt, rows: [] };
    const { rows } = this.page.originals;
    const position = this.positionOf(original?.usage.limit ?? this.anyLimit);
    this.weight += 1 + (original?.usage.log?.times.length ?? 0);
    if (original === undefined) {
      rows.push([key]);
      return;
    }
    const { at, used, carry, excess, log = null } = original.usage;
    rows.push([key, position, at, used, carry, excess, original.usedAfterJump, log]);
  }

  positionOf(limit: Limit): number {
    const known = this.positions.get(limit);
    if (known !== undefined) return known;
    this.positions.set(limit, this.positions.size);
    this.weight += LIMIT_WEIGHT;
    return this.page.limits.push(toStoredLimit(limit)) - 1;
  }
}

function* wholeOfEach(keys: Iterable<string>): Generator<[string, KeyChange]> {
  for (const key of keys) yield [key, WHOLE];
}

function entriesOf({ times, totals }: Log, start: number, end: number): number[] {
  const entries: number[] = [];
  for (let i = start; i < end; i++)
    entries.push(times[i] as number, (totals[i + 1] as number) - (totals[i] as number));
  return entries;
}
