import { refuseClusterWorker } from '../core/cluster-worker.ts';
import type { Store } from '../core/store.ts';
import { type MemoryStoreOptions, memoryStore } from '../stores/memory/memory-store.ts';

/** The store of a limiter that was given none. */
export function defaultStore(options?: MemoryStoreOptions): Store {
  refuseClusterWorker();
  return memoryStore(options);
}
