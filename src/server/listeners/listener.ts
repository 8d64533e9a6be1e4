import type { Config } from '../../config/config.ts';
import type { Observer } from '../../core/observer.ts';
import type { Store } from '../../core/store.ts';
import type { Budgets } from '../../transport/budgets.ts';

/** A port that takes traffic, with the front behind it. */
export interface Listener {
  /** The field of the `listening` log line that holds its address. */
  readonly name: string;
  /** Gives its address. */
  listen(): Promise<string>;
  /** Must not throw, because other parts of the node have already taken the policy. */
  usePolicy(next: Config): void;
  /** Serves on, but asks its callers to move away. */
  retire(): void;
  /** Takes no new connections, and cuts those that are still busy after `timeoutMs`. */
  drain(timeoutMs: number): Promise<void>;
  close(): void;
}

/** What all the listeners of a node share. */
export interface Shared {
  readonly policy: Config;
  readonly store: Store;
  readonly observer: Observer;
  readonly budgets: Budgets;
}
