// The time of a replay or a test, which jumps from one event to the next. A quiet hour costs nothing.

import TinyQueue from 'tinyqueue';
import type { PoolClock } from '../../admission/seat-pool.ts';
import type { FairQueue } from '../../overload/fair-queue.ts';

interface Due {
  readonly time: number;
  /** Of those that are due at one time, the first to be set runs first. */
  readonly order: number;
  readonly run: () => void;
}

const NEVER = Number.POSITIVE_INFINITY;

export class LogClock implements PoolClock {
  /** Each is woken at the very time that a wait in it runs out. */
  readonly queues: FairQueue[] = [];
  private readonly due = new TinyQueue<Due>([], (a, b) => a.time - b.time || a.order - b.order);
  private time = 0;
  private order = 0;

  now(): number {
    return this.time;
  }

  after(ms: number, run: () => void): void {
    this.due.push({ time: this.time + ms, order: this.order++, run });
  }

  /** A pool needs no ticks here, since its queue is among `queues`. */
  every(): () => void {
    return () => {};
  }

  /** Runs all that is due by then, in order. */
  advanceTo(time: number): void {
    while (this.runNext(time));
    this.time = time;
  }

  runOut(): void {
    while (this.runNext(Number.MAX_VALUE));
  }

  /** Runs the next thing that is due by then, if there is one. */
  runNext(until: number): boolean {
    let time = this.due.peek()?.time ?? NEVER;
    let timedOut: FairQueue | undefined;
    for (const queue of this.queues) {
      if (queue.nextTimeoutAt < time) [time, timedOut] = [queue.nextTimeoutAt, queue];
    }
    if (time > until) return false;
    this.time = Math.max(this.time, time);
    if (timedOut) timedOut.advance(this.time);
    else this.due.pop()?.run();
    return true;
  }
}
