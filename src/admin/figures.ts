// The routes that answer for a whole node, whether that is one process or several workers.

import { Registry } from 'prom-client';
import { exposition } from '../observe/metrics/families.ts';
import type { TopLists } from '../observe/top-keys.ts';
import { type Call, Content } from './api/call.ts';
import type { TopQuery } from './api/inputs.ts';
import type { Status, Top } from './api/node-answers.ts';
import { ApiError } from './api-error.ts';
import type { NodeReport } from './node-report.ts';
import { joinedLists, rankingsOf } from './rankings.ts';
import { statusOf } from './status.ts';

export interface NodeFigures {
  isReady(): Promise<boolean>;
  report(): Promise<NodeReport>;
  /** The largest `count` of each limit. */
  top(query: TopQuery): Promise<TopLists>;
  /** The top keys of the fleet's other nodes, as they last reported them. */
  topElsewhere(query: TopQuery): Promise<TopLists>;
}

const NAMES_CALLERS = 'weirgate_fair_queue_key_share';
const OK = new Content('text/plain; charset=utf-8', 'ok\n');

export const showHealth = async (): Promise<Content> => OK;

export async function showReadiness(figures: NodeFigures): Promise<Content> {
  if (await figures.isReady()) return OK;
  throw new ApiError(
    'NOT_READY',
    'This node is starting or draining, or does not know its customers yet.',
  );
}

export async function showMetrics(figures: NodeFigures, { role }: Call): Promise<Content> {
  const { metrics } = await figures.report();
  // Any scraper gets the metrics, but callers' names are guarded as they are in the API.
  const shown = role ? metrics : metrics.filter(({ name }) => name !== NAMES_CALLERS);
  return new Content(Registry.PROMETHEUS_CONTENT_TYPE, exposition(shown));
}

export async function showStatus(figures: NodeFigures, { role }: Call): Promise<Status> {
  return statusOf(await figures.report(), role as Status['role']);
}

export async function showTop(figures: NodeFigures, { query }: Call<TopQuery>): Promise<Top> {
  const lists = await Promise.all([
    figures.top({ ...query, count: Math.max(query.count, 100) }),
    figures.topElsewhere(query).catch(() => undefined),
  ]);
  return rankingsOf(joinedLists(lists), query);
}
