import type { Decision } from './decision.ts';
import type { Limit } from './limit.ts';
import type { Charge, Store } from './store.ts';

/** Listens to a limiter or a middleware, and never decides. */
export interface Observer {
  /** @internal Gives a function that stops watching. */
  watch(store: Store): () => void;
  /** @internal It comes with every request, so it must be cheap. */
  decided(decision: Decision, charges: readonly Charge[]): void;
  /** @internal A middleware turned a request away for a reason other than a limit. */
  rejected(code: string): void;
  /** @internal */
  unreadableCost(limit: Limit): void;
  /** @internal */
  failed(error: unknown): void;
}
