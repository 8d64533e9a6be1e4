import { toMicroseconds } from '../core/clock.ts';
import type { Decision } from '../core/decision.ts';
import type { Limit } from '../core/limit.ts';
import type { Store } from '../core/store.ts';
import { type ChargeReader, isCost, isKey, oneLimitReader } from './charges.ts';
import type { AdjustOptions, Amount, ConsumeOptions, Limiter, WaitOptions } from './types.ts';
import { WaitingLines } from './waiting-lines.ts';

const OPTIONS = ['cost', 'signal', 'at'];
const CLOSED = 'this limiter is closed';

/** The verbs of a limiter, over any store. */
export class StoreLimiter implements Limiter<unknown> {
  protected readonly store: Store;
  private readonly release: () => boolean;
  private readonly lines = new WaitingLines();
  /** Undefined once closed. */
  protected reader: ChargeReader | undefined;

  constructor(store: Store, reader: ChargeReader, release: () => boolean) {
    this.store = store;
    this.reader = reader;
    this.release = release;
  }

  consume(keys: unknown, options?: ConsumeOptions<string>): Decision | Promise<Decision> {
    try {
      return this.store.consume(this.read().request(keys, checkOptions(options)?.cost));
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
    const line = JSON.stringify(charges.map(({ key }) => key));
    return this.lines.wait(line, () => this.store.consume(charges), options?.signal);
  }

  adjust(keys: unknown, amount: Amount<string>, options?: AdjustOptions): void | Promise<void> {
    try {
      const at = checkOptions(options)?.at;
      const chargedAt = at === undefined ? undefined : toMicroseconds(at);
      return this.store.adjust(this.read().correction(keys, amount), chargedAt);
    } catch (error) {
      return this.fail(error);
    }
  }

  reset(keys: unknown): void | Promise<void> {
    try {
      return this.store.reset(this.read().correction(keys, 0));
    } catch (error) {
      return this.fail(error);
    }
  }

  close(): void | Promise<void> {
    const wasOpen = this.reader !== undefined;
    this.reader = undefined;
    this.lines.abortAll(new Error(CLOSED));
    if (wasOpen && this.release()) return this.store.close();
    return this.store.shared ? Promise.resolve() : undefined;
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

  constructor(store: Store, limit: Limit, release: () => boolean) {
    super(store, oneLimitReader(limit), release);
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
