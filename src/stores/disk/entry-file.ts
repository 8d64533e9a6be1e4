// Keeps a map's entries in the state folder. A change is a record of its own. Many together are packed
// into pages, since a start would take twice as long to read a million records one by one.
//
//   NAME/ID           one entry
//   pages.NAME/TIME   a list of entries, the latest page first. Some may be out of date

import { hash, randomUUID } from 'node:crypto';
import type { Entry } from '../../core/replicated-map.ts';
import { type KeyValues, pagesOf, removeUnder, under } from './key-values.ts';

// LMDB takes keys of up to 1,978 bytes.
const LONGEST_ID = 400;
const SMALLEST_PAGE = 100;
const PACK_AFTER = 10_000;

export type StoredEntry = [id: string, version: number, keepUntil: number, text: string];

type Put = [key: string, value: unknown];

export const entryOf = ([id, version, keepUntil, text]: StoredEntry): Entry => ({
  id,
  version,
  keepUntil,
  text,
});

const stored = ({ id, version, keepUntil, text }: Entry): StoredEntry => [
  id,
  version,
  keepUntil,
  text,
];

/** One that lapses stays a record of its own, which can be removed. */
const isLasting = ({ keepUntil }: Entry): boolean => keepUntil === 0;

export class EntryFile {
  private readonly pages: string;
  /** About how many lasting entries are not in a page. */
  private loose = 0;

  constructor(private readonly name: string) {
    this.pages = `pages.${name}/`;
  }

  get needsPacking(): boolean {
    return this.loose >= PACK_AFTER;
  }

  /** An id may come several times, with its latest version first. */
  async *read(records: KeyValues): AsyncGenerator<Entry[]> {
    this.loose = 0;
    for await (const entries of this.readLoose(records)) {
      this.loose += entries.filter(isLasting).length;
      yield entries;
    }
    for await (const [page] of pagesOf<StoredEntry[]>(records, ...under(this.pages), 1))
      yield page?.value.map(entryOf) ?? [];
  }

  /** Stores these entries, and the other records with them, or nothing. Only an entry that lapses can be forgotten. */
  write(
    records: KeyValues,
    entries: readonly Entry[],
    forgotten: readonly string[] = [],
    others: readonly Put[] = [],
  ): Promise<void> {
    const lasting = entries.filter(isLasting);
    const packed = lasting.length >= SMALLEST_PAGE ? lasting : [];
    const loose = packed.length > 0 ? entries.filter((entry) => !isLasting(entry)) : entries;
    this.loose += lasting.length - packed.length;
    const puts = loose.map((entry): Put => [this.keyOf(entry.id), stored(entry)]);
    if (packed.length > 0) puts.push([this.newPageKey(), packed.map(stored)]);
    const removed = [...forgotten, ...packed.map(({ id }) => id)];
    return records.put(
      [...puts, ...others],
      removed.map((id) => this.keyOf(id)),
    );
  }

  /** Takes what is out of date from the pages, and packs the loose entries. No write may run beside it. */
  async pack(records: KeyValues, isOutdated: (entry: Entry) => boolean): Promise<void> {
    for await (const pages of pagesOf<StoredEntry[]>(records, ...under(this.pages), 1)) {
      for (const { key, value } of pages) {
        const kept = value.filter((entry) => !isOutdated(entryOf(entry)));
        if (kept.length === 0) await records.put([], [key]);
        else if (kept.length < value.length / 2) await records.put([[key, kept]]);
      }
    }
    for await (const entries of this.readLoose(records))
      await this.write(records, entries.filter(isLasting));
    this.loose = 0;
  }

  async clear(records: KeyValues): Promise<void> {
    for (const prefix of [this.pages, `${this.name}/`]) await removeUnder(records, prefix);
  }

  private async *readLoose(records: KeyValues): AsyncGenerator<Entry[]> {
    for await (const page of pagesOf<StoredEntry>(records, ...under(`${this.name}/`)))
      yield page.map(({ value }) => entryOf(value));
  }

  private newPageKey(): string {
    return `${this.pages}${9e15 - Math.floor((performance.timeOrigin + performance.now()) * 1000)}-${randomUUID()}`;
  }

  private keyOf(id: string): string {
    return `${this.name}/${id.length > LONGEST_ID ? hash('sha256', id) : id}`;
  }
}
