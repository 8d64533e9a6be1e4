import { hostname } from 'node:os';
import { forEachPaced } from '../core/pace.ts';
import type { WaitResult } from '../core/queue-events.ts';
import type { Sample } from '../observe/metrics/families.ts';
import { FILL_BOUNDS } from '../observe/metrics/limit-counts.ts';
import type { NamedQueueState } from '../observe/queue-states.ts';
import type { LimitStatus, QueueStatus, Status } from './api/node-answers.ts';
import type { NodeReport } from './node-report.ts';

const STARTED_AT = Math.round(performance.timeOrigin);

const idOf = (name: string, { limit }: Sample['labels']): string => `${name} ${limit}`;

/** The answer to `/api/status`. It is read off the metrics, so that the two never disagree. */
export async function statusOf(
  { workers, store, database, reloadError, limits, queues, metrics }: NodeReport,
  role: Status['role'],
): Promise<Status> {
  const series = new Map<string, Sample[]>();
  for (const { name, values } of metrics) {
    await forEachPaced(values, (sample) => {
      const id = idOf(sample.metricName ?? name, sample.labels);
      const samples = series.get(id) ?? [];
      series.set(id, samples);
      samples.push(sample);
    });
  }
  const select = (name: string, labels: Sample['labels'] = {}): Sample[] =>
    (series.get(idOf(`weirgate_${name}`, labels)) ?? []).filter((sample) =>
      Object.entries(labels).every(([label, value]) => `${sample.labels[label]}` === `${value}`),
    );
  const sum = (name: string, labels?: Sample['labels']): number =>
    select(name, labels).reduce((total, { value }) => total + value, 0);
  const fillOf = (limit: string): number[] =>
    FILL_BOUNDS.map((le) => sum('bucket_fill_ratio_bucket', { limit, le })).map(
      (upTo, i, all) => upTo - (all[i - 1] ?? 0),
    );

  const statuses: LimitStatus[] = [];
  await forEachPaced(limits, (outline) => {
    const { name: limit, shadow } = outline;
    const enforced = sum('decisions_total', { limit, outcome: 'refused' });
    const wouldRefuse = sum('decisions_total', { limit, outcome: 'shadow_refused' });
    statuses.push({
      ...outline,
      allowed: sum('decisions_total', { limit, outcome: 'allowed' }),
      refused: shadow ? wouldRefuse : enforced,
      enforced,
      wouldRefuse,
      fill: fillOf(limit),
      globalFill: select('global_fill_ratio', { limit })[0]?.value ?? null,
    });
  });

  const queueStatusOf = (state: NamedQueueState): QueueStatus => {
    const { limit, upstream } = state;
    const shadow = `${limits.some(({ name, shadow }) => shadow && name === limit)}`;
    const labels = { limit, upstream, shadow };
    const waits = (result: WaitResult): number =>
      sum('fair_queue_waits_total', { ...labels, result });
    return {
      ...state,
      waited: waits('seated'),
      waitedMs: sum('fair_queue_wait_seconds_sum', labels) * 1000,
      turnedAway: waits('waited-too-long') + waits('over-share') + waits('queue-full'),
    };
  };

  return {
    now: Date.now(),
    node: { name: hostname(), workers, startedAt: STARTED_AT },
    role,
    store: {
      kind: store,
      degraded: sum('degraded') > 0,
      nodes: Math.max(1, sum('fleet_nodes')),
      calls: sum('redis_call_duration_seconds_count'),
      callSeconds: sum('redis_call_duration_seconds_sum'),
      errors: sum('redis_errors_total'),
    },
    database: { kind: database, away: sum('database_away') > 0, unsaved: sum('unsaved_requests') },
    requests: {
      allowed: sum('requests_total', { outcome: 'allowed' }),
      refused: sum('requests_total', { outcome: 'refused' }),
    },
    rejections: Object.fromEntries(
      select('rejections_total').map(({ labels, value }) => [labels.code, value]),
    ),
    reloadError,
    limits: statuses,
    queues: queues.map(queueStatusOf),
  };
}
