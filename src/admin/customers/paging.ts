import type { PageQuery } from '../api/inputs.ts';
import type { Tenants } from '../api/record-answers.ts';

type Order = (a: string, b: string) => number;

const byCodes: Order = (a, b) => Number(a > b) - Number(a < b);
const collator = new Intl.Collator('en');
/** The collator takes some different names for equal, and a page must know which one it ends at. */
const byAlphabet: Order = (a, b) => collator.compare(a, b) || byCodes(a, b);

/** Counts the names that it is given, and keeps the first few in order without sorting them all. */
class FirstNames {
  count = 0;
  private names: string[] = [];
  private last: string | undefined = undefined;

  constructor(
    private readonly size: number,
    private readonly order: Order,
  ) {}

  add(name: string): void {
    this.count++;
    if (this.last !== undefined && this.order(name, this.last) > 0) return;
    if (this.names.push(name) > 2 * this.size) this.sorted();
  }

  sorted(): string[] {
    this.names = this.names.sort(this.order).slice(0, this.size);
    this.last = this.names[this.size - 1];
    return this.names;
  }
}

/** Finds one page among the names that it is offered, and where that lies among them all. */
export class PageOfNames {
  private readonly order: Order;
  private readonly later: FirstNames;
  /** Those before the page, the nearest first. */
  private readonly earlier: FirstNames;

  constructor(private readonly query: PageQuery) {
    this.order = query.order === 'alphabet' ? byAlphabet : byCodes;
    this.later = new FirstNames(query.limit, this.order);
    this.earlier = new FirstNames(query.limit + 1, (a, b) => this.order(b, a));
  }

  /** Offer each name once. `more` gives further text that a search may find it by. */
  offer(name: string, more?: () => string): void {
    const { search, after } = this.query;
    if (search && !name.toLowerCase().includes(search) && !more?.().toLowerCase().includes(search))
      return;
    (after === undefined || this.order(name, after) > 0 ? this.later : this.earlier).add(name);
  }

  finish(): { names: string[] } & Omit<Tenants, 'tenants'> {
    const { later, earlier, query } = this;
    const names = later.sorted();
    return {
      names,
      next: later.count > query.limit ? (names.at(-1) as string) : null,
      previous: earlier.count > 0 ? (earlier.sorted()[query.limit] ?? '') : null,
      skipped: earlier.count,
      total: earlier.count + later.count,
    };
  }
}
