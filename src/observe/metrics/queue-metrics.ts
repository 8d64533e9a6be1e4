// The figures of the fair queues, by limit and upstream.

import type { QueueState, QueueView, WaitResult } from '../../core/queue-events.ts';
import { Distribution } from './distribution.ts';
import type { Publisher, Series } from './publisher.ts';

const WAIT_BOUNDS = [0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30];
// Callers may choose their keys. So a key is a label only if it has this much of a queue in which
// requests have lately waited, which keeps the series few.
const HEAVY_SHARE = 0.1;
const LATELY_MS = 60_000;

class QueueCounts {
  readonly waits = new Distribution(WAIT_BOUNDS);
  readonly results: Record<WaitResult, number> = {
    seated: 0,
    left: 0,
    'waited-too-long': 0,
    'over-share': 0,
    'queue-full': 0,
  };
  waitedAt = Number.NEGATIVE_INFINITY;
}

const labelsOf = ({ name, upstream }: QueueView): Series[0] => ({ limit: name, upstream });

export class QueueMetrics {
  private readonly counts = new Map<QueueView, QueueCounts>();

  constructor(publish: Publisher) {
    const each = (read: (state: QueueState) => number) => (): Series[] =>
      this.open().map(([queue]) => [labelsOf(queue), read(queue.state())]);
    publish.gauge(
      'fair_queue_seats',
      "A fair queue's seats",
      'sum',
      each(({ seats }) => seats),
    );
    publish.gauge(
      'fair_queue_seats_taken',
      'Its seats that are taken',
      'sum',
      each(({ seatsTaken }) => seatsTaken),
    );
    publish.gauge(
      'fair_queue_waiting',
      'The requests that wait in it',
      'sum',
      each(({ waiting }) => waiting),
    );
    publish.gauge('fair_queue_key_share', "A heavy key's part of the upstream's time", 'max', () =>
      this.shares(),
    );
    publish.histogram('fair_queue_wait_seconds', 'How long those waited who then got a seat', () =>
      this.open().map(([queue, { waits }]) => [labelsOf(queue), waits]),
    );
    publish.counter('fair_queue_waits_total', 'Requests that found no seat free', () =>
      this.open().flatMap(([queue, { results }]) =>
        Object.entries(results).map(
          ([result, count]): Series => [
            { ...labelsOf(queue), result, shadow: `${queue.shadow}` },
            count,
          ],
        ),
      ),
    );
  }

  opened(queue: QueueView): void {
    this.counts.set(queue, new QueueCounts());
  }

  queued(queue: QueueView, result: WaitResult, waitedMs: number): void {
    const counts = this.counts.get(queue);
    if (counts === undefined) return;
    counts.results[result]++;
    counts.waitedAt = performance.now();
    if (result === 'seated') counts.waits.add(waitedMs / 1000);
  }

  private shares(): Series[] {
    return this.open().flatMap(([queue, { waitedAt }]) => {
      const { waiting, heaviest } = queue.state();
      if (waiting === 0 && performance.now() - waitedAt > LATELY_MS) return [];
      return heaviest
        .filter(({ share }) => share >= HEAVY_SHARE)
        .map(({ key, share }): Series => [{ ...labelsOf(queue), key }, share]);
    });
  }

  private open(): [QueueView, QueueCounts][] {
    for (const queue of this.counts.keys()) if (queue.isClosed) this.counts.delete(queue);
    return [...this.counts];
  }
}
