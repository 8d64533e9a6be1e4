// What the `leased` and `periodic` modes depend on. Simulations replace both of these interfaces.

import { performance } from 'node:perf_hooks';
import { type Clock, MILLISECOND } from '../../../core/clock.ts';
import type { Decision } from '../../../core/decision.ts';
import type { Limit, Usage } from '../../../core/limit.ts';
import type { Account, Charge, Store } from '../../../core/store.ts';
import type { StoreEvents } from '../../../core/store-events.ts';
import type { LeaseRequest, SharedUsage, UsageReport } from '../operation.ts';
import { afterOrAtExit } from './at-exit.ts';

/** The way to Redis, which decide/exact.ts provides. */
export interface SharedBackend extends Pick<Store<true>, 'consume' | 'peek' | 'adjust' | 'reset'> {
  readonly events: StoreEvents;
  /** Redis's time, as far as this node can tell. */
  readonly expectedTime: Clock;
  nodesWith(limit: Limit): number;
  /** False when it would decide at once, without Redis. */
  isAvailable(account: Account): boolean;
  /** The figures of charges that another limit has refused, from what this node last saw. */
  estimate(charges: readonly Charge[]): Decision;
  lastSeen(account: Account): Usage | undefined;
  /** Takes back the charges of one of its decisions. */
  undo(refunds: readonly Charge[], decision: Pick<Decision, 'at' | 'degraded'>): void;
  /** These two give nothing if no answer came. Neither may then be sent again. */
  lease(request: LeaseRequest): Promise<SharedUsage | undefined>;
  report(report: UsageReport): Promise<SharedUsage | undefined>;
}

/** A node's own clock, timers and random numbers. */
export interface Timing {
  readonly now: Clock;
  /** With `runsAtExit`, it calls back early if the process would otherwise exit first. */
  after(ms: number, callback: () => void, runsAtExit?: boolean): void;
  random(): number;
}

export const systemTiming: Timing = {
  // Setting the wall clock back must not make a lease last longer.
  now: () => Math.floor((performance.timeOrigin + performance.now()) * MILLISECOND),
  after: (ms, callback, runsAtExit) =>
    runsAtExit ? afterOrAtExit(ms, callback) : setTimeout(callback, ms).unref(),
  random: Math.random,
};
