// Keeps the balances that a node of a fleet last saw, in its copy folder. Changes are appended in
// pages, since a record for each key would rewrite most of the file at every save.

import { pace } from '../../core/pace.ts';
import type { SavedBalance } from '../../core/saved-balances.ts';
import { pagesOf, under } from './key-values.ts';
import type { Disk } from './map-file.ts';

/** The file is written anew once it has this many more than twice the balances of the last time. */
const SLACK = 20_000;

export class BalanceFile {
  private lastPage = 0;
  private count = 0;
  private countAfterRewrite = 0;

  constructor(
    private readonly disk: Disk,
    private readonly name: string,
  ) {}

  get isOvergrown(): boolean {
    return this.count > 2 * this.countAfterRewrite + SLACK;
  }

  /** The latest of each subject, since an earlier one may be from before a reset. Call it before the first write. */
  async *read(): AsyncGenerator<SavedBalance[]> {
    const keys: string[] = [];
    for await (const { key, value } of this.pages()) {
      this.lastPage = Number(key.slice(this.name.length + 1));
      this.count += value.length;
      keys.push(key);
    }
    const records = await this.disk.existing();
    const given = new Set<string>();
    const pause = pace();
    for (const key of keys.reverse()) {
      const page = records?.get<SavedBalance[]>(key)?.value ?? [];
      const latest = page.filter(({ subject }) => !given.has(subject));
      for (const { subject } of latest) given.add(subject);
      yield latest;
      await pause();
    }
  }

  async append(page: readonly SavedBalance[]): Promise<void> {
    await (await this.disk.made()).put([[this.keyOf(++this.lastPage), page]]);
    this.count += page.length;
  }

  /** The old pages go only once all the new ones are there. */
  async rewrite(pages: AsyncIterable<SavedBalance[]>): Promise<void> {
    const [end, before] = [this.keyOf(this.lastPage + 1), this.count];
    for await (const page of pages) await this.append(page);
    for await (const { key } of this.pages(end)) await (await this.disk.made()).put([], [key]);
    this.count = this.countAfterRewrite = this.count - before;
  }

  private async *pages(end?: string): AsyncGenerator<{ key: string; value: SavedBalance[] }> {
    const records = await this.disk.existing();
    if (records === undefined) return;
    const [first, last] = under(`${this.name}/`);
    for await (const some of pagesOf<SavedBalance[]>(records, first, end ?? last, 4)) yield* some;
  }

  private keyOf(page: number): string {
    return `${this.name}/${`${page}`.padStart(12, '0')}`;
  }
}
