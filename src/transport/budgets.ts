import { Budget } from '../core/budget.ts';
import type { Observer } from '../core/observer.ts';
import { ConnectionLimit } from './connection-limit.ts';
import { TimeSlices } from './time-slices.ts';

export const DEFAULT_MAX_BUFFERED = 128 * 2 ** 20;

/** What the callers of one process share. When one runs out, the client that holds the most gives way. */
export interface Budgets {
  readonly connections: ConnectionLimit;
  /** Heads, bodies, and responses that are not yet read. */
  readonly bytes: Budget;
  readonly time: TimeSlices;
}

export interface BudgetSizes {
  readonly maxConnections?: number | undefined;
  readonly maxSockets?: number | undefined;
  readonly maxBuffered?: number | undefined;
}

export function createBudgets(observer: Observer, sizes: BudgetSizes = {}): Budgets {
  return {
    connections: new ConnectionLimit(observer, sizes.maxConnections, sizes.maxSockets),
    bytes: new Budget(sizes.maxBuffered ?? DEFAULT_MAX_BUFFERED),
    time: new TimeSlices(),
  };
}
