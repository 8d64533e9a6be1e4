import type { Tally } from '../admission/admission.ts';
import { DAY, MILLISECOND } from '../core/clock.ts';
import { SplitMap } from '../core/split-map.ts';
import type { Identity } from '../policy/directory.ts';

export const DAY_MS = DAY / MILLISECOND;
const ROWS_PER_PAGE = 128;

/** A page as it is stored, format 1. A row's tokens are in the order of `limits`. */
export interface StoredPage {
  readonly limits: readonly string[];
  readonly rows: readonly [
    consumer: string | null,
    tenant: string | null,
    allowed: number,
    refused: number,
    ...tokens: number[],
  ][];
}

export const dayOf = (epochMs: number): string => new Date(epochMs).toISOString().slice(0, 10);

/** What one process has counted of one caller on one day. */
class Row implements Tally {
  allowed = 0;
  refused = 0;
  readonly tokens: number[] = [];

  constructor(
    readonly consumer: string | undefined,
    readonly tenant: string | undefined,
    private readonly page: Page,
  ) {}

  count(allowed: number, refused: number): void {
    this.allowed += allowed;
    this.refused += refused;
    this.page.touch();
  }

  spend(limitName: string, tokens: number): void {
    const { limits } = this.page;
    if (!limits.includes(limitName)) limits.push(limitName);
    const place = limits.indexOf(limitName);
    while (this.tokens.length <= place) this.tokens.push(0);
    (this.tokens[place] as number) += tokens;
    this.page.touch();
  }
}

/** Some rows, which are stored together. Their totals only ever replace earlier ones, so none counts twice. */
export class Page {
  readonly rows: Row[] = [];
  readonly limits: string[] = [];
  isChanged = false;

  constructor(
    readonly day: string,
    readonly number: number,
    private readonly changed: Page[],
  ) {}

  touch(): void {
    if (!this.isChanged) this.changed.push(this);
    this.isChanged = true;
  }

  /** Its totals so far. It counts as unchanged from here. */
  take(): string {
    this.isChanged = false;
    const rows = this.rows.map(({ consumer, tenant, allowed, refused, tokens }) => [
      consumer,
      tenant,
      allowed,
      refused,
      ...tokens,
    ]);
    return JSON.stringify({ limits: this.limits, rows });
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

  tallyOf({ consumer, tenant }: Identity): Tally | undefined {
    if (consumer === undefined && tenant === undefined) return undefined;
    const now = this.now();
    if (now >= this.dayEnd) {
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
    if (this.page === undefined || this.page.rows.length === ROWS_PER_PAGE) {
      this.page = new Page(dayOf(this.dayEnd - 1), this.pages++, this.changed);
    }
    const row = new Row(consumer, tenant, this.page);
    this.page.rows.push(row);
    this.rows.set(id, row);
    return row;
  }
}
