import type { Usage } from '../../algorithms/algorithm.ts';
import { type Clock, systemClock } from '../../core/clock.ts';
import type { Decision } from '../../core/decision.ts';
import type { Account, Charge, Store } from '../../core/store.ts';
import type { StoreEvents } from '../../core/store-events.ts';

/** Swaps a node's lease for a new one. Its `cost` is how many more tokens the node would like. */
export interface LeaseRequest extends Charge {
  /** 0 if the node has none. */
  readonly oldId: number;
  readonly newId: number;
  /** Tokens of the old lease that the node may yet spend. */
  readonly keep: number;
  /** Tokens of it that the node will not spend. The rest have been spent. */
  readonly back: number;
  /** Tokens that requests are waiting for. */
  readonly need: number;
  /** In microseconds. */
  readonly life: number;
}

/** What a node has admitted unasked. Its `cost` is the sum. */
export interface Report extends Charge {
  /** A time within the window where it was spent. */
  readonly spentAt: number;
  /** How much of it a bucket of the node's own would not have refilled yet. */
  readonly unrefilled: number;
  /** How long the key must be kept, in microseconds. */
  readonly keepFor: number;
}

/** The answer to a lease request or a report. */
export interface Balance {
  readonly usage: Usage;
  /** Tokens in all nodes' leases. */
  readonly held: number;
  readonly granted: number;
  /** Whether the old lease was still there, so that its tokens live on in the new one. */
  readonly carriedOver: boolean;
  /** How long the new lease lasts, in microseconds. */
  readonly life: number;
}

/** The fleet's exact store, as the modes that decide locally need it. */
export interface Central extends Omit<Store<true>, 'hold'> {
  readonly fleetSize: number;
  readonly events: StoreEvents;
  /** Its time, as far as this node can tell. */
  readonly expectedTime: Clock;
  /** False when it would decide at once, without Redis. */
  isAvailable(account: Account): boolean;
  /** The figures of charges that another limit has refused, from what this node last saw. */
  estimate(charges: readonly Charge[]): Decision;
  /** Good only until the next call. */
  lastSeen(account: Account): Usage | undefined;
  /** Takes back the charges of one of its decisions. */
  undo(refunds: readonly Charge[], decision: Pick<Decision, 'at' | 'degraded'>): void;
  /** These two give nothing if no answer came. Neither may then be sent again. */
  lease(request: LeaseRequest): Promise<Balance | undefined>;
  report(report: Report): Promise<Balance | undefined>;
}

/** A node's own sense of time and chance, which a simulation replaces. */
export interface Timing {
  readonly now: Clock;
  after(ms: number, callback: () => void): void;
  random(): number;
}

export const systemTiming: Timing = {
  now: systemClock,
  after: (ms, callback) => setTimeout(callback, ms).unref(),
  random: Math.random,
};
