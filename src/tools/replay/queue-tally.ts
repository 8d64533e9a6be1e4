// What a fair queue did, beyond what any limit's tally says: to whom, and why.

import type { Seat } from '../../admission/seat.ts';
import type { ShedCause } from '../../core/queue-events.ts';
import { PRIORITIES, type Priority } from '../../overload/ticket.ts';

/** The requests of one priority and weight. */
export interface QueueClass {
  readonly priority: Priority;
  readonly weight: number;
  requests: number;
  delayed: number;
  refused: number;
  /** Of the requests that were delayed. */
  meanDelayMs: number;
  longestDelayMs: number;
}

export interface QueueTotals {
  readonly refusedFor: Record<ShedCause, number>;
  readonly classes: QueueClass[];
  /** How many were given another request's duration, since the logged gateway did not serve them. */
  readonly durationsEstimated: number;
}

export class QueueTally {
  private readonly refusedFor = { 'waited-too-long': 0, 'over-share': 0, 'queue-full': 0 };
  private readonly classes = new Map<string, QueueClass>();
  private durationsEstimated = 0;

  add({ ticket: { priority, weight, cause }, waitedMs }: Seat, isEstimated: boolean): void {
    const counts = this.classOf(priority, weight);
    counts.requests++;
    if (cause) {
      counts.refused++;
      this.refusedFor[cause]++;
      return;
    }
    if (isEstimated) this.durationsEstimated++;
    if (waitedMs === 0) return;
    counts.meanDelayMs += (waitedMs - counts.meanDelayMs) / ++counts.delayed;
    counts.longestDelayMs = Math.max(counts.longestDelayMs, waitedMs);
  }

  totals(): QueueTotals {
    const rankOf = ({ priority }: QueueClass): number => PRIORITIES.indexOf(priority);
    const classes = [...this.classes.values()]
      .map((each) => ({ ...each, meanDelayMs: Math.round(each.meanDelayMs) }))
      .sort((a, b) => rankOf(a) - rankOf(b) || b.weight - a.weight);
    return { refusedFor: this.refusedFor, classes, durationsEstimated: this.durationsEstimated };
  }

  private classOf(priority: Priority, weight: number): QueueClass {
    const name = `${priority} ${weight}`;
    let counts = this.classes.get(name);
    if (counts === undefined) {
      const none = { requests: 0, delayed: 0, refused: 0, meanDelayMs: 0, longestDelayMs: 0 };
      counts = { priority, weight, ...none };
      this.classes.set(name, counts);
    }
    return counts;
  }
}
