// The store of a fleet: many processes that share their limits through Redis. Start reading here.
//
// A plain request goes straight to decide/, which has Redis decide it. A `leased` or `periodic` limit
// goes through sync/, and a concurrency limit through slots/. When Redis does not answer, outage/
// decides on this node, and repair/ makes Redis right afterwards. Processes that wait for a key
// stand in line through turns/.

import { parseSyncInterval } from '../../algorithms/limit-options.ts';
import type { Decision } from '../../core/decision.ts';
import type { Limit } from '../../core/limit.ts';
import { FOLLOWED_MAPS, ReplicatedMap } from '../../core/replicated-map.ts';
import type { BalanceSource } from '../../core/saved-balances.ts';
import type { SharedRecords } from '../../core/shared-records.ts';
import type { Account, Charge, KeyState, Store } from '../../core/store.ts';
import type { StoreEvents } from '../../core/store-events.ts';
import type {
  Estimates,
  InFleet,
  KeepsMaps,
  Monitored,
  RestoresBalances,
  SharesRecords,
  StoreState,
  TracksLimits,
} from '../../core/store-roles.ts';
import type { TakesTurns } from '../../core/turns.ts';
import type { Backend, BackendListener } from './backend.ts';
import { ExactDecider } from './decide/exact.ts';
import type { FleetOptions } from './options.ts';
import { HeldSlots, takesSlot } from './slots/held-slots.ts';
import { lapsing } from './slots/slot-session.ts';
import { systemTiming } from './sync/shared-backend.ts';
import { SyncRouter } from './sync/sync-router.ts';
import { FleetTurns } from './turns/fleet-turns.ts';

const closedError = (): Error =>
  new Error('this store is closed, as happens with its last limiter: make a new one');

/** Whether Redis decides it, with no slot to keep afterwards. */
const isPlain = ({ limit }: Charge): boolean => limit.sync === 'exact' && !limit.algorithm.hasSlots;

export class FleetStore
  implements
    Store<true>,
    Estimates,
    InFleet,
    KeepsMaps,
    Monitored,
    RestoresBalances,
    SharesRecords,
    TakesTurns,
    TracksLimits
{
  readonly shared = true;
  readonly exact: ExactDecider;
  readonly events: StoreEvents;
  readonly turns: FleetTurns;
  private readonly router: SyncRouter;
  private readonly slots: HeldSlots;
  private readonly maps = new Map<string, ReplicatedMap>();
  private closing: Promise<void> | undefined = undefined;

  constructor(options: FleetOptions, connect: (listener: BackendListener) => Backend) {
    const intervalMs = parseSyncInterval(options.syncInterval ?? '200ms');
    this.exact = new ExactDecider(options, connect);
    this.events = this.exact.events;
    const { maxKeys } = this.exact.node.seen.store;
    this.router = new SyncRouter(this.exact, systemTiming, { intervalMs, maxKeys });
    this.exact.node.repairs.onCredit = (credit) => this.router.creditedElsewhere(credit);
    this.slots = new HeldSlots(this.exact);
    this.turns = new FleetTurns(this.exact.node.backend.lines, this.exact.node.refusals);
  }

  get fleetSize(): number {
    return this.exact.node.census.fleetSize;
  }

  get balances(): BalanceSource {
    return this.exact.node.repairs.balances;
  }

  get records(): SharedRecords {
    return this.exact.node.backend.records;
  }

  async ready(): Promise<void> {
    if (this.closing) throw closedError();
    const { backend } = this.exact.node;
    await backend.startup.started;
    if (backend.startup.setupError) throw backend.startup.setupError;
  }

  declare(limits: readonly Limit[], areVariants = false): () => void {
    if (this.closing) throw closedError();
    return this.exact.node.census.declare(limits, areVariants);
  }

  consume(charges: readonly Charge[], deadline?: number): Promise<Decision> {
    if (this.closing) return Promise.reject(closedError());
    if (charges.every(isPlain)) return this.exact.consume(charges, deadline);
    if (!charges.some(takesSlot)) return this.router.consume(charges, deadline);
    return this.slots.consume(charges, (all) => this.router.consume(all, deadline));
  }

  peek(charges: readonly Charge[], deadline?: number): Promise<Decision> {
    return this.ifOpen(() => this.router.peek(charges.map(lapsing), deadline));
  }

  inspect({ limit, key }: Account): Promise<KeyState> {
    return this.ifOpen(() => this.exact.inspect(lapsing({ limit, key, cost: 0 })));
  }

  estimate(charges: readonly Charge[]): Decision {
    return this.exact.estimate(charges.map(lapsing));
  }

  replicatedMap(name: string): ReplicatedMap {
    const known = this.maps.get(name);
    if (known) return known;
    const map = new ReplicatedMap(this.exact.expectedTime);
    if (FOLLOWED_MAPS.includes(name)) this.maps.set(name, map);
    this.exact.node.backend.share(map, name);
    return map;
  }

  adjust(charges: readonly Charge[], chargedAt?: number): Promise<void> {
    return this.ifOpen(() => this.router.adjust(charges, chargedAt));
  }

  reset(accounts: readonly Account[]): Promise<void> {
    return this.ifOpen(() => this.router.reset(accounts));
  }

  hold(slot: Charge, decision: Decision): () => Promise<void> {
    return this.slots.hold(slot, decision);
  }

  state(): StoreState {
    const { backend, health, seen } = this.exact.node;
    const degraded = health.inOutage || backend.startup.setupError !== undefined;
    return { degraded, fleetSize: this.fleetSize, keys: seen.store.state().keys };
  }

  close(): Promise<void> {
    this.closing ??= Promise.all([
      this.slots.close(),
      this.router.close(),
      this.turns.close(),
    ]).then(() => this.exact.node.close());
    return this.closing;
  }

  private ifOpen<Value>(call: () => Promise<Value>): Promise<Value> {
    return this.closing ? Promise.reject(closedError()) : call();
  }
}
