// How long the latest requests took.

/** How many of the latest requests the means follow. */
const MEAN_OVER = 256;

export class MovingLatency {
  count = 0;
  meanMs = 0;
  private meanSquare = 0;

  /** The mean duration of the requests that are in flight at any moment, among which slow ones are commoner. */
  get inFlightMs(): number {
    return this.count > 0 ? this.meanSquare / this.meanMs : 0;
  }

  add(durationMs: number): void {
    const over = Math.min(++this.count, MEAN_OVER);
    this.meanMs += (durationMs - this.meanMs) / over;
    this.meanSquare += (durationMs ** 2 - this.meanSquare) / over;
  }
}
