import { onAbort } from '../core/abort.ts';
import type { Quota } from './headers.ts';
import type { Settings } from './options.ts';
import { Pace } from './pace.ts';
import { RetryBudget } from './retry-budget.ts';
import { type Flight, ServerQuota } from './server-quota.ts';

const PAUSE_MS = 1000;
const REMEMBER_MS = 60_000;
// setTimeout fires at once for a wait of 25 days.
const RECHECK_WITHIN_MS = 86_400_000;

interface Waiter {
  readonly order: number;
  /** Undefined once it has been aborted. */
  depart: ((flight: Flight) => void) | undefined;
}

/** The calls to one origin under one key. They leave in the order in which they were made. */
export class Lane {
  readonly budget: RetryBudget;
  private readonly allowance: ServerQuota;
  private readonly pace: Pace | undefined;
  /** Those before `head` have left. */
  private queue: Waiter[] = [];
  private head = 0;
  private timer: ReturnType<typeof setTimeout> | undefined = undefined;
  private activeAt = Number.NEGATIVE_INFINITY;
  /** The calls that have begun and not yet returned. */
  private open = 0;
  private calls = 0;

  constructor(settings: Settings) {
    const { limit, retryBudget } = settings;
    this.budget = new RetryBudget(retryBudget);
    this.allowance = new ServerQuota(settings);
    this.pace = limit && new Pace(limit);
  }

  get isHopeless(): boolean {
    return this.allowance.isHopeless;
  }

  isForgettable(now: number): boolean {
    const bindsUntil = Math.max(this.allowance.bindsUntil, this.pace?.bindsUntil ?? 0);
    return this.open === 0 && now > bindsUntil + REMEMBER_MS;
  }

  /** Gives the call its place in the order, which its retries keep. */
  begin(): number {
    this.open++;
    this.budget.earn();
    return this.calls++;
  }

  end(): void {
    if (--this.open === 0) this.allowance.vainRounds = 0;
  }

  /** Answers at once if nothing holds the call back. */
  turnFor(order: number, signal: AbortSignal | undefined): Flight | Promise<Flight> {
    if (this.isUnlimited) return this.allowance.depart(0);
    const now = performance.now();
    const isEmpty = this.head === this.queue.length;
    if (isEmpty && this.opensAt(now) <= now) {
      return this.depart(now, this.allowance.inFlight === 0 && now > this.activeAt + PAUSE_MS);
    }
    return new Promise((resolve, reject) => {
      const stopListening = onAbort(signal, () => {
        waiter.depart = undefined;
        stopListening();
        reject(signal?.reason);
        this.advance();
      });
      const waiter: Waiter = {
        order,
        depart(flight): void {
          stopListening();
          resolve(flight);
        },
      };
      this.enqueue(waiter);
      if (isEmpty) this.advance();
    });
  }

  admitted(flight: Flight, quota: Quota | undefined): void {
    this.allowance.admitted(flight, quota, this.isUnlimited && !quota ? 0 : this.answered());
    this.advance();
  }

  /** Gives how long the lane now stays shut. */
  refused(flight: Flight, waitMs: number | undefined, jitterMs: number): number {
    const now = this.answered();
    this.allowance.refused(flight, waitMs, jitterMs, now);
    this.advance();
    return Math.max(0, this.allowance.blockedUntil - now);
  }

  failed(): void {
    this.answered();
    this.allowance.failed();
    this.advance();
  }

  /** With no limit in sight, a call need not even read the clock. */
  private get isUnlimited(): boolean {
    return this.pace === undefined && this.allowance.isUnlimited;
  }

  private answered(): number {
    this.activeAt = performance.now();
    this.pace?.answered(this.activeAt);
    return this.activeAt;
  }

  private opensAt(now: number): number {
    return Math.max(this.allowance.opensAt(now), this.pace?.opensAt(now) ?? 0);
  }

  private depart(now: number, afterPause: boolean): Flight {
    this.pace?.depart(now, afterPause);
    return this.allowance.depart(now);
  }

  private enqueue(waiter: Waiter): void {
    let [low, high] = [this.head, this.queue.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.queue[middle] as Waiter).order < waiter.order) low = middle + 1;
      else high = middle;
    }
    this.queue.splice(low, 0, waiter);
  }

  /** Sends all that may go now, and sets the timer for the next. */
  private readonly advance = (): void => {
    if (this.queue.length === 0) return;
    clearTimeout(this.timer);
    for (; this.head < this.queue.length; this.head++) {
      const { depart } = this.queue[this.head] as Waiter;
      if (depart === undefined) continue;
      const now = performance.now();
      const waitMs = this.opensAt(now) - now;
      if (waitMs > 0) {
        this.timer = setTimeout(this.advance, Math.min(Math.ceil(waitMs), RECHECK_WITHIN_MS));
        break;
      }
      depart(this.depart(now, false));
    }
    if (this.head * 2 >= this.queue.length) {
      this.queue = this.queue.slice(this.head);
      this.head = 0;
    }
  };
}
