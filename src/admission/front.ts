import type { Observer } from '../core/observer.ts';
import type { Store } from '../core/store.ts';
import type { Reservations } from './reservations.ts';

/** What the admissions of one front share. */
export interface FrontState {
  readonly store: Store;
  readonly observer: Observer;
  readonly reservations: Reservations;
}

/** Logs a store's failure, since the caller may not be waiting for this answer. */
export function reportFailure(
  { observer }: FrontState,
  answer: void | Promise<void>,
): void | Promise<void> {
  if (answer instanceof Promise) answer.catch((error) => observer.failed?.(error));
  return answer;
}

/** Where one caller's requests and tokens are counted. Any amount may be negative. */
export interface Tally {
  count(allowed: number, refused: number): void;
  /** `usageName` is a limit's, or what `modelCostName` gives. */
  spend(usageName: string, tokens: number): void;
}
