// Has Redis decide each request, which is what `sync: exact` means. It turns a call into an operation
// and chooses where that goes: to a lane of Redis, to this node's own share if Redis is away, or into
// several steps if its keys are in different lanes or are too many for one.

import { type Clock, toMicroseconds } from '../../../core/clock.ts';
import type { Decision } from '../../../core/decision.ts';
import { hasSlots, type Limit, type Usage } from '../../../core/limit.ts';
import { type Account, type Charge, type KeyState, keyStateOf } from '../../../core/store.ts';
import type { StoreEvents } from '../../../core/store-events.ts';
import type { Backend, BackendListener } from '../backend.ts';
import {
  declines,
  type InspectedOutcome,
  type LeaseRequest,
  NO_DEADLINE,
  type Operation,
  type Result,
  type SharedUsage,
  spends,
  type UsageReport,
  Verb,
} from '../operation.ts';
import type { FleetOptions } from '../options.ts';
import type { SharedBackend } from '../sync/shared-backend.ts';
import { allOrNothing, join, narrowestFirst, type Part } from './all-or-nothing.ts';
import { FleetNode } from './fleet-node.ts';

/** In place of a lane, for a key that this node must decide by itself. */
const LOCAL = -1;

// One step with many more keys would hold Redis for longer than the timeout, and cause an outage.
const MAX_KEYS_IN_STEP = 1000;

/** Numbers the steps of a very long request. Slots stay with their tallies, in the first step. */
const stepOf = ({ limit }: Charge, i: number): number =>
  hasSlots(limit) ? 0 : Math.floor(i / MAX_KEYS_IN_STEP);

export class ExactDecider implements SharedBackend {
  readonly node: FleetNode;
  readonly events: StoreEvents;
  readonly expectedTime: Clock;
  private readonly backend: Backend;

  constructor(options: FleetOptions, connect: (listener: BackendListener) => Backend) {
    this.node = new FleetNode(options, connect, {
      submit: (operation) => this.submit(operation),
      undo: (refunds, decision) => this.undo(refunds, decision),
      split: (operation) => this.runInParts(operation, (_, i) => i),
    });
    this.backend = this.node.backend;
    this.events = this.node.events;
    this.expectedTime = this.backend.expectedTime;
  }

  consume(charges: readonly Charge[], deadline = NO_DEADLINE): Promise<Decision> {
    const { refusals, seen } = this.node;
    if (!refusals.isEmpty && refusals.covers(charges)) {
      const decision = seen.store.peek(charges);
      if (!decision.allowed) return Promise.resolve(decision);
    }
    return this.run(Verb.consume, charges, undefined, deadline) as Promise<Decision>;
  }

  peek(charges: readonly Charge[], deadline = NO_DEADLINE): Promise<Decision> {
    return this.run(Verb.peek, charges, undefined, deadline) as Promise<Decision>;
  }

  async inspect(charge: Charge): Promise<KeyState> {
    const decision = (await this.run(Verb.inspect, [charge])) as Decision;
    return keyStateOf(decision, (decision.outcomes[0] as InspectedOutcome).debt ?? 0);
  }

  async adjust(charges: readonly Charge[], chargedAt?: number): Promise<void> {
    this.node.refusals.forget(charges);
    await Promise.all(charges.map((charge) => this.adjustTogether([charge], chargedAt)));
  }

  /** One atomic step on one key. Gives Redis's time then, or nothing if no answer came. */
  adjustTogether(charges: readonly Charge[], chargedAt?: number): Promise<number | undefined> {
    return this.run(Verb.adjust, charges, chargedAt) as Promise<number | undefined>;
  }

  async reset(accounts: readonly Account[]): Promise<void> {
    this.node.refusals.forget(accounts);
    this.node.fallback.forget(accounts);
    await Promise.all(accounts.map((account) => this.run(Verb.reset, [{ ...account, cost: 0 }])));
  }

  /** Refunds a decision's charges where they were made: in Redis, or in this node's share. */
  undo(refunds: readonly Charge[], { at, degraded }: Pick<Decision, 'at' | 'degraded'>): void {
    if (degraded) this.node.fallback.correct(refunds, toMicroseconds(at));
    else this.adjust(refunds, toMicroseconds(at)).catch(() => {});
  }

  lease(request: LeaseRequest): Promise<SharedUsage | undefined> {
    return this.run(Verb.lease, [request]) as Promise<SharedUsage | undefined>;
  }

  report(report: UsageReport): Promise<SharedUsage | undefined> {
    return this.run(Verb.report, [report]) as Promise<SharedUsage | undefined>;
  }

  nodesWith(limit: Limit): number {
    return this.node.census.nodesWith(limit);
  }

  isAvailable(account: Account): boolean {
    const { starting, setupError } = this.backend.startup;
    return starting || (!setupError && this.placeOf(account) !== LOCAL);
  }

  estimate(charges: readonly Charge[]): Decision {
    return this.node.seen.store.decide(charges, false, true);
  }

  lastSeen(account: Account): Usage | undefined {
    return this.node.fallback.shares.ifKnown(account);
  }

  /** Gives the key's lane, or `LOCAL`. */
  private placeOf(account: Account): number {
    const { lanes } = this.backend;
    const { health } = this.node;
    const lane = lanes.laneOf(account);
    if (lanes.reachOf(lane) !== 'up') return LOCAL;
    return health.outage && health.awaitsWriteBacks(lane, account.limit) ? LOCAL : lane;
  }

  private run(
    verb: Verb,
    charges: readonly Charge[],
    chargedAt?: number,
    deadline = NO_DEADLINE,
  ): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.submit({
        verb,
        charges,
        chargedAt,
        deadline,
        background: false,
        settled: false,
        chargedHere: undefined,
        resolve,
        reject,
      });
    });
  }

  private submit(operation: Operation): void {
    const { startup } = this.backend;
    if (startup.starting) {
      startup.started.then(() => this.submit(operation));
      return;
    }
    const { charges } = operation;
    const place = this.placeOf(charges[0] as Charge);
    if (startup.setupError) {
      operation.reject(startup.setupError);
    } else if (charges.length > 1 && charges.some((charge) => this.placeOf(charge) !== place)) {
      this.runInParts(operation, (charge) => this.placeOf(charge));
    } else if (place === LOCAL) {
      this.node.skipped(operation);
    } else if (
      charges.length > MAX_KEYS_IN_STEP &&
      charges.some((each, i) => stepOf(each, i) > 0)
    ) {
      this.runInParts(operation, stepOf);
    } else {
      this.node.submit(operation, place);
    }
  }

  /** Decides each group of charges in a step of its own, and charges all groups or none. */
  private runInParts(operation: Operation, groupOf: (charge: Charge, i: number) => number): void {
    const { verb, charges, resolve, reject } = operation;
    const { timeoutMs } = this.backend;
    const timeoutAt = performance.now() + timeoutMs;
    let { deadline } = operation;
    const step = async (verb: Verb, group: readonly Charge[]): Promise<Decision> => {
      const decision = (await this.run(verb, group, undefined, deadline)) as Decision;
      // Each step gets the whole timeout while Redis answers. After one has failed, the rest share one.
      if (decision.degraded) {
        deadline = Math.min(deadline, Math.max(timeoutAt, performance.now() + timeoutMs / 4));
      }
      return decision;
    };
    const parts = narrowestFirst(charges, groupOf).map(
      (group): Part => ({
        charges: group,
        decide: () => step(verb, group),
        decline: () => step(spends(verb) ? Verb.decline : Verb.peekDecline, group),
        undo: (refunds, decision) => spends(verb) && this.undo(refunds, decision),
      }),
    );
    const whole = declines(verb)
      ? Promise.all(parts.map((part) => part.decline())).then((all) => join(charges, parts, all))
      : allOrNothing(charges, [parts.slice(0, 1), parts.slice(1)]);
    whole.then((decision) => {
      if (verb === Verb.consume && !decision.allowed && !decision.degraded)
        this.node.refusals.note(charges, decision);
      resolve(decision);
    }, reject);
  }
}
