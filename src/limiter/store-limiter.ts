import type { Admission } from '../admission/admission.ts';
import type { AdmitOptions, Admitter } from '../admission/admitter.ts';
import { toMicroseconds } from '../core/clock.ts';
import type { Decision } from '../core/decision.ts';
import { hasSlots, type Limit } from '../core/limit.ts';
import { type Charge, type Store, whenAnswered } from '../core/store.ts';
import { type ChargeReader, isCost, isKey } from './charges.ts';
import type { AdjustOptions, Amount, ConsumeOptions, Limiter, WaitOptions } from './types.ts';
import { lineOf, WaitingLines } from './waiting-lines.ts';

type KeysByName = Record<string, unknown> | undefined;
type QuickStore = Required<Pick<Store, 'consumeOne'>>;

const OPTIONS = ['cost', 'signal', 'at'];
const CLOSED = 'this limiter is closed';

/** The verbs of a limiter, over any store. */
export class StoreLimiter implements Limiter<unknown> {
  private readonly store: Store;
  private readonly takesSlots: boolean;
  /** Set if it has one limit, and nothing to do but charge it. */
  private only: Limit | undefined;
  private readonly keyName: string | undefined;
  private readonly lines = new WaitingLines();
  private readonly holdings = new WeakMap<Decision, Admission>();
  /** Undefined once closed. */
  private reader: ChargeReader | undefined;

  constructor(
    private readonly admitter: Admitter,
    reader: ChargeReader,
    private readonly unclaim: () => boolean,
  ) {
    this.store = admitter.store;
    this.takesSlots = reader.limits.some(hasSlots);
    const [first, second] = reader.limits;
    const isPlain = !(
      second ||
      first?.shadow ||
      first?.ban ||
      this.takesSlots ||
      admitter.observer.decided
    );
    this.only = isPlain && this.store.consumeOne ? first : undefined;
    this.keyName = reader.byName ? first?.name : undefined;
    this.reader = reader;
  }

  consume(keys: unknown, options?: ConsumeOptions<string>): Decision | Promise<Decision> {
    const { only } = this;
    if (only !== undefined) {
      const key = this.keyName === undefined ? keys : (keys as KeysByName)?.[this.keyName];
      const cost = options === undefined ? 1 : plainCostOf(options);
      if (isKey(key) && cost !== undefined)
        return (this.store as QuickStore).consumeOne(only, key, cost);
    }
    return this.consumeAll(keys, options);
  }

  private consumeAll(
    keys: unknown,
    options?: ConsumeOptions<string>,
  ): Decision | Promise<Decision> {
    try {
      return this.decide(this.read().request(keys, checkOptions(options)?.cost));
    } catch (error) {
      return this.fail(error);
    }
  }

  peek(keys: unknown, options?: ConsumeOptions<string>): Decision | Promise<Decision> {
    try {
      return this.admitter.peek(this.read().request(keys, checkOptions(options)?.cost));
    } catch (error) {
      return this.fail(error);
    }
  }

  async wait(keys: unknown, options?: WaitOptions<string>): Promise<Decision> {
    const charges = this.read().request(keys, checkOptions(options)?.cost);
    let latest: Decision | Promise<Decision> | undefined;
    const attempt = (): Decision | Promise<Decision> => {
      latest = this.decide(charges, { isPatient: true });
      return latest;
    };
    try {
      return await this.lines.wait(lineOf(charges), attempt, options?.signal);
    } catch (error) {
      // An abort may come just as the request is admitted, and its caller cannot free the slots.
      Promise.resolve(latest)
        .then((decision) => decision && this.release(decision))
        .catch(() => {});
      throw error;
    }
  }

  release(decision: Decision): void | Promise<void> {
    const admission = this.holdings.get(decision);
    this.holdings.delete(decision);
    const freed = admission?.release() ?? [];
    if (admission) this.lines.wake(lineOf(admission.charges));
    return this.store.shared ? Promise.all(freed).then(() => {}) : undefined;
  }

  adjust(keys: unknown, amount: Amount<string>, options?: AdjustOptions): void | Promise<void> {
    try {
      const at = checkOptions(options)?.at;
      const chargedAt = at === undefined ? undefined : toMicroseconds(at);
      return this.store.adjust(this.corrections(keys, amount), chargedAt);
    } catch (error) {
      return this.fail(error);
    }
  }

  reset(keys: unknown): void | Promise<void> {
    try {
      const lifted = this.read()
        .correction(keys, 0)
        .map((account) => this.admitter.bans?.lift(account));
      const done = this.store.reset(this.corrections(keys, 0));
      return this.store.shared ? Promise.all([done, ...lifted]).then(() => {}) : done;
    } catch (error) {
      return this.fail(error);
    }
  }

  close(): void | Promise<void> {
    this.reader = undefined;
    this.only = undefined;
    this.lines.abortAll(new Error(CLOSED));
    if (this.unclaim()) return this.store.close();
    return this.store.shared ? Promise.resolve() : undefined;
  }

  private decide(charges: Charge[], options?: AdmitOptions): Decision | Promise<Decision> {
    if (!this.takesSlots) return this.admitter.decide(charges, options);
    return whenAnswered(this.admitter.admit(charges, options), (admission) => {
      const decision = admission.decision as Decision;
      if (admission.holdsSlots) this.holdings.set(decision, admission);
      return decision;
    });
  }

  /** Slots belong to requests in flight, which alone can free them. */
  private corrections(keys: unknown, amount: unknown): Charge[] {
    return this.read()
      .correction(keys, amount)
      .filter(({ limit }) => !hasSlots(limit));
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
