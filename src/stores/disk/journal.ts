import type { Page } from './page.ts';
import { type Records, type SealedRecord, seal } from './records.ts';

const HEAD_KEY = 'usage';
const pageKey = (number: number): string => `usage/${String(number).padStart(16, '0')}`;

const SLACK_BYTES = 256 * 1024;
const MOST_REMOVED_AT_ONCE = 256;

/** Goes with every commit. */
interface Head {
  /** The pages are numbered from `first` up to, and not including, `next`. */
  first: number;
  next: number;
  /** The store's time, in epoch microseconds. */
  at: number;
  /** Whether a rewrite is under way. */
  rewriting: boolean;
  /** What the last rewrite came to. */
  keys: number;
  bytes: number;
}

export function emptyJournal(): SealedRecord {
  const head: Head = { first: 0, next: 0, at: 0, rewriting: false, keys: 0, bytes: 0 };
  return seal(HEAD_KEY, head);
}

function headOf(records: Records): Head {
  const head = records.get<Head>(HEAD_KEY);
  if (head === undefined) throw new Error('its list of pages is missing');
  return head.value;
}

/** Throws if any part of the journal is missing. */
export function checkJournal(records: Records): void {
  const { first, next } = headOf(records);
  for (let number = first; number < next; number++)
    if (!records.has(pageKey(number))) throw new Error('a page is missing');
}

/**
 * Usage as a run of pages, in which a later row about a key outranks an earlier one. Adding a page
 * costs far less than a put for each key. A rewrite adds every key again, and the pages from before
 * it then go.
 */
export class Journal {
  readonly head: Head;
  private readonly records: Records;
  /** The size of each page from `head.first` on. */
  private readonly sizes: number[] = [];
  private bytes = 0;
  private unsaved: SealedRecord[] = [];
  private removals: string[] = [];
  private rewriteFrom = 0;
  private obsoleteBefore = 0;
  private rewrittenBytes = 0;
  private isHeadSaved = true;

  constructor(records: Records) {
    this.records = records;
    this.head = headOf(records);
  }

  /** Oldest first. This must be run through once, before anything is added. */
  *read(): Generator<Page> {
    for (let number = this.head.first; number < this.head.next; number++) {
      const page = this.records.get<Page>(pageKey(number));
      if (page === undefined) throw new Error('a page is missing');
      this.count(page.bytes);
      yield page.value;
    }
  }

  /** Gives the page's size. It is on disk after the next `commit` that succeeds. */
  add(page: Page): number {
    const record = seal(pageKey(this.head.next++), page);
    this.unsaved.push(record);
    this.count(record[1].length);
    return record[1].length;
  }

  /** Whether it is over twice the size that a rewrite of so many keys is likely to have. */
  isWasteful(keys: number): boolean {
    const { head } = this;
    const likelyBytes = head.bytes * Math.min(1, keys / Math.max(1, head.keys));
    return head.first >= this.obsoleteBefore && this.bytes > 2 * likelyBytes + SLACK_BYTES;
  }

  beginRewrite(): void {
    this.rewriteFrom = this.head.next;
    this.rewrittenBytes = 0;
    this.head.rewriting = true;
  }

  addToRewrite(page: Page): number {
    const bytes = this.add(page);
    this.rewrittenBytes += bytes;
    return bytes;
  }

  endRewrite(keys: number): void {
    Object.assign(this.head, { rewriting: false, keys, bytes: this.rewrittenBytes });
    this.obsoleteBefore = this.rewriteFrom;
    this.isHeadSaved = false;
  }

  get hasUnsaved(): boolean {
    return this.unsaved.length > 0 || !this.isHeadSaved || this.head.first < this.obsoleteBefore;
  }

  /** After a failure, the next call tries the same changes again. */
  async commit(now: number): Promise<void> {
    const { head } = this;
    while (head.first < this.obsoleteBefore && this.removals.length < MOST_REMOVED_AT_ONCE) {
      this.removals.push(pageKey(head.first++));
      this.bytes -= this.sizes.shift() as number;
    }
    head.at = now;
    this.isHeadSaved = false;
    await this.records.commit([...this.unsaved, seal(HEAD_KEY, head)], this.removals);
    [this.unsaved, this.removals, this.isHeadSaved] = [[], [], true];
  }

  private count(bytes: number): void {
    this.sizes.push(bytes);
    this.bytes += bytes;
  }
}
