import { CallCosts } from './call-costs.ts';
import type { Quota } from './headers.ts';
import type { Settings } from './options.ts';
import { type Probe, Refill } from './refill.ts';

// A call that is slow to answer holds the next one back for this long at most.
const PROBE_PATIENCE_MS = 1000;
const FEWEST_ROUNDS = 5;

/** One attempt, from when it is sent until its response begins. */
export interface Flight {
  readonly number: number;
  /** 0 if no limit was in sight. */
  readonly sentAt: number;
  /** Set if it was sent to find out whether an exhausted quota has come back. */
  readonly probe: Probe | undefined;
}

/** What a server's answers have shown of how many more calls it will take. Times are in ms. */
export class ServerQuota {
  inFlight = 0;
  /** How many waits in a row have ended in another refusal. */
  vainRounds = 0;
  private readonly maxWaitMs: number;
  private readonly maxRounds: number;
  private readonly refill = new Refill();
  private readonly costs = new CallCosts();
  /** A rate that was given outranks the headers, until a refusal proves it wrong. */
  private heedsQuota: boolean;
  private remaining = Number.POSITIVE_INFINITY;
  private sent = 0;
  private sentAt = 0;
  /** Flights up to this number were under way when `remaining` was learnt, and may be older news. */
  private overlapping = 0;
  private resetAt = 0;
  /** When the quota is back, as far as the last word on `remaining` goes. */
  private backAt = 0;
  private toldUntil = 0;
  private jitterMs = 0;

  constructor({ schedule, retries, limit }: Settings) {
    this.maxWaitMs = schedule.maxMs;
    this.maxRounds = Math.max(retries, FEWEST_ROUNDS);
    this.heedsQuota = limit === undefined;
  }

  get isUnlimited(): boolean {
    return this.remaining === Number.POSITIVE_INFINITY;
  }

  /** Whether waiting has been in vain for so long that every call should just have its answer. */
  get isHopeless(): boolean {
    return this.vainRounds > this.maxRounds;
  }

  /** How many more calls may go without another answer. */
  get room(): number {
    return this.remaining - this.inFlight;
  }

  /** The time from which it has nothing left to say. */
  get bindsUntil(): number {
    return Math.max(
      Math.min(this.backAt, this.sentAt + this.maxWaitMs),
      this.sentAt,
      this.blockedUntil,
    );
  }

  get blockedUntil(): number {
    return this.toldUntil + this.jitterMs;
  }

  /** When the next call may go, unless a response changes that. */
  opensAt(now: number): number {
    if (this.remaining > this.inFlight) return this.blockedUntil;
    const { intervalMs } = this.refill;
    const isAwaiting = this.inFlight > 0;
    const patience = isAwaiting ? this.sentAt + PROBE_PATIENCE_MS : 0;
    let probeAt = Math.max(this.backAt, patience);
    if (intervalMs !== undefined) {
      probeAt = Math.min(this.sentAt + intervalMs, isAwaiting ? Number.POSITIVE_INFINITY : probeAt);
    }
    // A wait that is too long to sit out holds nobody back: the server may yet have room.
    return Math.max(this.blockedUntil, probeAt > now + this.maxWaitMs ? patience : probeAt);
  }

  depart(now: number): Flight {
    const probe =
      this.remaining <= this.inFlight++ ? { intervalMs: this.refill.intervalMs } : undefined;
    this.sentAt = now;
    return { number: ++this.sent, sentAt: now, probe };
  }

  /** Counts a call that this limit did not send, and whose fate says nothing of its refill. */
  adopt(sentAt: number): Flight {
    this.inFlight++;
    return { number: ++this.sent, sentAt, probe: undefined };
  }

  admitted({ number, sentAt, probe }: Flight, stated: Quota | undefined, now: number): void {
    const quota = stated && this.costs.inCalls(stated, now);
    this.inFlight--;
    this.vainRounds = 0;
    if (quota?.remaining === undefined || !this.heedsQuota) {
      // With no figures to go by, the number of calls at once doubles with each round that succeeds.
      if (now >= this.resetAt) this.remaining = Math.max(this.remaining, 1) + 1;
      return;
    }
    // One response may come so late that its reset has passed, and the next no later.
    const isBeforeReset = now < this.resetAt || number <= this.overlapping;
    this.refill.saw(quota, isBeforeReset, sentAt > 0 ? now - sentAt : PROBE_PATIENCE_MS, probe);
    this.resetAt = now + (quota.resetMs ?? 0);
    if (number > this.overlapping || quota.remaining <= this.remaining) {
      this.learn(quota.remaining, this.resetAt);
    }
  }

  refused({ probe }: Flight, waitMs: number | undefined, jitterMs: number, now: number): void {
    this.inFlight--;
    this.heedsQuota = true;
    this.learn(0, now);
    this.refill.refused(probe, waitMs ?? 0);
    if (waitMs === undefined || waitMs > this.maxWaitMs) return;
    if (now >= this.blockedUntil) {
      this.vainRounds++;
      if (this.isHopeless) return;
      // One draw for a run of refusals, as the largest of many would be the same for every client.
      this.jitterMs = jitterMs;
    }
    this.toldUntil = Math.max(this.toldUntil, now + waitMs);
  }

  failed(): void {
    this.inFlight--;
  }

  private learn(remaining: number, backAt: number): void {
    this.remaining = remaining;
    this.backAt = backAt;
    this.overlapping = this.sent;
  }
}
