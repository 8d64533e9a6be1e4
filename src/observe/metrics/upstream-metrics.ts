import { Distribution } from './distribution.ts';
import type { Publisher, Series } from './publisher.ts';

const ANSWER_BOUNDS = [
  0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60,
];
// Classes, since a caller may be able to choose the status itself.
const STATUSES = ['1xx', '2xx', '3xx', '4xx', '5xx', 'other'];

class UpstreamCounts {
  readonly times = new Distribution(ANSWER_BOUNDS);
  readonly statuses = new Float64Array(STATUSES.length);
  timeouts = 0;
  breaks = 0;
  retries = 0;
  isUp = true;
}

/** How each upstream answers, by its origin. */
export class UpstreamMetrics {
  private readonly byOrigin = new Map<string, UpstreamCounts>();

  constructor(publish: Publisher) {
    publish.histogram(
      'upstream_duration_seconds',
      'The time until the head of an answer came',
      () => [...this.byOrigin].map(([upstream, { times }]) => [{ upstream }, times]),
    );
    publish.counter('upstream_responses_total', 'Answers of an upstream', () =>
      [...this.byOrigin].flatMap(([upstream, { statuses }]) =>
        STATUSES.map((status, i): Series => [{ upstream, status }, statuses[i] as number]),
      ),
    );
    publish.counter(
      'upstream_failures_total',
      'Requests that an upstream did not answer in full',
      () =>
        [...this.byOrigin].flatMap(([upstream, { timeouts, breaks }]): Series[] => [
          [{ upstream, kind: 'timeout' }, timeouts],
          [{ upstream, kind: 'connection' }, breaks],
        ]),
    );
    publish.counter('upstream_retries_total', 'Requests that were sent again', () =>
      [...this.byOrigin].map(([upstream, { retries }]) => [{ upstream }, retries]),
    );
    publish.gauge('upstream_up', '0 while an upstream takes no connections', 'min', () =>
      [...this.byOrigin].map(([upstream, { isUp }]) => [{ upstream }, Number(isUp)]),
    );
  }

  keepOnly(origins: readonly string[]): void {
    for (const origin of this.byOrigin.keys())
      if (!origins.includes(origin)) this.byOrigin.delete(origin);
  }

  answered(origin: string, status: number, elapsedMs: number): void {
    const { times, statuses } = this.countsOf(origin);
    times.add(elapsedMs / 1000);
    (statuses[Math.min(Math.floor(status / 100), STATUSES.length) - 1] as number)++;
  }

  failed(origin: string, { code }: NodeJS.ErrnoException): void {
    const counts = this.countsOf(origin);
    if (/TIMED?OUT/.test(code ?? '')) counts.timeouts++;
    else counts.breaks++;
  }

  countsOf(origin: string): UpstreamCounts {
    if (!this.byOrigin.has(origin)) this.byOrigin.set(origin, new UpstreamCounts());
    return this.byOrigin.get(origin) as UpstreamCounts;
  }
}
