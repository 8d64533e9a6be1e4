// How processes that wait for the same accounts take turns. The store still decides every charge,
// so a line that is lost or out of date can cost fairness, and never lets more through.

import type { Decision } from './decision.ts';
import type { Account, Store } from './store.ts';

/** Asks the store. Undefined if there is no longer anything to ask for. */
export type Attempt = () => Decision | undefined | Promise<Decision | undefined>;

/** One process's place in a line. Its calls must not overlap. */
export interface Place {
  /**
   * Makes the attempt if it is this place's turn, which comes sooner for a lower rank. Gives 0 if
   * that was admitted, and otherwise how long to wait before the next try, unless it is woken.
   */
  tryTurn(rank: number, attempt: Attempt): Promise<number>;
  /** Nobody waits here for now. Another try joins the line again. */
  leave(): void;
}

export interface Turns {
  placeFor(accounts: readonly Account[], onWake: () => void): Place;
  /** Has the first in line try again now, whichever process it is in. */
  wake(accounts: readonly Account[]): void;
  /** The same for every line that waits for this account, heard of or not. It costs a call. */
  wakeAll(account: Account): void;
}

/** A store whose processes can stand in line. */
export interface TakesTurns {
  readonly turns: Turns;
}

export const turnsOf = (store: Store): Turns | undefined => (store as Partial<TakesTurns>).turns;

/** The place of a process that has its store to itself. */
export const ALONE: Place = {
  tryTurn: async (_, attempt) => (await attempt())?.retryAfterMs ?? 0,
  leave(): void {},
};
