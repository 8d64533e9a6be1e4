import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Usage } from '../../algorithms/algorithm.ts';
import { type Clock, toMicroseconds } from '../../core/clock.ts';
import type { Decision } from '../../core/decision.ts';
import type { Account, Charge, StoreState } from '../../core/store.ts';
import { StoreEvents } from '../../core/store-events.ts';
import { readChoice } from '../../core/values.ts';
import { LastSeen } from '../outage/last-seen.ts';
import { FAILURE_MODES, Outage } from '../outage/outage.ts';
import { decideInParts, join, type PartDecider, partsOf } from '../parts.ts';
import type { Balance, Central, LeaseRequest, Report } from '../sync/central.ts';
import { isLog } from './batch.ts';
import { deploymentOf, keyPrefixOf } from './clients.ts';
import { Cluster } from './cluster.ts';
import { Dispatcher, type DispatchListener } from './dispatcher.ts';
import { Health, warnOfStatus } from './health.ts';
import { KeyNames } from './keys.ts';
import { decides, declines, type Operation, type Result, spends, Verb } from './operation.ts';
import { parsePrefix, parseTimeout, type RedisStoreOptions } from './options.ts';
import { RedisClock } from './redis-clock.ts';
import { Refusals } from './refusals.ts';
import type { ShardHost } from './shard.ts';
import { SinglePrimary, type Topology } from './topology.ts';
import { WriteBack } from './write-back.ts';

const NEVER = Number.POSITIVE_INFINITY;

/** Exact limits on Redis, and each node's share of them while it is away. */
export class ExactStore implements Central, DispatchListener, ShardHost {
  readonly shared = true;
  readonly events = new StoreEvents();
  readonly nodeId = randomUUID();
  /** How many nodes were last seen alive, this one among them. */
  fleetSize: number;
  readonly timeoutMs: number;
  readonly fixedTime: Clock | undefined;
  readonly expectedTime: Clock;
  private readonly minNodes: number;
  private readonly clock = new RedisClock();
  private readonly refusals: Refusals;
  private readonly health: Health;
  private readonly outage: Outage;
  private readonly topology: Topology;
  private readonly dispatcher: Dispatcher;
  private readonly writeBack: WriteBack;
  private closing: Promise<void> | undefined = undefined;

  constructor(options: RedisStoreOptions, fixedTime?: Clock) {
    const { prefix = 'weirgate', timeout = '100ms', onFailure = 'local', maxKeys } = options;
    const names = new KeyNames(parsePrefix(keyPrefixOf(options) + prefix));
    const { connect, seeds } = deploymentOf(options);
    this.timeoutMs = parseTimeout(timeout);
    this.minNodes = Number(options.minNodes ?? 1);
    this.fleetSize = this.minNodes;
    this.fixedTime = fixedTime;
    this.expectedTime = fixedTime ?? this.clock.now;
    this.refusals = new Refusals(this.expectedTime);
    const fleetSize = (): number => this.fleetSize;
    this.outage = new Outage(
      readChoice(onFailure, FAILURE_MODES),
      this.expectedTime,
      fleetSize,
      new LastSeen(this.expectedTime, maxKeys, this.events),
    );
    this.health = new Health(options.onStatus ?? warnOfStatus);
    this.topology = seeds
      ? new Cluster(seeds, connect, this, names)
      : new SinglePrimary(connect(), this, names);
    this.dispatcher = new Dispatcher(this.topology, names, this.timeoutMs, this);
    this.writeBack = new WriteBack(this.outage.ledger, {
      isAvailable: (account) => this.isAvailable(account),
      send: (verb, charge) => this.run(verb, [charge], undefined, NEVER),
    });
  }

  async ready(): Promise<void> {
    await this.health.started;
    if (this.health.mistake) throw this.health.mistake;
  }

  consume(charges: readonly Charge[], deadline = NEVER): Promise<Decision> {
    if (this.refusals.covers(charges)) {
      const decision = this.outage.seen.store.peek(charges);
      if (!decision.allowed) return Promise.resolve(decision);
    }
    return this.run(Verb.consume, charges, undefined, deadline) as Promise<Decision>;
  }

  peek(charges: readonly Charge[], deadline = NEVER): Promise<Decision> {
    return this.run(Verb.peek, charges, undefined, deadline) as Promise<Decision>;
  }

  async adjust(charges: readonly Charge[], chargedAt?: number): Promise<void> {
    this.refusals.forget(charges);
    await Promise.all(charges.map((charge) => this.run(Verb.adjust, [charge], chargedAt, NEVER)));
  }

  async reset(accounts: readonly Account[]): Promise<void> {
    this.refusals.forget(accounts);
    const charges = accounts.map((account) => ({ ...account, cost: 0 }));
    await Promise.all(charges.map((charge) => this.run(Verb.reset, [charge], undefined, NEVER)));
  }

  state(): StoreState {
    const { keys } = this.outage.seen.store.state();
    return { degraded: this.health.degraded, fleetSize: this.fleetSize, keys };
  }

  isAvailable(account: Account): boolean {
    const { starting, mistake } = this.health;
    return (
      starting ||
      (!mistake && this.topology.shardOf(this.dispatcher.laneOf(account))?.available === true)
    );
  }

  /** The connection that an account's calls go over. */
  sessionOf(account: Account): object | undefined {
    return this.topology.shardOf(this.dispatcher.laneOf(account))?.session;
  }

  estimate(charges: readonly Charge[]): Decision {
    return this.outage.seen.store.decide(charges, false, true);
  }

  lastSeen(account: Account): Usage | undefined {
    return this.outage.seen.store.usageOf(account);
  }

  undo(refunds: readonly Charge[], { at, degraded }: Pick<Decision, 'at' | 'degraded'>): void {
    if (degraded) this.outage.adjust(refunds, toMicroseconds(at), true);
    else this.adjust(refunds, toMicroseconds(at)).catch(() => {});
  }

  lease(request: LeaseRequest): Promise<Balance | undefined> {
    return this.run(Verb.lease, [request], undefined, NEVER) as Promise<Balance | undefined>;
  }

  report(report: Report): Promise<Balance | undefined> {
    return this.run(Verb.report, [report], undefined, NEVER) as Promise<Balance | undefined>;
  }

  close(): Promise<void> {
    this.closing ??= this.finish();
    return this.closing;
  }

  countedNodes(): void {
    this.fleetSize = Math.max(
      this.minNodes,
      ...this.topology.shards.map(({ fleetSize }) => fleetSize),
    );
  }

  statusChanged(): void {
    if (this.closing === undefined || this.health.starting)
      this.health.update(this.topology.status);
  }

  sawTime(now: number, sure = false): void {
    this.clock.saw(now, sure);
  }

  sawUsage(accounts: readonly Account[], usages: readonly (Usage | undefined)[]): void {
    this.outage.seen.note(accounts, usages);
  }

  keepUsage(): void {
    this.outage.seen.catchUp();
  }

  answered(operation: Operation, result: Result): void {
    if (operation.settled) return;
    operation.settled = true;
    if (operation.verb === Verb.consume && !(result as Decision).allowed) {
      this.refusals.note(operation.charges, result as Decision);
    } else if (this.refusals.size > 0) {
      // What was just seen of a log holds for this cost, and no longer for the one that was refused.
      this.refusals.forget(operation.charges.filter(({ limit }) => isLog(limit)));
    }
    operation.resolve(result);
  }

  unanswered(operation: Operation, sent: boolean): void {
    const { verb, charges, chargedAt } = operation;
    operation.settled = true;
    let decision: Decision | undefined;
    if (decides(verb)) {
      const request = { spend: spends(verb), refusedElsewhere: declines(verb), owed: !sent };
      decision = this.outage.decide(charges, request);
    } else if (verb === Verb.adjust || verb === Verb.report)
      this.outage.adjust(charges, chargedAt, !sent);
    else if (verb === Verb.reset) this.outage.reset(charges, !sent);
    else if (verb === Verb.restore && !sent)
      this.outage.ledger.add(charges[0] as Charge, this.fleetSize);
    this.writeBack.keepSending();
    operation.resolve(decision);
  }

  mustSplit(operation: Operation): void {
    if (operation.charges.length === 1) this.unanswered(operation, false);
    else this.runInParts(operation, (_, i) => i);
  }

  private run(
    verb: Verb,
    charges: readonly Charge[],
    chargedAt: number | undefined,
    deadline: number,
  ): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.submit({ verb, charges, chargedAt, deadline, settled: false, resolve, reject });
    });
  }

  private submit(operation: Operation): void {
    const { dispatcher, health } = this;
    const { charges } = operation;
    const lane = dispatcher.laneOf(charges[0] as Charge);
    if (health.starting) {
      health.started.then(() => this.submit(operation));
    } else if (health.mistake) {
      operation.reject(health.mistake);
    } else if (charges.length > 1 && charges.some((charge) => dispatcher.laneOf(charge) !== lane)) {
      this.runInParts(operation, (charge) => dispatcher.laneOf(charge));
    } else if (this.topology.shardOf(lane)?.available) {
      this.writeBack.sendFor(charges);
      dispatcher.submit(operation, lane);
    } else {
      this.unanswered(operation, false);
    }
  }

  private runInParts(operation: Operation, groupOf: (charge: Charge, i: number) => number): void {
    const { verb, charges, resolve, reject } = operation;
    const timeoutAt = performance.now() + this.timeoutMs;
    let { deadline } = operation;
    const decider: PartDecider = {
      decide: async (part, spend, refusedElsewhere) => {
        const [plain, declining] = spend
          ? [Verb.consume, Verb.decline]
          : [Verb.peek, Verb.peekDecline];
        const decision = (await this.run(
          refusedElsewhere ? declining : plain,
          part,
          undefined,
          deadline,
        )) as Decision;
        // While Redis answers, each step has the whole timeout. In an outage they must not add up.
        if (decision.degraded) {
          deadline = Math.min(
            deadline,
            Math.max(timeoutAt, performance.now() + this.timeoutMs / 4),
          );
        }
        return decision;
      },
      undo: (refunds, decision) => this.undo(refunds, decision),
    };
    const parts = partsOf(charges, groupOf);
    const whole = declines(verb)
      ? Promise.all(parts.map((part) => decider.decide(part, spends(verb), true))).then((all) =>
          join(charges, parts, all),
        )
      : decideInParts(charges, parts, spends(verb), decider);
    whole.then((decision) => {
      if (verb === Verb.consume && !decision.allowed && !decision.degraded)
        this.refusals.note(charges, decision);
      resolve(decision);
    }, reject);
  }

  private async finish(): Promise<void> {
    await this.health.started;
    this.writeBack.close();
    do {
      this.dispatcher.flush();
      await sleep(1);
    } while (this.topology.shards.some(({ busy }) => busy));
    this.topology.close();
    this.outage.seen.store.close();
  }
}
