// The contract between the fleet layer and the server that its nodes share. Comments call that
// server Redis, but nothing in this folder depends on which one it is.

import type { Meter } from '../../algorithms/meter.ts';
import type { Clock } from '../../core/clock.ts';
import type { Usage } from '../../core/limit.ts';
import type { ReplicatedMap } from '../../core/replicated-map.ts';
import type { SavedBalance, TimeSpan } from '../../core/saved-balances.ts';
import type { SharedRecords } from '../../core/shared-records.ts';
import type { Account } from '../../core/store.ts';
import type { StoreListener } from '../../core/store-events.ts';
import type { DeclaredLimits, NewLimits } from './declared-limits.ts';
import type { Operation, Result } from './operation.ts';
import type { LimitConflict } from './options.ts';
import type { SharedLines } from './turns/shared-lines.ts';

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
  readonly advice: string | undefined;
  /** Whether it is a kind of fault that comes and goes, such as a full or slow Redis. */
  readonly isFlapping: boolean;
}

/** One key's usage, as a node broadcasts it. A later one of the same subject replaces it. Its texts have no control character. */
export type Notice = SavedBalance;

/**
 * Carries operations to Redis, and is all of the backend that a healthy decision calls. A lane is a
 * group of keys that one atomic step can reach: a hash tag on a Cluster, and otherwise every key.
 */
export interface Lanes {
  readonly count: number;
  laneOf(account: Account): number;
  reachOf(lane: number): Reach;
  /** An operation is never run twice. */
  submit(operation: Operation, lane: number): void;
}

/** How the first connection went. */
export interface StartupState {
  /** Resolves when the first connection is made or given up on. */
  readonly started: Promise<void>;
  readonly starting: boolean;
  /** Set if Redis refused this node's settings at the start, and until it accepts them. */
  readonly setupError: Error | undefined;
}

export interface Backend {
  readonly lanes: Lanes;
  readonly startup: StartupState;
  readonly records: SharedRecords;
  readonly lines: SharedLines;
  readonly timeoutMs: number;
  /** Redis's time, as far as this node can tell. */
  readonly expectedTime: Clock;
  readonly fault: Fault | undefined;
  /** Whether Redis has ever answered. */
  readonly reached: boolean;
  /** Whether every notice that was posted before the last heartbeat has arrived here. */
  readonly upToDate: boolean;
  /** How many nodes the last heartbeat found alive. */
  readonly nodes: number;
  /** How many nodes have this limit, if they have been counted. */
  nodesWith(limitName: string): number | undefined;
  /** Counts this node as having these limits. If one is slow or periodic, it also receives notices. */
  useLimits(limits: DeclaredLimits, added?: NewLimits): void;
  /** Resolves to whether they were stored. */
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
  /** It is not yet set while the backend is being constructed. */
  readonly repairs: RepairListener;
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
  /** Gives the usage of a batch's keys, once all of its operations have been answered. */
  sawUsage(accounts: readonly Account[], usages: readonly Usage[]): void;
  /** The callers have had their answers, so this is a good moment for slow work. */
  idle(): void;
  /** The fault, or the reach of a lane, may have changed. */
  statusChanged(): void;
  /** A heartbeat has counted the nodes again. */
  countedNodes(): void;
  /** Another node has long defined one of this node's limits differently. */
  conflicted(conflict: LimitConflict): void;
}

/** Hears what the backend learns about lost data, and about the keys of slow limits. */
export interface RepairListener {
  /** A slow limit's key as Redis had it before a batch. `writtenAt` is 0 for an absent key. */
  found(account: Account, usage: Meter, writtenAt: number): void;
  /** A scan has found keys of a slow limit, for which there may be no notice. `isShared` if the fleet made it. */
  discovered(accounts: readonly Account[], isShared: boolean): Promise<void>;
  /** Throws for a notice that it cannot read. */
  heard(notice: Notice): void;
  /** Redis no longer has the notices that it had. */
  noticesLost(): void;
  /** The latest span from which these lanes' server has no heartbeat, and so perhaps no usage. */
  heardGap(lanes: readonly number[], gap: TimeSpan | undefined): void;
  /** `at` is a time after the loss. */
  lostData(lanes: readonly number[], loss: Loss, at: number): void;
}
