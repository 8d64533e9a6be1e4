import type { MetricFamily } from '../observe/metrics/families.ts';
import type { NamedQueueState } from '../observe/queue-states.ts';
import type { TopLists } from '../observe/top-keys.ts';
import type { ApiAnswer, ApiCall } from './customers/call.ts';
import type { Balances } from './dashboard/api-types.ts';
import type { LimitOutline } from './outline.ts';
import type { KeyRequest, TopQuery } from './requests.ts';

export interface NodeReport {
  readonly workers: number;
  readonly store: 'memory' | 'redis';
  readonly reloadError: string | null;
  readonly limits: readonly LimitOutline[];
  readonly queues: readonly NamedQueueState[];
  readonly metrics: readonly MetricFamily[];
}

/** What the admin port asks of a node, whether that is one process or several. */
export interface Inspector {
  report(): Promise<NodeReport>;
  /** The largest `count` of each limit. */
  top(query: TopQuery): Promise<TopLists>;
  /** The top keys of the fleet's other nodes, as they last reported them. */
  topElsewhere(query: TopQuery): Promise<TopLists>;
  customers(call: ApiCall): Promise<ApiAnswer>;
  keys(request: KeyRequest): Promise<Balances>;
}
