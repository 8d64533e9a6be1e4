import { type Clock, toMicroseconds } from '../../core/clock.ts';
import type { Decision } from '../../core/decision.ts';
import type { Limit, Usage } from '../../core/limit.ts';
import { type Account, type Charge, type KeyState, keyStateOf } from '../../core/store.ts';
import type { StoreEvents } from '../../core/store-events.ts';
import { allOrNothing, join, narrowestFirst, type Part } from './all-or-nothing.ts';
import type { Backend, BackendListener } from './backend.ts';
import { Member } from './member.ts';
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
} from './operation.ts';
import type { FleetOptions } from './options.ts';
import type { SharedBackend } from './sync/shared-backend.ts';

/** In place of a lane, for a key that this node must decide by itself. */
const HERE = -1;

/** Has Redis decide each request if it can, and this node's share if it cannot. */
export class Exact implements SharedBackend {
  readonly member: Member;
  readonly events: StoreEvents;
  readonly expectedTime: Clock;
  private readonly backend: Backend;

  constructor(options: FleetOptions, connect: (listener: BackendListener) => Backend) {
    this.member = new Member(options, connect, {
      submit: (operation) => this.submit(operation),
      undo: (refunds, decision) => this.undo(refunds, decision),
      split: (operation) => this.runInParts(operation, (_, i) => i),
    });
    this.backend = this.member.backend;
    this.events = this.member.events;
    this.expectedTime = this.backend.expectedTime;
  }

  consume(charges: readonly Charge[], deadline = NO_DEADLINE): Promise<Decision> {
    if (this.member.refusals?.covers(charges)) {
      const decision = this.member.seen.store.peek(charges);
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
    this.member.refusals?.forget(charges);
    await Promise.all(charges.map((charge) => this.adjustTogether([charge], chargedAt)));
  }

  /** One atomic step on one key. Gives Redis's time then, or nothing if no answer came. */
  adjustTogether(charges: readonly Charge[], chargedAt?: number): Promise<number | undefined> {
    return this.run(Verb.adjust, charges, chargedAt) as Promise<number | undefined>;
  }

  async reset(accounts: readonly Account[]): Promise<void> {
    this.member.refusals?.forget(accounts);
    this.member.fallback.forget(accounts);
    await Promise.all(accounts.map((account) => this.run(Verb.reset, [{ ...account, cost: 0 }])));
  }

  undo(refunds: readonly Charge[], { at, degraded }: Pick<Decision, 'at' | 'degraded'>): void {
    if (degraded) this.member.fallback.correct(refunds, toMicroseconds(at));
    else this.adjust(refunds, toMicroseconds(at)).catch(() => {});
  }

  lease(request: LeaseRequest): Promise<SharedUsage | undefined> {
    return this.run(Verb.lease, [request]) as Promise<SharedUsage | undefined>;
  }

  report(report: UsageReport): Promise<SharedUsage | undefined> {
    return this.run(Verb.report, [report]) as Promise<SharedUsage | undefined>;
  }

  nodesWith(limit: Limit): number {
    return this.member.census.nodesWith(limit);
  }

  isAvailable(account: Account): boolean {
    const { starting, mistake } = this.backend;
    return starting || (!mistake && this.placeOf(account) !== HERE);
  }

  estimate(charges: readonly Charge[]): Decision {
    return this.member.seen.store.decide(charges, false, true);
  }

  lastSeen(account: Account): Usage | undefined {
    return this.member.fallback.shares.ifKnown(account);
  }

  private placeOf(account: Account): number {
    const lane = this.backend.laneOf(account);
    return this.member.health.mayDecide(lane, account.limit) ? lane : HERE;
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
    const { backend } = this;
    if (backend.starting) {
      backend.started.then(() => this.submit(operation));
      return;
    }
    const { charges } = operation;
    const place = this.placeOf(charges[0] as Charge);
    if (backend.mistake) {
      operation.reject(backend.mistake);
    } else if (charges.length > 1 && charges.some((charge) => this.placeOf(charge) !== place)) {
      this.runInParts(operation, (charge) => this.placeOf(charge));
    } else if (place === HERE) {
      this.member.skipped(operation);
    } else {
      this.member.submit(operation, place);
    }
  }

  private runInParts(operation: Operation, groupOf: (charge: Charge, i: number) => number): void {
    const { verb, charges, resolve, reject } = operation;
    const { timeoutMs } = this.backend;
    const timeoutAt = performance.now() + timeoutMs;
    let { deadline } = operation;
    const step = async (verb: Verb, group: readonly Charge[]): Promise<Decision> => {
      const decision = (await this.run(verb, group, undefined, deadline)) as Decision;
      // While Redis answers, each step has the whole timeout. In an outage they must not add up.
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
        this.member.refusals?.note(charges, decision);
      resolve(decision);
    }, reject);
  }
}
