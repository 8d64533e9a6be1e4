import { performance } from 'node:perf_hooks';

/** A timeout that is cheap to move with every request: its timer is only ever brought forward. */
export class Deadline {
  private at = Number.POSITIVE_INFINITY;
  private timerAt = Number.POSITIVE_INFINITY;
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(private readonly onPassed: () => void) {}

  /** `Infinity` turns it off. */
  set(inMs: number): void {
    this.at = inMs === Number.POSITIVE_INFINITY ? inMs : performance.now() + inMs;
    if (this.at < this.timerAt) this.startTimer(inMs);
  }

  close(): void {
    clearTimeout(this.timer);
    this.at = Number.POSITIVE_INFINITY;
    // No later `set` comes before this.
    this.timerAt = 0;
  }

  private startTimer(inMs: number): void {
    clearTimeout(this.timer);
    this.timerAt = this.at;
    // After a pause of this process, what has arrived meanwhile is read first.
    this.timer = setTimeout(() => setImmediate(() => this.check()), Math.ceil(inMs)).unref();
  }

  private check(): void {
    if (this.timerAt === 0) return;
    this.timerAt = Number.POSITIVE_INFINITY;
    const leftMs = this.at - performance.now();
    if (leftMs <= 0) this.onPassed();
    else if (leftMs < Number.POSITIVE_INFINITY) this.startTimer(leftMs);
  }
}
