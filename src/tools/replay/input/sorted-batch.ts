// A busy log has tens of thousands of lines in its reorder window. As objects they would keep the
// garbage collector busy, and each would keep its block of the log alive. So they wait as numbers.

import { Entry } from './entry.ts';

/** A row has these numbers, and then where each of its four texts ends. */
const [TIME, STATUS, DURATION, IPV4, TEXT_ENDS, ROW_LENGTH] = [0, 1, 2, 3, 4, 8];

/** The most entries in a batch. Times that are centuries apart still leave room for their places. */
export const PLACES = 1024;

/** What numbers and texts cannot hold. */
type Rest = Pick<Entry, 'client' | 'headers' | 'extras' | 'record'>;

/** Entries that were read together, packed in the order of their times. */
export class SortedBatch {
  /** That of the next entry, or Infinity when there is none. */
  time: number;
  private readonly numbers: Float64Array;
  private readonly text: string;
  /** Those of the entries whose IPV4 is NaN, the next one last. */
  private readonly rests: Rest[] = [];
  private at = 0;
  private textAt = 0;

  /** It takes from 1 to `PLACES` entries. Those of equal times keep their order. */
  constructor(entries: readonly Entry[]) {
    const numbers = new Float64Array(entries.length * ROW_LENGTH);
    const texts: string[] = [];
    let [at, end] = [0, 0];
    const addText = (text: string | undefined): number => {
      if (!text) return end;
      texts.push(text);
      end += text.length;
      return end;
    };
    for (const entry of inOrder(entries)) {
      const { method, client, headers, extras, record } = entry;
      const isPlain = typeof client === 'number' && headers.length === 0 && !extras && !record;
      numbers[at + TIME] = entry.time;
      numbers[at + STATUS] = entry.status;
      numbers[at + DURATION] = entry.durationMs;
      numbers[at + IPV4] = isPlain ? client : Number.NaN;
      numbers[at + TEXT_ENDS] = addText(method === 'GET' ? undefined : method);
      numbers[at + TEXT_ENDS + 1] = addText(entry.target);
      numbers[at + TEXT_ENDS + 2] = addText(entry.host);
      numbers[at + TEXT_ENDS + 3] = addText(entry.forwardedFor);
      if (!isPlain) this.rests.push({ client, headers, extras, record });
      at += ROW_LENGTH;
    }
    this.rests.reverse();
    this.numbers = numbers;
    this.text = texts.join('');
    this.time = numbers[TIME] as number;
  }

  next(): Entry {
    const { numbers, at } = this;
    const entry = new Entry(this.time);
    entry.status = (numbers[at + STATUS] as number) | 0;
    entry.durationMs = numbers[at + DURATION] as number;
    entry.method = this.textUntil(at + TEXT_ENDS) ?? entry.method;
    entry.target = this.textUntil(at + TEXT_ENDS + 1) ?? entry.target;
    entry.host = this.textUntil(at + TEXT_ENDS + 2);
    entry.forwardedFor = this.textUntil(at + TEXT_ENDS + 3);
    const ipv4 = numbers[at + IPV4] as number;
    if (Number.isNaN(ipv4)) {
      const { client, headers, extras, record } = this.rests.pop() as Rest;
      entry.client = client;
      entry.headers = headers;
      entry.extras = extras;
      entry.record = record;
    } else entry.client = ipv4 | 0;
    this.at += ROW_LENGTH;
    this.time =
      this.at < numbers.length ? (numbers[this.at + TIME] as number) : Number.POSITIVE_INFINITY;
    return entry;
  }

  private textUntil(place: number): string | undefined {
    const start = this.textAt;
    this.textAt = (this.numbers[place] as number) | 0;
    return this.textAt === start ? undefined : this.text.slice(start, this.textAt);
  }
}

/** A stable sort. Numbers that hold both a time and a place sort several times as fast as objects. */
function inOrder(entries: readonly Entry[]): Entry[] {
  const { time: origin } = entries[0] as Entry;
  const keys = new Float64Array(entries.length);
  for (let i = 0; i < keys.length; i++)
    keys[i] = ((entries[i] as Entry).time - origin) * PLACES + i;
  keys.sort();
  return entries.map((_, i) => entries[(keys[i] as number) & (PLACES - 1)] as Entry);
}
