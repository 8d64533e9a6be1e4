// A limiter's verbs, over any store. Each one turns its caller's keys and costs into charges, and gives
// those to the admitter or the store.

import type { Admission } from '../admission/admission.ts';
import type { Admitter } from '../admission/admitter.ts';
import { parseBanTime } from '../algorithms/ban-options.ts';
import { toMicroseconds } from '../core/clock.ts';
import { type Decision, decide } from '../core/decision.ts';
import { hasSlots, type Limit } from '../core/limit.ts';
import { type Account, type Charge, type Store, whenAnswered } from '../core/store.ts';
import { type ConsumesOne, consumesOne } from '../core/store-roles.ts';
import { turnsOf } from '../core/turns.ts';
import { type ChargeReader, isCost, isKey, readPriority } from './charges.ts';
import { liftedOutcome, liftedUnder, readPlan, withLifted } from './plans.ts';
import type {
  AdjustOptions,
  Amount,
  ConsumeOptions,
  Limiter,
  ReleaseOptions,
  WaitOptions,
} from './types.ts';
import { statusOf, statusOfFailure, waitForAdmission } from './wait.ts';
import { WaitingLines } from './waiting-lines.ts';

type KeysByName = Record<string, unknown> | undefined;
type QuickStore = Store & ConsumesOne;

/** What one call asks for. */
interface Demand {
  readonly charges: Charge[];
  /** The limits that its plan lifts. */
  readonly lifted: readonly Limit[];
}

const OPTIONS = ['cost', 'plan', 'signal', 'priority', 'at'];
const NO_OPTIONS: ConsumeOptions<string> = {};
const NONE: readonly Limit[] = [];
const MUST_WAIT = 'a fair queue makes its callers wait for their turns: use wait or run';
const CLOSED = 'this limiter is closed';

/** The jobs of closed limiters, which their store must outlast. */
const endsByStore = new WeakMap<Store, Promise<unknown>>();

export class StoreLimiter implements Limiter<unknown> {
  private readonly store: Store;
  private readonly takesSlots: boolean;
  private readonly hasQueue: boolean;
  /** Set if it has one limit, and nothing to do but charge it. */
  private only: Limit | undefined;
  private readonly keyName: string | undefined;
  /** The keys that are banned or blocked, by the name of the limit. */
  private readonly banned: ReadonlyMap<string, ReadonlyMap<string, unknown>>;
  private readonly lines: WaitingLines;
  private readonly holdings = new WeakMap<Decision, Admission>();
  /** On a shared store, the unreleased decisions that hold slots. Those of `run` have their work. */
  private readonly unreleased = new Map<Decision, Promise<unknown> | undefined>();
  /** Undefined once closed. */
  private reader: ChargeReader | undefined;

  constructor(
    private readonly admitter: Admitter,
    reader: ChargeReader,
    private readonly unclaim: () => boolean,
  ) {
    this.store = admitter.store;
    this.lines = new WaitingLines(turnsOf(this.store));
    this.takesSlots = reader.limits.some(hasSlots);
    this.hasQueue = reader.limits.some(({ fairQueue }) => fairQueue);
    const [first, second] = reader.limits;
    const isPlain = !(
      second ||
      first?.shadow ||
      first?.ban ||
      this.takesSlots ||
      admitter.observer.decided
    );
    this.only = isPlain && reader.keepsKeys && consumesOne(this.store) ? first : undefined;
    this.banned = admitter.bans?.byLimit ?? new Map();
    this.keyName = reader.byName ? first?.name : undefined;
    this.reader = reader;
  }

  consume(keys: unknown, options?: ConsumeOptions<string>): Decision | Promise<Decision> {
    const { only } = this;
    if (only !== undefined) {
      const key = this.keyName === undefined ? keys : (keys as KeysByName)?.[this.keyName];
      const cost = options === undefined ? 1 : plainCostOf(options);
      if (
        isKey(key) &&
        cost !== undefined &&
        (this.banned.size === 0 || !this.banned.get(only.name)?.has(key))
      )
        return (this.store as QuickStore).consumeOne(only, key, cost);
    }
    return this.consumeAll(keys, options);
  }

  private consumeAll(
    keys: unknown,
    options?: ConsumeOptions<string>,
  ): Decision | Promise<Decision> {
    try {
      if (this.hasQueue) throw new TypeError(MUST_WAIT);
      const demand = this.demandOf(keys, options);
      // Blocks apply to unlimited plans too, so wait for the ban list to load.
      const loading = demand.lifted.length > 0 && this.admitter.bans?.loading;
      return loading
        ? loading.then(() => this.decide(this.demandOf(keys, options)))
        : this.decide(demand);
    } catch (error) {
      return this.fail(error);
    }
  }

  peek(keys: unknown, options?: ConsumeOptions<string>): Decision | Promise<Decision> {
    try {
      if (this.hasQueue) throw new TypeError(MUST_WAIT);
      const { charges, lifted } = this.demandOf(keys, options);
      if (charges.length === 0) return this.admitFreely(lifted);
      return whenAnswered(this.admitter.peek(charges), (decision) => withLifted(decision, lifted));
    } catch (error) {
      return this.fail(error);
    }
  }

  async wait(keys: unknown, options?: WaitOptions<string>): Promise<Decision> {
    const { only } = this;
    // Under such a limit an admission has no delay, and a refusal leaves no trace.
    if (only?.queue === 0 && !only.countsRefused && options === undefined && this.lines.isEmpty) {
      const decision = this.consume(keys) as Decision;
      if (decision.allowed) return decision;
    }
    const { charges, lifted } = this.demandOf(keys, options);
    const priority = readPriority(options?.priority);
    const answer = waitForAdmission(this.admitter, this.lines, charges, priority, options?.signal);
    const admission = answer instanceof Promise ? await answer : answer;
    return admission.decision ? this.hold(admission, lifted) : this.admitFreely(lifted);
  }

  async run<Result>(
    keys: unknown,
    work: (decision: Decision) => Result,
    options?: WaitOptions<string>,
  ): Promise<Awaited<Result>> {
    if (typeof work !== 'function') throw new TypeError('run needs a function to run');
    const decision = await this.wait(keys, options);
    const job = this.runThenRelease(work, decision);
    if (this.unreleased.has(decision)) this.unreleased.set(decision, job);
    return await job;
  }

  private async runThenRelease<Result>(
    work: (decision: Decision) => Result,
    decision: Decision,
  ): Promise<Awaited<Result>> {
    let status: number | undefined;
    try {
      const result = await work(decision);
      status = statusOf(result);
      return result;
    } catch (error) {
      status = statusOfFailure(error);
      throw error;
    } finally {
      await this.release(decision, { status });
    }
  }

  release(decision: Decision, options?: ReleaseOptions): void | Promise<void> {
    const admission = this.holdings.get(decision);
    admission?.tellSeats(() => undefined, options?.status ?? 200);
    this.holdings.delete(decision);
    this.unreleased.delete(decision);
    const freed = this.whenAll(admission?.release() ?? []);
    return admission ? whenAnswered(freed, () => this.lines.wake(admission.charges)) : freed;
  }

  adjust(keys: unknown, amount: Amount<string>, options?: AdjustOptions): void | Promise<void> {
    try {
      const at = checkOptions(options)?.at;
      const chargedAt = at === undefined ? undefined : toMicroseconds(at);
      const corrections = this.read().correction(keys, amount, readPlan(options?.plan));
      const done = this.store.adjust(corrections.filter(isCorrectable), chargedAt);
      const refunds = corrections.filter((each) => each.cost < 0 && isCorrectable(each));
      if (refunds.length === 0) return done;
      return whenAnswered(done, () => this.lines.wakeSharing(refunds));
    } catch (error) {
      return this.fail(error);
    }
  }

  block(keys: unknown, duration: string): void | Promise<void> {
    try {
      const { bans } = this.admitter;
      if (bans === undefined) throw new TypeError('this store cannot keep blocks');
      const ms = parseBanTime(duration);
      const accounts = this.read().accounts(keys);
      if (this.hasQueue && accounts.length === 0)
        throw new TypeError('a fair queue cannot block a key');
      return this.whenAll(accounts.map((account) => bans.block(account, ms)));
    } catch (error) {
      return this.fail(error);
    }
  }

  reset(keys: unknown): void | Promise<void> {
    try {
      const accounts = this.read().accounts(keys);
      const { bans } = this.admitter;
      // A ban can be lifted only once it is known here, so wait for the ban list to load.
      const lifted = accounts.map((account) =>
        whenAnswered(bans?.loading, () => bans?.lift(account)),
      );
      const done = this.whenAll([this.store.reset(accounts.filter(isCorrectable)), ...lifted]);
      return whenAnswered(done, () => this.lines.wakeSharing(accounts));
    } catch (error) {
      return this.fail(error);
    }
  }

  close(): void | Promise<void> {
    this.reader = undefined;
    this.only = undefined;
    this.admitter.pools.use([]);
    this.lines.abortAll(new Error(CLOSED));
    const { store, unreleased } = this;
    const isLast = this.unclaim();
    // A job keeps its slots until it ends. Nothing tells when any other holder's work does.
    const ends = [...unreleased].map(([decision, job]) => job ?? this.release(decision));
    const own = ends.length > 0 ? Promise.allSettled(ends) : undefined;
    if (own) endsByStore.set(store, Promise.all([endsByStore.get(store), own]));
    const ended = isLast ? endsByStore.get(store) : own;
    const finish = (): void | Promise<void> => (isLast ? store.close() : this.whenAll([]));
    return ended ? ended.then(finish) : finish();
  }

  private demandOf(keys: unknown, options: ConsumeOptions<string> | undefined): Demand {
    const reader = this.read();
    const { cost, plan: planName } = checkOptions(options) ?? NO_OPTIONS;
    if (planName === undefined)
      return { charges: reader.request(keys, cost, undefined), lifted: NONE };
    const plan = readPlan(planName);
    const lifted = liftedUnder(reader.planned, plan);
    if (lifted.length > 0 && this.banned.size > 0) {
      // A blocked key is refused even on an unlimited plan.
      const charges = reader.request(keys, cost, undefined);
      if (charges.some((charge) => this.admitter.bans?.inForce(charge)))
        return { charges, lifted: NONE };
    }
    return { charges: reader.request(keys, cost, plan), lifted };
  }

  private decide({ charges, lifted }: Demand): Decision | Promise<Decision> {
    if (charges.length === 0) return this.admitFreely(lifted);
    if (!this.takesSlots && lifted.length === 0) return this.admitter.decide(charges);
    return whenAnswered(this.admitter.admit(charges), (admission) => this.hold(admission, lifted));
  }

  /** Gives the decision by which its caller can release it. */
  private hold(admission: Admission, lifted: readonly Limit[]): Decision {
    const decision = withLifted(admission.decision as Decision, lifted);
    if (!admission.holdsSlots) return decision;
    this.holdings.set(decision, admission);
    if (this.store.shared) this.unreleased.set(decision, undefined);
    return decision;
  }

  private admitFreely(lifted: readonly Limit[]): Decision | Promise<Decision> {
    const at = this.admitter.bans?.now ?? Date.now();
    const decision = decide(lifted.map(liftedOutcome), toMicroseconds(at), false);
    return this.store.shared ? Promise.resolve(decision) : decision;
  }

  private whenAll(steps: readonly unknown[]): void | Promise<void> {
    return this.store.shared ? Promise.all(steps).then(() => {}) : undefined;
  }

  private read(): ChargeReader {
    if (this.reader === undefined) throw new Error(CLOSED);
    return this.reader;
  }

  /** A verb that gives promises rejects, as an async function would. */
  private fail(error: unknown): Promise<never> {
    if (this.store.shared) return Promise.reject(error);
    throw error;
  }
}

/** Slots belong to requests in flight, which alone can free them. */
const isCorrectable = ({ limit }: Account): boolean => !hasSlots(limit);

// Other limiters take `consume(key, 5)` or `{ weight: 5 }`. Here those must not quietly cost 1.
function checkOptions<Options>(options: Options | undefined): Options | undefined {
  if (options !== undefined && typeof options !== 'object') {
    throw new TypeError(`options must be an object, such as { cost: 5 }, but got ${options}`);
  }
  for (const name in options) {
    if (!OPTIONS.includes(name))
      throw new TypeError(`"${name}" is not one of the options ${OPTIONS.join(', ')}`);
  }
  return options;
}

/** Undefined for options that need the full reading. */
function plainCostOf(options: ConsumeOptions<string>): number | undefined {
  for (const name in options) if (name !== 'cost') return undefined;
  return isCost(options?.cost) ? options.cost : undefined;
}
