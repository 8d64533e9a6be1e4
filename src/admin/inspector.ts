import type { TopLists } from '../observe/top-keys.ts';
import type { Balances } from './dashboard/api-types.ts';
import type { MetricFamily } from './metric-families.ts';
import type { LimitOutline } from './outline.ts';
import type { KeyRequest, TopQuery } from './requests.ts';

export interface NodeReport {
  readonly workers: number;
  readonly store: 'memory' | 'redis';
  readonly limits: readonly LimitOutline[];
  readonly metrics: readonly MetricFamily[];
}

/** What the admin port asks of a node, whether that is one process or several. */
export interface Inspector {
  report(): Promise<NodeReport>;
  top(query: TopQuery): Promise<TopLists>;
  keys(request: KeyRequest): Promise<Balances>;
}
