import { Budget } from '../core/budget.ts';
import type { Observer } from '../core/observer.ts';
import { ConnectionLimit } from './connection-limit.ts';
import { TimeSlices } from './time-slices.ts';

export const DEFAULT_MAX_BUFFERED = 96 * 2 ** 20;
// Either comes to 160 MiB: a busy connection takes 10 kB, and 41 kB with TLS.
const DEFAULT_MAX_CONNECTIONS = { plain: 16_000, secure: 4000 };

/** What the callers of one process share. When one runs out, the client that holds the most gives way. */
export interface Budgets {
  readonly connections: ConnectionLimit;
  /** Heads, bodies, and responses that are not yet read. */
  readonly bytes: Budget;
  readonly time: TimeSlices;
}

export interface BudgetSizes {
  readonly maxConnections?: number | undefined;
  readonly isSecure?: boolean | undefined;
  readonly maxSockets?: number | undefined;
  readonly maxBuffered?: number | undefined;
  readonly sliceMs?: number | undefined;
}

export function createBudgets(observer: Observer, sizes: BudgetSizes = {}): Budgets {
  const { maxConnections = DEFAULT_MAX_CONNECTIONS[sizes.isSecure ? 'secure' : 'plain'] } = sizes;
  return {
    connections: new ConnectionLimit(observer, maxConnections, sizes.maxSockets),
    bytes: new Budget(sizes.maxBuffered ?? DEFAULT_MAX_BUFFERED),
    time: new TimeSlices(sizes.sliceMs),
  };
}
