import type { Quota } from './headers.ts';

// A call that is slow to answer holds the next one back for this long at most.
const PROBE_PATIENCE_MS = 1000;

/** One attempt, from when it is sent until its response begins. */
export interface Flight {
  readonly number: number;
  /** Whether it was sent to find out if an exhausted quota has come back. */
  readonly isProbe: boolean;
}

/** What a server's answers have shown of how many more calls it will take. Times are in ms. */
export class Allowance {
  inFlight = 0;
  private readonly maxWaitMs: number;
  private remaining = Number.POSITIVE_INFINITY;
  private sent = 0;
  private sentAt = 0;
  /** Flights up to this number were under way when `remaining` was learnt, and may be older news. */
  private overlapping = 0;
  private last: Quota | undefined = undefined;
  private resetAt = 0;
  /** When one more call may fit, once `remaining` is used up. */
  private probeAt = 0;
  /** Whether the quota comes back a little at a time, as in a token bucket. */
  private refillsGradually: boolean;
  /** What the last refused probe was told to wait. */
  private leastProbeWaitMs = 0;
  private toldUntil = 0;
  private jitterMs = 0;

  constructor(maxWaitMs: number, refillsGradually: boolean) {
    this.maxWaitMs = maxWaitMs;
    this.refillsGradually = refillsGradually;
  }

  get isUnlimited(): boolean {
    return this.remaining === Number.POSITIVE_INFINITY;
  }

  /** The time from which it has nothing left to say. */
  get bindsUntil(): number {
    return Math.max(this.sentAt, this.probeAt, this.blockedUntil);
  }

  get blockedUntil(): number {
    return this.toldUntil + this.jitterMs;
  }

  /** When the next call may go, unless a response changes that. */
  opensAt(): number {
    if (this.remaining > this.inFlight) return this.blockedUntil;
    const patience = this.inFlight > 0 ? this.sentAt + PROBE_PATIENCE_MS : 0;
    return Math.max(this.blockedUntil, this.probeAt, patience);
  }

  depart(now: number): Flight {
    const isProbe = this.remaining <= this.inFlight++;
    this.sentAt = now;
    return { number: ++this.sent, isProbe };
  }

  admitted(flight: Flight, quota: Quota | undefined, now: number): void {
    this.inFlight--;
    if (quota?.remaining === undefined) {
      // With no figures to go by, the number of calls at once doubles with each round that succeeds.
      if (now >= this.resetAt) this.remaining = Math.max(this.remaining, 1) + 1;
      return;
    }
    const { remaining, resetMs = 0, limit = 1 } = quota;
    if (now < this.resetAt && this.last && movesWithUse(this.last, quota)) {
      this.refillsGradually = true;
    }
    this.last = quota;
    this.resetAt = now + resetMs;
    if (flight.number <= this.overlapping && remaining > this.remaining) return;
    const oneCallMs = Math.max(resetMs / Math.max(1, limit - remaining), this.leastProbeWaitMs);
    const waitMs = this.refillsGradually ? Math.min(oneCallMs, resetMs) : resetMs;
    this.learn(remaining, waitMs > this.maxWaitMs ? now : now + waitMs);
  }

  /** A wait that is too long to sit out holds nobody back: each call fetches its own refusal. */
  refused(flight: Flight, waitMs: number | undefined, jitterMs: number, now: number): void {
    this.inFlight--;
    this.learn(0, now);
    if (waitMs === undefined || waitMs > this.maxWaitMs) return;
    if (flight.isProbe) this.leastProbeWaitMs = waitMs;
    // One draw for a run of refusals, as the largest of many would be the same for every client.
    if (now >= this.blockedUntil) this.jitterMs = jitterMs;
    this.toldUntil = Math.max(this.toldUntil, now + waitMs);
  }

  failed(): void {
    this.inFlight--;
  }

  private learn(remaining: number, probeAt: number): void {
    this.remaining = remaining;
    this.probeAt = probeAt;
    this.overlapping = this.sent;
  }
}

/** A window's reset stands still, while a bucket's moves away with every call. */
function movesWithUse(one: Quota, other: Quota): boolean {
  const spent = (one.remaining as number) - (other.remaining as number);
  return spent * ((other.statedReset ?? Number.NaN) - (one.statedReset ?? Number.NaN)) > 0;
}
