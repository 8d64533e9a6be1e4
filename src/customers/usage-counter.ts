import type { Tally } from '../admission/admission.ts';
import { DAY, MILLISECOND } from '../core/clock.ts';
import { SplitMap } from '../core/split-map.ts';
import type { Identity } from '../policy/directory.ts';

export const DAY_MS = DAY / MILLISECOND;
const ROWS_PER_PAGE = 128;

/** A page as it is stored, format 1. Each list has an entry for each caller. */
export interface StoredPage {
  readonly callers: readonly [consumer: string | null, tenant: string | null][];
  readonly allowed: readonly number[];
  readonly refused: readonly number[];
  readonly tokens: Readonly<Record<string, readonly number[]>>;
}

export const dayOf = (epochMs: number): string => new Date(epochMs).toISOString().slice(0, 10);

/** Both ends matter, because a clock that was ahead may be put back. */
const isInDay = (epochMs: number, dayEnd: number): boolean =>
  epochMs < dayEnd && epochMs >= dayEnd - DAY_MS;

/** What one process has counted of one caller on one day. */
export class Row implements Tally {
  constructor(
    readonly tenant: string | undefined,
    readonly page: Page,
    private readonly place: number,
  ) {}

  count(allowed: number, refused: number): void {
    this.page.add(0, this.place, allowed);
    if (refused !== 0) this.page.add(1, this.place, refused);
  }

  spend(limitName: string, tokens: number): void {
    this.page.add(this.page.columnOf(limitName), this.place, tokens);
  }
}

/** Some rows, which are stored together. Their totals only ever replace earlier ones, so none counts twice. */
export class Page {
  /** The consumer and the tenant of each row, as JSON. */
  private names = '';
  size = 0;
  private readonly limits: string[] = [];
  /** Column by column: allowed, refused, and the tokens of each limit. */
  private readonly counts: number[] = new Array(2 * ROWS_PER_PAGE).fill(0);
  private isChanged = false;

  constructor(
    readonly dayEnd: number,
    readonly number: number,
    private readonly changed: Page[],
  ) {}

  addRow(consumer: string | undefined, tenant: string | undefined): Row {
    this.names += (this.size > 0 ? ',' : '') + JSON.stringify([consumer, tenant]);
    return new Row(tenant, this, this.size++);
  }

  columnOf(limitName: string): number {
    const known = this.limits.indexOf(limitName);
    if (known !== -1) return known + 2;
    this.counts.push(...new Array(ROWS_PER_PAGE).fill(0));
    return this.limits.push(limitName) + 1;
  }

  add(column: number, place: number, amount: number): void {
    (this.counts[column * ROWS_PER_PAGE + place] as number) += amount;
    if (!this.isChanged) this.changed.push(this);
    this.isChanged = true;
  }

  /** Its totals so far, as a `StoredPage`. It counts as unchanged from here. */
  take(): string {
    this.isChanged = false;
    const columnAt = (column: number): number[] =>
      this.counts.slice(column * ROWS_PER_PAGE, column * ROWS_PER_PAGE + this.size);
    const tokens = Object.fromEntries(this.limits.map((limit, i) => [limit, columnAt(i + 2)]));
    return `{"callers":[${this.names}],${JSON.stringify({ allowed: columnAt(0), refused: columnAt(1), tokens }).slice(1)}`;
  }
}

/** Counts what each caller uses in this process, by the UTC day on which a request arrives. */
export class UsageCounter {
  /** Pages that have changed since they were last taken. */
  readonly changed: Page[] = [];
  private rows = new SplitMap<Row>();
  private page: Page | undefined = undefined;
  private pages = 0;
  private dayEnd = 0;

  constructor(private readonly now: () => number) {}

  isOfToday(row: Row): boolean {
    return isInDay(this.now(), row.page.dayEnd);
  }

  rowOf({ consumer, tenant }: Identity): Row | undefined {
    if (consumer === undefined && tenant === undefined) return undefined;
    const now = this.now();
    if (!isInDay(now, this.dayEnd)) {
      this.rows = new SplitMap();
      this.page = undefined;
      this.dayEnd = (Math.floor(now / DAY_MS) + 1) * DAY_MS;
    }
    // Nearly every consumer stays in one tenant all day, so its name alone finds its row.
    const known = consumer === undefined ? undefined : this.rows.get(consumer);
    if (known && known.tenant === tenant) return known;
    const id = known || consumer === undefined ? `\n${consumer}\n${tenant}` : consumer;
    return this.rows.get(id) ?? this.addRow(id, consumer, tenant);
  }

  private addRow(id: string, consumer: string | undefined, tenant: string | undefined): Row {
    if (this.page === undefined || this.page.size === ROWS_PER_PAGE) {
      this.page = new Page(this.dayEnd, this.pages++, this.changed);
    }
    const row = this.page.addRow(consumer, tenant);
    this.rows.set(id, row);
    return row;
  }
}
