// Traffic over time: its peaks, and its counts in bins.

export interface PeakLoad {
  readonly requests: number;
  /** When that span began. */
  readonly at: string | null;
}

/** The most requests, or tokens, in any one clock second, or minute. */
export class Peak {
  /** Queued requests that go on in later spans. */
  private readonly ahead = new Map<number, number>();
  private span = 0;
  private count = 0;
  private best = { span: 0, count: 0 };

  constructor(private readonly spanMs: number) {}

  /** Times must not fall. */
  add(time: number, delayMs: number, amount = 1): void {
    const span = Math.floor(time / this.spanMs);
    if (span !== this.span) {
      this.count = this.ahead.get(span) ?? 0;
      this.span = span;
      for (const passed of this.ahead.keys()) {
        if (passed > span) break;
        this.ahead.delete(passed);
      }
    }
    const due = Math.floor((time + delayMs) / this.spanMs);
    const count = (due === span ? this.count : (this.ahead.get(due) ?? 0)) + amount;
    if (due === span) this.count = count;
    else this.ahead.set(due, count);
    if (count > this.best.count) this.best = { span: due, count };
  }

  result(): PeakLoad {
    const { span, count } = this.best;
    return { requests: count, at: count > 0 ? new Date(span * this.spanMs).toISOString() : null };
  }
}

export interface Peaks {
  readonly second: PeakLoad;
  readonly minute: PeakLoad;
}

/** The busiest second and the busiest minute. */
export class PeakPair {
  private readonly second = new Peak(1000);
  private readonly minute = new Peak(60_000);

  add(time: number, delayMs: number, amount = 1): void {
    this.second.add(time, delayMs, amount);
    this.minute.add(time, delayMs, amount);
  }

  result(): Peaks {
    return { second: this.second.result(), minute: this.minute.result() };
  }
}

const MAX_BINS = 240;
// Each divides the next, so that bins can merge.
const BIN_SECONDS = [1, 5, 10, 30, 60, 300, 600, 1800, 3600, 10_800, 21_600, 86_400];

export interface TimelineData {
  readonly from: string;
  readonly stepSeconds: number;
  /** Without those that were delayed. */
  readonly passed: number[];
  readonly delayed: number[];
  readonly refused: number[];
}

export type Fate = 'passed' | 'delayed' | 'refused';

/** Requests over time, in bins that widen as the log goes on. */
export class Timeline {
  private stepMs = 1000;
  private bins = new Map<number, Record<Fate, number>>();
  private current = { passed: 0, delayed: 0, refused: 0 };
  private currentUntil = 0;
  private first: number | undefined = undefined;

  /** The counts to add a request to. Times must not fall. */
  countsAt(time: number): Record<Fate, number> {
    if (time < this.currentUntil) return this.current;
    this.first ??= time;
    while (time - this.first >= MAX_BINS * this.stepMs) this.widen();
    this.current = this.binAt(time);
    this.currentUntil = (Math.floor(time / this.stepMs) + 1) * this.stepMs;
    return this.current;
  }

  result(): TimelineData {
    const places = [...this.bins.keys()];
    const [first = 0, last = -1] = [places[0], places.at(-1)];
    const counts = (fate: Fate): number[] =>
      Array.from({ length: last - first + 1 }, (_, i) => this.bins.get(first + i)?.[fate] ?? 0);
    return {
      from: new Date(first * this.stepMs).toISOString(),
      stepSeconds: this.stepMs / 1000,
      passed: counts('passed'),
      delayed: counts('delayed'),
      refused: counts('refused'),
    };
  }

  private binAt(time: number): Record<Fate, number> {
    const place = Math.floor(time / this.stepMs);
    let bin = this.bins.get(place);
    if (bin === undefined) {
      bin = { passed: 0, delayed: 0, refused: 0 };
      this.bins.set(place, bin);
    }
    return bin;
  }

  private widen(): void {
    const { bins, stepMs } = this;
    this.stepMs = (BIN_SECONDS.find((seconds) => seconds * 1000 > stepMs) ?? stepMs / 500) * 1000;
    this.bins = new Map();
    for (const [place, { passed, delayed, refused }] of bins) {
      const bin = this.binAt(place * stepMs);
      bin.passed += passed;
      bin.delayed += delayed;
      bin.refused += refused;
    }
  }
}
