// The figures of the fair queues, by limit and upstream.

import type { QueueState, QueueView, WaitResult } from '../../core/queue-events.ts';
import { joinedQueues, type NamedQueueState, queueId } from '../queue-states.ts';
import { Distribution } from './distribution.ts';
import type { Publisher, Series } from './publisher.ts';

const WAIT_BOUNDS = [0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30];
// Callers may choose their keys. So a key is a label only if it has this much of a queue in which
// requests have lately waited, which keeps the series few.
const HEAVY_SHARE = 0.1;
const LATELY_MS = 60_000;

const GAUGES = [
  ['seats', 'fair_queue_seats', "A fair queue's seats"],
  ['seatsTaken', 'fair_queue_seats_taken', "A fair queue's seats that are taken"],
  ['waiting', 'fair_queue_waiting', 'The requests that wait in a fair queue'],
] as const satisfies [keyof QueueState, string, string][];

class WaitCounts {
  readonly seconds = new Distribution(WAIT_BOUNDS);
  readonly results: Record<WaitResult, number> = {
    seated: 0,
    left: 0,
    'waited-too-long': 0,
    'over-share': 0,
    'queue-full': 0,
  };
}

/** Queues of one limit and upstream share their series, as when two middlewares use one name. */
class QueueCounts {
  /** By `shadow`, so that a reload that switches it does not relabel what was counted. */
  readonly waits = new Map<boolean, WaitCounts>();
  waitedAt = Number.NEGATIVE_INFINITY;

  constructor(
    readonly limit: string,
    readonly upstream: string,
  ) {}

  waitsUnder(shadow: boolean): WaitCounts {
    const counts = this.waits.get(shadow) ?? new WaitCounts();
    this.waits.set(shadow, counts);
    return counts;
  }
}

export class QueueMetrics {
  private readonly counts = new Map<QueueView, QueueCounts>();

  constructor(publish: Publisher) {
    for (const [field, name, help] of GAUGES) {
      publish.gauge(name, help, 'sum', () =>
        this.states().map(
          (state): Series => [{ limit: state.limit, upstream: state.upstream }, state[field]],
        ),
      );
    }
    publish.gauge('fair_queue_key_share', "A heavy key's part of the upstream's time", 'max', () =>
      this.shares(),
    );
    publish.histogram('fair_queue_wait_seconds', 'How long those waited who then got a seat', () =>
      this.waits().map(([labels, { seconds }]) => [labels, seconds]),
    );
    publish.counter('fair_queue_waits_total', 'Requests that found no seat free', () =>
      this.waits().flatMap(([labels, { results }]) =>
        Object.entries(results).map(([result, count]): Series => [{ ...labels, result }, count]),
      ),
    );
  }

  opened(queue: QueueView): void {
    const { name, upstream } = queue;
    const shared = this.countsById().get(queueId(name, upstream));
    this.counts.set(queue, shared ?? new QueueCounts(name, upstream));
  }

  queued(queue: QueueView, result: WaitResult, waitedMs: number): void {
    const counts = this.counts.get(queue);
    if (counts === undefined) return;
    const { results, seconds } = counts.waitsUnder(queue.shadow);
    results[result]++;
    counts.waitedAt = performance.now();
    if (result === 'seated') seconds.add(waitedMs / 1000);
  }

  states(): NamedQueueState[] {
    return joinedQueues(
      this.open().map(([queue]) => ({
        limit: queue.name,
        upstream: queue.upstream,
        ...queue.state(),
      })),
    );
  }

  private waits(): Series<WaitCounts>[] {
    // Counters start at 0, so that Prometheus sees their first rise.
    for (const [queue, counts] of this.open()) counts.waitsUnder(queue.shadow);
    return [...this.countsById().values()].flatMap(({ limit, upstream, waits }) =>
      [...waits].map(
        ([shadow, counts]): Series<WaitCounts> => [
          { limit, upstream, shadow: `${shadow}` },
          counts,
        ],
      ),
    );
  }

  private shares(): Series[] {
    const counts = this.countsById();
    return this.states().flatMap(({ limit, upstream, waiting, heaviest }) => {
      const { waitedAt } = counts.get(queueId(limit, upstream)) as QueueCounts;
      if (waiting === 0 && performance.now() - waitedAt > LATELY_MS) return [];
      return heaviest
        .filter(({ share }) => share >= HEAVY_SHARE)
        .map(({ key, share }): Series => [{ limit, upstream, key }, share]);
    });
  }

  private countsById(): Map<string, QueueCounts> {
    return new Map(this.open().map(([, each]) => [queueId(each.limit, each.upstream), each]));
  }

  private open(): [QueueView, QueueCounts][] {
    for (const queue of this.counts.keys()) if (queue.isClosed) this.counts.delete(queue);
    return [...this.counts];
  }
}
