// A timer this late means that the process, and perhaps the whole machine, was paused.
const PAUSE_MS = 20;
const GRACE_MS = 10;

/** One timer for many deadlines, on `performance.now()`. It is not reset as they are met. */
export class Watchdog {
  private timer: NodeJS.Timeout | undefined = undefined;
  private dueAt = Number.POSITIVE_INFINITY;

  /** `check` must ask again for whatever is not yet due. */
  constructor(private readonly check: (now: number) => void) {}

  wakeBy(dueAt: number): void {
    if (dueAt >= this.dueAt) return;
    this.stop();
    this.dueAt = dueAt;
    this.timer = setTimeout(() => this.wake(), Math.ceil(dueAt - performance.now())).unref();
  }

  stop(): void {
    clearTimeout(this.timer);
    this.dueAt = Number.POSITIVE_INFINITY;
  }

  private wake(): void {
    if (performance.now() - this.dueAt > PAUSE_MS) {
      this.timer = setTimeout(() => this.checkAfterReading(), GRACE_MS);
    } else {
      this.checkAfterReading();
    }
  }

  /** Whatever had arrived by `now` is read first, so that a pause of ours is not taken for Redis's. */
  private checkAfterReading(): void {
    const now = performance.now();
    setImmediate(() => {
      this.stop();
      this.check(now);
    });
  }
}
