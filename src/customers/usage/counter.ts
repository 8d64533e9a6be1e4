// This folder keeps the usage history. This file counts requests as they pass, `writer.ts` takes the
// counts to the database, and `report.ts` adds them up.

import type { Tally } from '../../admission/front.ts';
import { HOUR_MS, MILLISECOND } from '../../core/clock.ts';
import { SplitMap } from '../../core/split-map.ts';
import type { Windows } from '../../core/windows.ts';
import type { Identity } from '../../policy/directory.ts';
import { noTotals, storableName, type UsageRow } from './rows.ts';

const ROWS_PER_PAGE = 128;
const [ALLOWED, REFUSED, FIRST_LIMIT] = [0, 1, 2];

/** Both ends matter, because a clock that was ahead may be put back. */
const isInHour = (epochMs: number, hour: number): boolean =>
  epochMs >= hour && epochMs < hour + HOUR_MS;

/** What one process counts of one caller in one hour, or in the part of that on one side of a billing period's end. */
export class Row implements Tally {
  constructor(
    readonly consumer: string | undefined,
    readonly tenant: string | undefined,
    readonly page: Page,
    private readonly place: number,
    /** In epoch milliseconds. */
    readonly start: number,
    public end: number,
  ) {}

  count(allowed: number, refused: number): void {
    this.page.add(ALLOWED, this.place, allowed);
    if (refused !== 0) this.page.add(REFUSED, this.place, refused);
  }

  spend(limitName: string, tokens: number): void {
    this.page.add(this.page.columnOf(limitName), this.place, tokens);
  }
}

/** The counts of some rows in one array, which takes far less memory than an object for each. */
export class Page {
  readonly rows: Row[] = [];
  private readonly limits: string[] = [];
  /** Column by column: allowed, refused, and the tokens of each limit. */
  private readonly counts: number[] = new Array(FIRST_LIMIT * ROWS_PER_PAGE).fill(0);
  private isChanged = false;

  constructor(
    readonly hour: number,
    private readonly changed: Page[],
  ) {}

  columnOf(limitName: string): number {
    if (!this.limits.includes(limitName)) {
      this.limits.push(limitName);
      this.counts.push(...new Array(ROWS_PER_PAGE).fill(0));
    }
    return FIRST_LIMIT + this.limits.indexOf(limitName);
  }

  add(column: number, place: number, amount: number): void {
    (this.counts[column * ROWS_PER_PAGE + place] as number) += amount;
    if (!this.isChanged) this.changed.push(this);
    this.isChanged = true;
  }

  /** Gives what has been counted since the last time. A correction may make it negative. */
  take(): UsageRow[] {
    const { limits, counts, rows } = this;
    const taken: UsageRow[] = [];
    for (let place = 0; place < rows.length; place++) {
      let isBlank = true;
      for (let at = place; at < counts.length; at += ROWS_PER_PAGE) isBlank &&= counts[at] === 0;
      if (isBlank) continue;
      const countIn = (column: number): number => counts[column * ROWS_PER_PAGE + place] as number;
      const { tokens } = noTotals();
      limits.forEach((limit, i) => {
        if (countIn(FIRST_LIMIT + i) !== 0) tokens[limit] = countIn(FIRST_LIMIT + i);
      });
      const { tenant, consumer, start: hour } = rows[place] as Row;
      taken.push({
        hour,
        tenant: storableName(tenant),
        consumer: storableName(consumer),
        allowed: countIn(ALLOWED),
        refused: countIn(REFUSED),
        tokens,
      });
    }
    counts.fill(0);
    this.isChanged = false;
    return taken;
  }
}

/** Counts what each caller uses in this process, by the hour in which a request arrives. */
export class UsageCounter {
  /** Pages that have changed since they were last taken. */
  readonly changed: Page[] = [];
  private rows = new SplitMap<Row>();
  private page = new Page(0, this.changed);

  constructor(private readonly now: () => number) {}

  isCurrent({ start, end }: Row): boolean {
    const now = this.now();
    return now >= start && now < end;
  }

  /** `periodAt` gives the caller's billing periods. */
  rowOf({ consumer, tenant }: Identity, periodAt?: Windows): Row | undefined {
    if (consumer === undefined && tenant === undefined) return undefined;
    const now = this.now();
    if (!isInHour(now, this.page.hour)) {
      this.rows = new SplitMap();
      this.page = new Page(Math.floor(now / HOUR_MS) * HOUR_MS, this.changed);
    }
    const { hour } = this.page;
    const period = periodAt?.(now * MILLISECOND);
    const start = Math.max(hour, (period?.start ?? 0) / MILLISECOND);
    const end = Math.min(hour + HOUR_MS, (period?.end ?? Number.POSITIVE_INFINITY) / MILLISECOND);
    // Nearly every consumer stays in one tenant, so its name alone finds its row.
    const first = consumer === undefined ? undefined : this.rows.get(consumer);
    const isByName = consumer !== undefined && (first === undefined || first.tenant === tenant);
    const id = isByName ? consumer : `\n${consumer}\n${tenant}`;
    const known = isByName ? first : this.rows.get(id);
    if (known?.start === start) return Object.assign(known, { end });
    if (this.page.rows.length === ROWS_PER_PAGE) this.page = new Page(hour, this.changed);
    const row = new Row(consumer, tenant, this.page, this.page.rows.length, start, end);
    this.page.rows.push(row);
    this.rows.set(id, row);
    return row;
  }
}
