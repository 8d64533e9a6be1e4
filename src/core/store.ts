// The contract of a store: it keeps each key's usage and decides on it. Whatever else a store can
// do is a separate role, in store-roles.ts.

import { toMicroseconds } from './clock.ts';
import type { Decision, Outcome } from './decision.ts';
import type { Limit } from './limit.ts';

/** One key of one limit. */
export interface Account {
  readonly limit: Limit;
  readonly key: string;
}

export interface Charge extends Account {
  readonly cost: number;
}

/** What a store holds for one key at one moment. */
export interface KeyState {
  readonly remaining: number;
  /** Tokens spent beyond the capacity. It is 0 while degraded, since only Redis knows. */
  readonly debt: number;
  /** The time until the key is as good as unused. */
  readonly resetMs: number;
  /** Whether Redis was away, so that these are the figures of this node's share. */
  readonly degraded: boolean;
  /** In epoch microseconds, on the store's clock. */
  readonly at: number;
}

/** A local store answers at once, and a shared one with a promise. */
export type Answer<Shared extends boolean, Value> = Shared extends true ? Promise<Value> : Value;

/**
 * Keeps usage, and decides on it atomically. Callers check keys and costs first, and name an
 * account at most once in a call. A limit arrives with each call, so its numbers may change.
 */
export interface Store<Shared extends boolean = boolean> {
  /** Whether its calls answer with promises, as they must when usage is kept in another process. */
  readonly shared: Shared;
  /**
   * Charges every account or none. A shadow limit without room is left out and refuses nothing.
   * A shared store stops waiting at `deadline`, on `performance.now()`, and decides as in an outage.
   */
  consume(charges: readonly Charge[], deadline?: number): Answer<Shared, Decision>;
  /** Gives the answer that `consume` would, and changes nothing. */
  peek(charges: readonly Charge[], deadline?: number): Answer<Shared, Decision>;
  /** Reads a key where it is kept, and not from a node's lease or copy. It changes nothing. */
  inspect(account: Account): Answer<Shared, KeyState>;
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
}

/** @internal A key's state, from a peek at it with a cost of 0. */
export function keyStateOf({ outcomes, degraded, at }: Decision, debt: number): KeyState {
  // The decision's own figures leave out a shadow limit.
  const { remaining, resetMs } = outcomes[0] as Outcome;
  return { remaining, debt, resetMs, degraded, at: toMicroseconds(at) };
}

/** Goes on from an answer, at once if it is not a promise. */
export function whenAnswered<Value, Next>(
  answer: Value | Promise<Value>,
  next: (value: Value) => Next,
): Next | Promise<Next> {
  return answer instanceof Promise ? answer.then(next) : next(answer);
}
