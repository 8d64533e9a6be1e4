import { Meter } from '../algorithms/meter.ts';
import { MILLISECOND, SECOND } from '../core/clock.ts';
import type { Limit } from '../core/limit.ts';

export const LONGEST_CONNECT = SECOND;
/** After so long without a call, the next may have to connect anew. */
export const PAUSE_MS = 1000;

const ticksOf = (ms: number): number => Math.floor(ms * MILLISECOND);

/** Keeps to a rate that is known in advance. Times are in milliseconds. */
export class Pace {
  private readonly meter: Meter;

  constructor(limit: Limit) {
    this.meter = new Meter(limit);
  }

  get bindsUntil(): number {
    return this.meter.expiresAt() / MILLISECOND;
  }

  opensAt(now: number): number {
    const { meter } = this;
    meter.catchUp(meter.limit, ticksOf(now));
    return meter.fits(1) ? 0 : meter.at / MILLISECOND + meter.decline(1).retryAfterMs;
  }

  /**
   * A first call must connect before the server's bucket starts to refill, and later ones would
   * catch up with it. So after a pause, this bucket refills only from the first answer on.
   */
  depart(now: number, afterPause: boolean): void {
    const { meter } = this;
    if (afterPause && meter.used === 0) meter.at = ticksOf(now) + LONGEST_CONNECT;
    meter.admit(1);
  }

  answered(now: number): void {
    this.meter.at = Math.min(this.meter.at, ticksOf(now));
  }
}
