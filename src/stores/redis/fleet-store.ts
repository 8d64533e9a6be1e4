import type { Decision } from '../../core/decision.ts';
import { hasSlots } from '../../core/limit.ts';
import { parseSyncInterval } from '../../core/limit-options.ts';
import type { Charge, StoreState } from '../../core/store.ts';
import type { StoreEvents } from '../../core/store-events.ts';
import { systemTiming } from '../sync/central.ts';
import { SyncStore } from '../sync/sync-store.ts';
import { ExactStore } from './exact-store.ts';
import { HeldSlots, lapsing } from './held-slots.ts';
import type { RedisStoreOptions } from './options.ts';

const takesSlot = ({ limit }: Charge): boolean => hasSlots(limit);

const forRedis = (charges: readonly Charge[]): readonly Charge[] =>
  charges.some(takesSlot) ? charges.map(lapsing) : charges;

/** Every `sync` mode, and concurrency slots, over Redis. */
export class FleetStore extends SyncStore {
  readonly exact: ExactStore;
  private readonly slots: HeldSlots;

  constructor(options: RedisStoreOptions, exact = new ExactStore(options)) {
    const { syncInterval = '200ms', maxKeys } = options;
    super(exact, systemTiming, { intervalMs: parseSyncInterval(syncInterval), maxKeys });
    this.exact = exact;
    this.slots = new HeldSlots(exact);
  }

  get fleetSize(): number {
    return this.exact.fleetSize;
  }

  get events(): StoreEvents {
    return this.exact.events;
  }

  state(): StoreState {
    return this.exact.state();
  }

  override consume(charges: readonly Charge[], deadline?: number): Promise<Decision> {
    return super.consume(forRedis(charges), deadline);
  }

  override peek(charges: readonly Charge[], deadline?: number): Promise<Decision> {
    return super.peek(forRedis(charges), deadline);
  }

  peekAtFleet(charges: readonly Charge[]): Promise<Decision> {
    return this.exact.peek(forRedis(charges));
  }

  hold(slot: Charge, decision: Decision): () => Promise<void> {
    return this.slots.hold(slot, decision);
  }

  override async close(): Promise<void> {
    await Promise.all([this.slots.close(), super.close()]);
  }

  ready(): Promise<void> {
    return this.exact.ready();
  }
}
