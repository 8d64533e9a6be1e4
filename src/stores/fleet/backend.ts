// What the fleet layer needs of the server that its nodes share. Comments here call that server
// Redis, but nothing in this folder depends on which one it is.

import type { Meter } from '../../algorithms/meter.ts';
import { type Clock, HOUR } from '../../core/clock.ts';
import type { Limit, Usage } from '../../core/limit.ts';
import type { ReplicatedMap } from '../../core/replicated-map.ts';
import type { Account } from '../../core/store.ts';
import type { StoreListener } from '../../core/store-events.ts';
import type { Operation, Result } from './operation.ts';

/** A slow limit does not soon forget a mistake, so its usage is guarded through every fault. */
export const isSlow = ({ recoveryTime }: Limit): boolean => recoveryTime > HOUR;

/** `slow` answers too late for decisions, but in time for background work. */
export type Reach = 'up' | 'slow' | 'down';

/**
 * `replaced`: the server restarted or failed over, and any key may be out of date.
 * `evicting`: some keys may be gone. `flushed`: someone emptied it on purpose.
 */
export type Loss = 'replaced' | 'evicting' | 'flushed';

/** Why some keys cannot be decided by the backend. */
export interface Fault {
  /** It never holds a password. */
  readonly cause: string;
  /** What an operator must do, if waiting will not help. */
  readonly mend: string | undefined;
  /** Whether it is the kind that comes and goes. */
  readonly wavers: boolean;
}

/** One key's usage, as a node tells it to the others. */
export interface Notice {
  /** A later notice of the same subject replaces this one. Neither text has a control character. */
  readonly subject: string;
  readonly text: string;
  /** In epoch microseconds. */
  readonly at: number;
  readonly keepUntil: number;
}

export interface Backend {
  readonly timeoutMs: number;
  /** Its time, as far as this node can tell. */
  readonly expectedTime: Clock;
  /** Resolves when the first connection is made or given up on. */
  readonly started: Promise<void>;
  readonly starting: boolean;
  /** Set if it turned this node away at the start, until it has let it in. */
  readonly mistake: Error | undefined;
  readonly fault: Fault | undefined;
  /** Whether it has ever answered. */
  readonly reached: boolean;
  /** Whether every notice that was posted before the last heartbeat has been heard. */
  readonly upToDate: boolean;
  /** How many nodes it last saw alive. */
  readonly nodes: number;
  readonly laneCount: number;
  /** Keys of one lane can share an atomic step, and fail together. */
  laneOf(account: Account): number;
  reachOf(lane: number): Reach;
  /** How many nodes have this limit, if they have been counted. */
  nodesWith(limitName: string): number | undefined;
  /** Has this node counted for these limits, and told every notice if one of them is slow. */
  useLimits(limits: readonly Limit[]): void;
  /** An operation is never run twice. */
  submit(operation: Operation, lane: number): void;
  /** Tells whether they were stored. */
  post(notices: readonly Notice[]): Promise<boolean>;
  /** Keeps a map the same on every node. */
  share(map: ReplicatedMap, name: string): void;
  /** Resolves to true once every loss and notice up to now has been reported for these lanes. */
  checkIn(lanes: readonly number[]): Promise<boolean>;
  /** Waits for what has been submitted. */
  close(): Promise<void>;
}

/** Each operation ends in one of `answered`, `skipped`, `lost` and `failed`, perhaps after `overdue`. */
export interface BackendListener {
  readonly events: StoreListener;
  answered(operation: Operation, result: Result): void;
  /** Its caller cannot wait any longer, but it may yet run. */
  overdue(operation: Operation): void;
  /** It did not run, and never will. */
  skipped(operation: Operation): void;
  /** Nobody will know whether it ran. */
  lost(operation: Operation): void;
  /** It cannot run, because of what one of its keys holds. */
  failed(operation: Operation, error: Error): void;
  /** It did not run, because its keys are being moved and for now no one step can reach them all. */
  mustSplit(operation: Operation): void;
  /** A key's usage before any operation on it is answered. `writtenAt` is 0 for an absent key. */
  found(account: Account, usage: Meter, writtenAt: number): void;
  /** The keys' usage once their operations are done. */
  sawUsage(accounts: readonly Account[], usages: readonly Usage[]): void;
  /** Keys of slow limits that no node may have posted a notice of. */
  discovered(accounts: readonly Account[]): Promise<void>;
  /** A good moment for slow work: the callers have had their turn. */
  idle(): void;
  /** Throws for a notice that it cannot read. */
  heard(notice: Notice): void;
  noticesLost(): void;
  /** `at` is a time after the loss. */
  lostData(lanes: readonly number[], loss: Loss, at: number): void;
  /** The fault, or the reach of a lane, may have changed. */
  changed(): void;
  countedNodes(): void;
}
