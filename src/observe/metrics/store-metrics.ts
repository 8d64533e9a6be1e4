import type { Limit } from '../../core/limit.ts';
import type { Store } from '../../core/store.ts';
import {
  REDIS_ERROR_KINDS,
  type RedisErrorKind,
  type StoreCount,
  type StoreListener,
} from '../../core/store-events.ts';
import { isMonitored, type StoreState } from '../../core/store-roles.ts';
import { Distribution } from './distribution.ts';
import { globalFills } from './global-fill.ts';
import type { LimitMetrics } from './limit-metrics.ts';
import type { Publisher } from './publisher.ts';

const CALL_BOUNDS = [0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1];

/** What the watched stores report, and how they stand at a scrape. */
export class StoreMetrics implements Partial<StoreListener> {
  globalLimits: readonly Limit[] = [];
  /** Limiters may share a store, so each has a set of those that watch it. */
  private readonly watchers = new Map<Store, Set<object>>();
  private readonly calls = new Distribution(CALL_BOUNDS);
  private readonly errors = new Map(REDIS_ERROR_KINDS.map((kind) => [kind, 0]));
  private failedSaves = 0;

  constructor(
    publish: Publisher,
    private readonly limits: LimitMetrics,
  ) {
    publish.histogram(
      'redis_call_duration_seconds',
      'The time for Redis to answer a script call',
      () => [[{}, this.calls]],
    );
    publish.counter('redis_errors_total', 'Failures to use Redis', () =>
      [...this.errors].map(([kind, count]) => [{ kind }, count]),
    );
    publish.counter(
      'state_write_failures_total',
      'Failed writes to the state folder',
      () => this.failedSaves,
    );
    publish.gauge('degraded', '1 while any key is decided without Redis', 'max', () =>
      Number(this.states().some(({ degraded }) => degraded)),
    );
    publish.gauge('fleet_nodes', 'Processes last seen sharing the store', 'max', () =>
      Math.max(1, ...this.states().map(({ fleetSize }) => fleetSize)),
    );
    publish.gauge('keys_held', 'Keys whose usage is kept in memory', 'sum', () => {
      const states = this.states();
      return limits.series((_, name) =>
        states.reduce((sum, { keys }) => sum + (keys.get(name) ?? 0), 0),
      );
    });
    publish.gauge(
      'global_fill_ratio',
      "A global limit's remaining tokens over its capacity",
      'min',
      () => {
        const [store] = this.watchers.keys();
        return store ? globalFills(store, this.globalLimits) : [];
      },
    );
  }

  watch(store: Store): () => void {
    const watcher = {};
    const watchers = this.watchers.get(store) ?? new Set();
    this.watchers.set(store, watchers.add(watcher));
    if (isMonitored(store)) store.events.listeners.add(this);
    return () => {
      if (!watchers.delete(watcher) || watchers.size > 0) return;
      this.watchers.delete(store);
      if (isMonitored(store)) store.events.listeners.delete(this);
    };
  }

  counted(what: StoreCount, limit: Limit, amount: number): void {
    const counts = this.limits.countsOf(limit);
    counts[what] = (counts[what] ?? 0) + amount;
  }

  redisAnswered(elapsedMs: number): void {
    this.calls.add(elapsedMs / 1000);
  }

  redisFailed(kind: RedisErrorKind): void {
    this.errors.set(kind, (this.errors.get(kind) ?? 0) + 1);
  }

  saveFailed(): void {
    this.failedSaves++;
  }

  private states(): StoreState[] {
    return [...this.watchers.keys()].filter(isMonitored).map((store) => store.state());
  }
}
