import type { Store } from '../core/store.ts';
import { type MemoryStoreOptions, memoryStore } from '../stores/memory/memory-store.ts';

/** The store of a limiter that was given none. */
export function defaultStore(options?: MemoryStoreOptions): Store {
  if (isClusterWorker()) {
    throw new Error(
      'each worker of node:cluster or PM2 would count alone, which multiplies the limit: give store: redisStore(url) to share it, or store: memoryStore() if that is what you want',
    );
  }
  return memoryStore(options);
}

/** Nothing is imported, as the library also loads outside Node. */
function isClusterWorker(): boolean {
  const { process } = globalThis;
  const cluster: unknown = process?.send && process.getBuiltinModule?.('node:cluster');
  return (cluster as { isWorker?: boolean } | undefined)?.isWorker === true;
}
