import type { Log, Usage } from '../../core/limit.ts';
import { firstAbove } from '../../core/search.ts';
import type { KeyWatcher } from '../memory/key-table.ts';
import { END_OF_TIME, type LogSpan } from './page.ts';

/** What has changed of a key: spans of its log, oldest first and apart, or else all of it. */
export type KeyChange = LogSpan[] | typeof WHOLE;

export const WHOLE = null;

// V8 grows a map in one step, which for a much larger one would hold the event loop.
const MOST_IN_A_MAP = 20_000;
const MOST_KEYS = 1_000_000;
const MOST_SPANS = 64;

/** The keys of one table that have changed since they were last written. */
export class Changes implements KeyWatcher {
  /** Whether some are not listed: they came before the watch, or too many piled up on a full disk. */
  isPartial = false;
  private latest = new Map<string, KeyChange>();
  private earlier: Map<string, KeyChange>[] = [];

  get isEmpty(): boolean {
    return this.latest.size === 0 && this.earlier.length === 0;
  }

  replaced(key: string): void {
    this.note(key, WHOLE);
  }

  updated(key: string, { log, at }: Usage): void {
    if (log === undefined) this.note(key, WHOLE);
    else this.noteSpan(key, at, END_OF_TIME);
  }

  refunding(key: string, { first, times, totals }: Log, tokens: number, chargedAt: number): void {
    const end = firstAbove(times, chargedAt, first);
    if (end === first) return;
    const untouched = firstAbove(totals, (totals[end] as number) - tokens, first) - 1;
    this.noteSpan(key, times[Math.max(first, untouched)] as number, chargedAt);
  }

  /** Hands over the changes, oldest first, and starts afresh. A key may come more than once. */
  take(): Iterable<[string, KeyChange]> {
    const maps = [...this.earlier, this.latest];
    [this.earlier, this.latest] = [[], new Map()];
    return (function* () {
      for (const map of maps) yield* map;
    })();
  }

  private noteSpan(key: string, from: number, to: number): void {
    const spans = this.latest.get(key);
    if (spans === WHOLE) return;
    const last = spans?.at(-1);
    if (last && last[0] <= from && to <= last[1]) return;
    this.note(key, withSpan(spans ?? [], from, to));
  }

  private note(key: string, change: KeyChange): void {
    if (this.latest.set(key, change).size < MOST_IN_A_MAP) return;
    this.earlier.push(this.latest);
    this.latest = new Map();
    if (this.earlier.length * MOST_IN_A_MAP < MOST_KEYS) return;
    this.earlier = [];
    this.isPartial = true;
  }
}

function withSpan(spans: LogSpan[], from: number, to: number): LogSpan[] {
  const before = spans.filter((span) => span[1] < from);
  const after = spans.filter((span) => span[0] > to);
  const met = spans.slice(before.length, spans.length - after.length);
  const joined: LogSpan = [
    Math.min(from, met[0]?.[0] ?? from),
    Math.max(to, met.at(-1)?.[1] ?? to),
  ];
  const all = [...before, joined, ...after];
  return all.length > MOST_SPANS ? withoutSmallestGap(all) : all;
}

function withoutSmallestGap(spans: LogSpan[]): LogSpan[] {
  const gaps = spans.slice(1).map(([from], i) => from - (spans[i] as LogSpan)[1]);
  const i = gaps.indexOf(Math.min(...gaps));
  return spans.toSpliced(i, 2, [(spans[i] as LogSpan)[0], (spans[i + 1] as LogSpan)[1]]);
}
