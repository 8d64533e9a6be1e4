import type { ClockJump } from '../../core/clock.ts';
import type { Page } from './page.ts';
import { type Records, type SealedRecord, seal } from './records.ts';

const HEAD_KEY = 'usage';
const pageKey = (number: number): string => `usage/${String(number).padStart(16, '0')}`;

const SLACK_BYTES = 256 * 1024;
// As multiples of what a rewrite would come to.
const WASTEFUL = 1.5;
const OVERGROWN = 4;
const REMOVED_PER_COMMIT = 128;

/** The journal's index, which is written with every commit. */
interface JournalHead {
  /** The pages are numbered from `first` up to, and not including, `next`. */
  first: number;
  next: number;
  /** Pages from here up to `first` are obsolete, and have yet to be removed. */
  oldest: number;
  /** The store's time, in epoch microseconds. */
  at: number;
  /** A jump of that clock that may yet be undone. */
  jump?: ClockJump | undefined;
  /** What the last rewrite came to. */
  keys: number;
  bytes: number;
}

export function emptyJournal(): SealedRecord {
  const head: JournalHead = { first: 0, next: 0, oldest: 0, at: 0, keys: 0, bytes: 0 };
  return seal(HEAD_KEY, head);
}

function headOf(records: Records): JournalHead {
  const head = records.get<JournalHead>(HEAD_KEY);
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
  readonly head: JournalHead;
  /** The size of the pages from `head.first` on. */
  private bytes = 0;
  private unsaved: SealedRecord[] = [];
  private removals: string[] = [];
  private rewrite = { from: 0, bytesBefore: 0, bytes: 0 };
  private isHeadSaved = true;

  constructor(private readonly records: Records) {
    this.head = headOf(records);
  }

  /** Oldest first. This must be run through once, before anything is added. */
  *read(): Generator<Page> {
    for (let number = this.head.first; number < this.head.next; number++) {
      const page = this.records.get<Page>(pageKey(number));
      if (page === undefined) throw new Error('a page is missing');
      this.bytes += page.bytes;
      yield page.value;
    }
  }

  /** Gives the page's size. It is on disk after the next `commit` that succeeds. */
  add(page: Page): number {
    const record = seal(pageKey(this.head.next++), page);
    this.unsaved.push(record);
    this.bytes += record[1].length;
    return record[1].length;
  }

  /** Whether a rewrite is due, with so many keys in memory. */
  isWasteful(keys: number): boolean {
    const { head } = this;
    const likelyBytes = head.bytes * Math.min(1, keys / Math.max(1, head.keys));
    return this.bytes > WASTEFUL * likelyBytes + SLACK_BYTES;
  }

  /** It gets so large only if one process after another ends in the middle of a rewrite. */
  get isOvergrown(): boolean {
    return this.bytes > OVERGROWN * (this.head.bytes + SLACK_BYTES);
  }

  beginRewrite(): void {
    this.rewrite = { from: this.head.next, bytesBefore: this.bytes, bytes: 0 };
  }

  addToRewrite(page: Page): number {
    const bytes = this.add(page);
    this.rewrite.bytes += bytes;
    return bytes;
  }

  endRewrite(keys: number): void {
    const { from, bytesBefore, bytes } = this.rewrite;
    Object.assign(this.head, { first: from, keys, bytes });
    this.bytes -= bytesBefore;
    this.isHeadSaved = false;
  }

  get hasUnsaved(): boolean {
    return this.unsaved.length > 0 || !this.isHeadSaved || this.head.oldest < this.head.first;
  }

  /** After a failure, the next call tries the same changes again. */
  async commit(now: number, jump: ClockJump | undefined): Promise<void> {
    const { head } = this;
    const most = REMOVED_PER_COMMIT + this.unsaved.length;
    while (head.oldest < head.first && this.removals.length < most)
      this.removals.push(pageKey(head.oldest++));
    head.at = now;
    head.jump = jump;
    this.isHeadSaved = false;
    await this.records.commit([...this.unsaved, seal(HEAD_KEY, head)], this.removals);
    [this.unsaved, this.removals, this.isHeadSaved] = [[], [], true];
  }
}
