import type { MetricFamily } from '../observe/metrics/families.ts';
import type { NamedQueueState } from '../observe/queue-states.ts';
import type { Status } from './api/node-answers.ts';
import type { LimitOutline } from './outline.ts';

/** How a node stands, in a form that can pass between processes and be added up. */
export interface NodeReport {
  readonly workers: number;
  readonly store: Status['store']['kind'];
  readonly database: Status['database']['kind'];
  readonly reloadError: string | null;
  readonly limits: readonly LimitOutline[];
  readonly queues: readonly NamedQueueState[];
  readonly metrics: readonly MetricFamily[];
}
