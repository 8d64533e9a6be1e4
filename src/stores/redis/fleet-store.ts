import { parseSyncInterval } from '../../core/limit-options.ts';
import { systemTiming } from '../sync/central.ts';
import { SyncStore } from '../sync/sync-store.ts';
import { ExactStore } from './exact-store.ts';
import type { RedisStoreOptions } from './options.ts';

/** Every `sync` mode, over Redis. */
export class FleetStore extends SyncStore {
  readonly exact: ExactStore;

  constructor(options: RedisStoreOptions, exact = new ExactStore(options)) {
    const { syncInterval = '200ms', maxKeys } = options;
    super(exact, systemTiming, { intervalMs: parseSyncInterval(syncInterval), maxKeys });
    this.exact = exact;
  }

  get fleetSize(): number {
    return this.exact.fleetSize;
  }

  ready(): Promise<void> {
    return this.exact.ready();
  }
}
