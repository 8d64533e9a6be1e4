import { toMicroseconds } from '../core/clock.ts';
import type { Decision } from '../core/decision.ts';
import { hasSlots, type Limit } from '../core/limit.ts';
import type { Charge, Store } from '../core/store.ts';
import { type ChargeReader, isCost, isKey, oneLimitReader } from './charges.ts';
import type { AdjustOptions, Amount, ConsumeOptions, Limiter, WaitOptions } from './types.ts';
import { lineOf, WaitingLines } from './waiting-lines.ts';

const OPTIONS = ['cost', 'signal', 'at'];
const CLOSED = 'this limiter is closed';

/** The verbs of a limiter, over any store. */
export class StoreLimiter implements Limiter<unknown> {
  protected readonly store: Store;
  private readonly unclaim: () => boolean;
  protected readonly lines = new WaitingLines();
  /** Undefined once closed. */
  protected reader: ChargeReader | undefined;

  constructor(store: Store, reader: ChargeReader, unclaim: () => boolean) {
    this.store = store;
    this.reader = reader;
    this.unclaim = unclaim;
  }

  consume(keys: unknown, options?: ConsumeOptions<string>): Decision | Promise<Decision> {
    try {
      return this.decide(this.read().request(keys, checkOptions(options)?.cost));
    } catch (error) {
      return this.fail(error);
    }
  }

  peek(keys: unknown, options?: ConsumeOptions<string>): Decision | Promise<Decision> {
    try {
      return this.store.peek(this.read().request(keys, checkOptions(options)?.cost));
    } catch (error) {
      return this.fail(error);
    }
  }

  async wait(keys: unknown, options?: WaitOptions<string>): Promise<Decision> {
    const charges = this.read().request(keys, checkOptions(options)?.cost);
    let latest: Decision | Promise<Decision> | undefined;
    const attempt = (): Decision | Promise<Decision> => {
      latest = this.decide(charges);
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

  release(_decision: Decision): void | Promise<void> {
    return this.store.shared ? Promise.resolve() : undefined;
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
      return this.store.reset(this.corrections(keys, 0));
    } catch (error) {
      return this.fail(error);
    }
  }

  close(): void | Promise<void> {
    const wasOpen = this.reader !== undefined;
    this.reader = undefined;
    this.lines.abortAll(new Error(CLOSED));
    if (wasOpen && this.unclaim()) return this.store.close();
    return this.store.shared ? Promise.resolve() : undefined;
  }

  protected decide(charges: Charge[]): Decision | Promise<Decision> {
    return this.store.consume(charges);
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

/** Takes the plainest call, one key at a whole cost, straight to a local store. */
export class OneLimitLimiter extends StoreLimiter {
  private readonly limit: Limit;

  constructor(store: Store, limit: Limit, unclaim: () => boolean) {
    super(store, oneLimitReader(limit), unclaim);
    this.limit = limit;
  }

  override consume(key: unknown, options?: ConsumeOptions<string>): Decision | Promise<Decision> {
    const cost = options === undefined ? 1 : options?.cost;
    if (this.store.consumeOne && this.reader && isKey(key) && isCost(cost)) {
      return this.store.consumeOne(this.limit, key, cost);
    }
    return super.consume(key, options);
  }
}
