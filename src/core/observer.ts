import type { Decision } from './decision.ts';
import type { Charge, Store } from './store.ts';

/** Listens to a limiter or a middleware, and never decides. */
export interface Observer {
  /** @internal Gives a function that stops watching. */
  watch(store: Store): () => void;
  /** @internal It comes with every request, so it must be cheap. */
  decided(decision: Decision, charges: readonly Charge[]): void;
}
