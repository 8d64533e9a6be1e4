import type { Quota } from './headers.ts';

// Within this, a reset that is rounded up to whole seconds says next to nothing.
const ROUNDING_MS = 2000;
const FADING = 0.8;

/** Finds out whether a quota comes back a little at a time, as a token bucket's does, and how fast. */
export class Refill {
  /** The time between calls that the server can keep up. Undefined if it seems to count in windows. */
  intervalMs: number | undefined = undefined;
  private last: Quota | undefined = undefined;
  private capacity = 1;
  /** Shorter intervals have been refused. */
  private leastMs = 0;
  private hasWorked = false;
  private isWindow = false;
  /** How many more short resets to sit out before trying whether they are needed. */
  private patience = 4;

  /** `probe` is for a call that was sent when no quota seemed left, with the interval of that time. */
  saw(quota: Quota, isBeforeReset: boolean, elapsedMs: number, probe?: Probe): void {
    const { remaining = 0, resetMs = 0, limit, policy } = quota;
    if (quota.intervalMs !== undefined && !this.isWindow) {
      this.last = quota;
      this.hasWorked ||= probe?.intervalMs !== undefined;
      // Calls differ in cost, so a refusal of a dear one must not slow all that follow.
      this.leastMs *= FADING;
      this.intervalMs = Math.max(quota.intervalMs, this.leastMs);
      return;
    }
    this.capacity = limit ?? Math.max(this.capacity, remaining + 1);
    const isGradual =
      this.intervalMs !== undefined ||
      (isBeforeReset && this.last !== undefined && movesWithUse(this.last, quota)) ||
      (probe !== undefined && remaining + 1 < (policy?.calls ?? 0)) ||
      (this.patience <= 0 && resetMs <= ROUNDING_MS);
    this.last = quota;
    if (probe) this.patience--;
    if (!isGradual || this.isWindow) return;

    const used = Math.max(1, this.capacity - remaining);
    const atMost = policy ? policy.windowMs / policy.calls : (resetMs + elapsedMs) / used;
    let intervalMs = Math.min(this.intervalMs ?? atMost, atMost);
    if (probe?.intervalMs !== undefined) {
      this.hasWorked = true;
      // A bucket that stays nearly full is wasting its refill, which rounding has hidden.
      if (!policy && 2 * remaining + 1 >= this.capacity) {
        intervalMs = Math.min(intervalMs, probe.intervalMs / 2);
      }
    }
    this.intervalMs = Math.max(intervalMs, this.leastMs);
  }

  refused(probe: Probe | undefined, toldMs: number): void {
    this.patience = 0;
    if (probe?.intervalMs === undefined) return;
    // Nothing came back early, and nothing will before the reset.
    this.isWindow ||= !this.hasWorked && toldMs + ROUNDING_MS / 2 >= (this.last?.resetMs ?? 0);
    this.leastMs = Math.max(this.leastMs, this.hasWorked ? probe.intervalMs * 1.5 : toldMs);
    this.intervalMs = this.isWindow ? undefined : Math.max(this.intervalMs ?? 0, this.leastMs);
  }
}

export interface Probe {
  readonly intervalMs: number | undefined;
}

/** A window's reset stands still, while a bucket's moves away with every call. */
function movesWithUse(one: Quota, other: Quota): boolean {
  const spent = (one.remaining as number) - (other.remaining as number);
  return spent * ((other.statedReset ?? Number.NaN) - (one.statedReset ?? Number.NaN)) > 0;
}
