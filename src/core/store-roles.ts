// What a store may do beside counting. Each role is its own interface, and a caller asks for the one
// that it needs. The tests are by shape, since the ES and CommonJS builds have different classes.

import type { Clock } from './clock.ts';
import type { Decision } from './decision.ts';
import type { Limit } from './limit.ts';
import type { ReplicatedMap } from './replicated-map.ts';
import type { BalanceSource } from './saved-balances.ts';
import type { SharedRecords } from './shared-records.ts';
import type { Charge, Store } from './store.ts';
import type { StoreEvents } from './store-events.ts';

/** A store that is one node of a fleet, and shares its counters with the others. */
export interface InFleet {
  /** How many nodes were last seen alive, this one among them. */
  readonly fleetSize: number;
}

export const isInFleet = (store: Store): store is Store & InFleet => 'fleetSize' in store;

/** A store that keeps its own time, and can be given another clock. */
export interface TakesClock {
  useClock(clock: Clock): void;
}

export const takesClock = (store: Store): store is Store & TakesClock => 'useClock' in store;

/** A store that decides one charge more quickly without lists. The limit must not be a shadow. */
export interface ConsumesOne {
  consumeOne(limit: Limit, key: string, cost: number): Decision;
}

export const consumesOne = (store: Store): store is Store & ConsumesOne => 'consumeOne' in store;

/** A store that prepares for the limits in use: to keep them on disk, or to count their nodes. */
export interface TracksLimits {
  /** Throws if the store has been closed for good. */
  declare(limits: readonly Limit[], areVariants?: boolean): () => void;
}

/**
 * Tells a store of limits in use, each ahead of its plans, and gives a function that withdraws them.
 * `areVariants` is for other numbers of limits that it knows, such as one customer's own.
 */
export function declareLimits(
  store: Store,
  limits: readonly Limit[],
  areVariants = false,
): () => void {
  const counters = limits.filter(({ fairQueue }) => !fairQueue);
  return 'declare' in store
    ? (store as Store & TracksLimits).declare(counters, areVariants)
    : () => {};
}

/** A store that also keeps records, such as bans and customers. */
export interface KeepsMaps {
  /** Gives the same map each time for a name in `FOLLOWED_MAPS`, and a new one for any other. */
  replicatedMap(name: string): ReplicatedMap;
}

export const keepsMaps = (store: Store): store is Store & KeepsMaps => 'replicatedMap' in store;

export function replicatedMapOf(store: Store, name: string): ReplicatedMap {
  if (!keepsMaps(store)) throw new TypeError(`this store cannot keep ${name}`);
  return store.replicatedMap(name);
}

/** A store whose nodes can leave short-lived records and messages for each other. */
export interface SharesRecords {
  readonly records: SharedRecords;
}

export const sharedRecordsOf = (store: Store): SharedRecords | undefined =>
  (store as Partial<SharesRecords>).records;

/** A store that can give a refused request's figures at once, from what this process last knew. */
export interface Estimates {
  estimate(charges: readonly Charge[]): Decision;
}

export const estimates = (store: Store): store is Store & Estimates => 'estimate' in store;

/** A store that writes to disk in the background. */
export interface SavesToDisk {
  save(): Promise<void>;
}

/** Resolves when every change so far is on disk, or at once for a store that has no disk. */
export async function saveToDisk(store: Store): Promise<void> {
  if ('save' in store) await (store as Store & SavesToDisk).save();
}

/** A store whose balances are kept by a server that may lose them. */
export interface RestoresBalances {
  readonly balances: BalanceSource;
}

export const balancesOf = (store: Store): BalanceSource | undefined =>
  (store as Partial<RestoresBalances>).balances;

/** How a store stands at this moment. */
export interface StoreState {
  /** Whether any of its keys are being decided without Redis. */
  readonly degraded: boolean;
  readonly fleetSize: number;
  /** How many keys this process keeps usage for, by limit name. */
  readonly keys: ReadonlyMap<string, number>;
}

/** A store that reports on itself, for metrics and the dashboard. */
export interface Monitored {
  readonly events: StoreEvents;
  state(): StoreState;
}

export const isMonitored = (store: Store): store is Store & Monitored => 'state' in store;
