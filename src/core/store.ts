import type { Clock } from './clock.ts';
import type { Decision } from './decision.ts';
import type { Limit } from './limit.ts';
import type { ReplicatedMap } from './replicated-map.ts';
import type { StoreEvents } from './store-events.ts';

/** One key of one limit. */
export interface Account {
  readonly limit: Limit;
  readonly key: string;
}

export interface Charge extends Account {
  readonly cost: number;
}

/** How a store stands at this moment. */
export interface StoreState {
  /** Whether any of its keys are being decided without Redis. */
  readonly degraded: boolean;
  readonly fleetSize: number;
  /** How many keys this process keeps usage for, by limit name. */
  readonly keys: ReadonlyMap<string, number>;
}

/** A local store answers at once, and a shared one with a promise. */
export type Answer<Shared extends boolean, Value> = Shared extends true ? Promise<Value> : Value;

/**
 * Keeps usage, and decides on it atomically. Callers check keys and costs first, and name an
 * account at most once in a call. A limit arrives with each call, so its numbers may change.
 */
export interface Store<Shared extends boolean = boolean> {
  readonly shared: Shared;
  /**
   * Charges every account or none. A shadow limit without room is left out and refuses nothing.
   * A shared store stops waiting at `deadline`, on `performance.now()`, and decides as in an outage.
   */
  consume(charges: readonly Charge[], deadline?: number): Answer<Shared, Decision>;
  /** `consume` for one limit that is not a shadow, from a store that is quicker without the lists. */
  consumeOne?(limit: Limit, key: string, cost: number): Answer<Shared, Decision>;
  /** Gives the answer that `consume` would, and changes nothing. */
  peek(charges: readonly Charge[], deadline?: number): Answer<Shared, Decision>;
  /**
   * Charges without asking, even into debt; a negative cost refunds. With `chargedAt`, in epoch
   * microseconds, a refund returns only to the window that holds that time.
   */
  adjust(charges: readonly Charge[], chargedAt?: number): Answer<Shared, void>;
  /**
   * Keeps the concurrency slot that `decision` gave, until the function that this gives is called.
   * On a shared store, a slot that nobody holds lapses.
   */
  hold(slot: Charge, decision: Decision): () => Answer<Shared, void>;
  reset(accounts: readonly Account[]): Answer<Shared, void>;
  close(): Answer<Shared, void>;
  /** Offered by a store that keeps its own time. */
  useClock?(clock: Clock): void;
  /**
   * @internal Tells it of limits that this process enforces, with every plan's variant of each,
   * until the function that this gives is called. It throws if the store has been closed for good.
   */
  declare?(limits: readonly Limit[]): () => void;
  /** @internal The same one for each of the followed names, and a new one for any other. */
  replicatedMap?(name: string): ReplicatedMap;
  /** @internal What this process last knew, as for a request that is refused whatever its limits say. */
  estimate?(charges: readonly Charge[]): Decision;
  /** @internal Resolves when every change so far is on disk. */
  save?(): Promise<void>;
  /** @internal For metrics. */
  readonly events?: StoreEvents;
  /** @internal For metrics. */
  state?(): StoreState;
  /** @internal `peek` past this node's leases and copies, which know little of other nodes. */
  peekAtFleet?(charges: readonly Charge[]): Promise<Decision>;
}

/** Goes on from an answer, at once if it is not a promise. */
export function whenAnswered<Value, Next>(
  answer: Value | Promise<Value>,
  next: (value: Value) => Next,
): Next | Promise<Next> {
  return answer instanceof Promise ? answer.then(next) : next(answer);
}
