import { DAY, MILLISECOND } from '../core/clock.ts';
import type { Outcome } from '../core/decision.ts';
import type { Limit } from '../core/limit.ts';
import { type Algorithm, type Log, type Usage, withoutNewDebt } from './algorithm.ts';
import { ALGORITHMS } from './index.ts';

// Debt stops growing here, so that sums stay exact.
const MAX_USED = 1e15;

/** One key's usage, and the rules that are the same for every algorithm. Stores decide through it. */
export class Meter implements Usage {
  limit: Limit;
  at = 0;
  used = 0;
  carry = 0;
  excess = 0;
  log: Log | undefined = undefined;
  readonly #algorithm: Algorithm;

  /** A meter serves any key of this limit's id. */
  constructor(limit: Limit) {
    this.limit = limit;
    this.#algorithm = ALGORITHMS[limit.algorithm];
  }

  /** Becomes the usage of a key that has never been seen. */
  start(limit: Limit, now: number): void {
    this.limit = limit;
    this.at = now;
    this.used = limit.startsEmpty ? limit.capacity : 0;
    this.carry = 0;
    this.excess = 0;
    this.log = undefined;
  }

  /** Brings stored usage up to the present. Tells whether it changed in a way that must be kept. */
  catchUp(limit: Limit, now: number): boolean {
    const changed = (limit !== this.limit || limit.startsEmpty) && this.#adopt(limit, now);
    this.#algorithm.advance(this, now);
    return changed;
  }

  available(): number {
    return this.#algorithm.available(this);
  }

  fits(cost: number): boolean {
    return cost <= this.available() + this.limit.queue && this.limit.count > 0;
  }

  /** Charges a cost that fits. */
  admit(cost: number): Outcome {
    const available = this.available();
    const delayMs = available < cost ? this.#queueDelayMs(cost) : 0;
    if (cost > 0) this.#algorithm.charge(this, cost);
    return this.#outcome(cost, available - cost, 0, delayMs);
  }

  /** The outcome of a cost that is not charged, for want of room here or in another limit. */
  decline(cost: number): Outcome {
    const { capacity, queue, count } = this.limit;
    const canFit = cost <= capacity + queue && count > 0;
    const retryAfterMs = canFit ? toWholeMs(this.#timeUntil(cost - queue)) : Infinity;
    return this.#outcome(cost, this.available(), retryAfterMs, 0);
  }

  /** Charges even into debt, or refunds a negative amount. */
  adjust(amount: number, chargedAt: number | undefined): void {
    const tokens = Math.min(amount, MAX_USED - this.used);
    if (tokens > 0 && this.limit.count > 0) this.#algorithm.charge(this, tokens);
    else if (amount < 0) this.#algorithm.refund(this, -amount, chargedAt);
  }

  /** When this usage may be forgotten. A bucket that starts empty would lose its tokens by that. */
  expiresAt(): number {
    return this.at + this.#timeUntil(this.limit.capacity) + (this.limit.startsEmpty ? DAY : 0);
  }

  #adopt(limit: Limit, now: number): boolean {
    if (now >= this.expiresAt()) {
      this.start(limit, now);
      return limit.startsEmpty;
    }
    if (limit === this.limit) return false;
    const spent = this.used + this.excess;
    this.used = withoutNewDebt(this.used, this.limit, limit);
    // Room in a raised capacity goes to the excess first.
    this.used = Math.max(this.used, Math.min(spent, limit.capacity));
    this.excess = spent - this.used;
    this.carry = this.#algorithm.convertCarry?.(this, limit) ?? 0;
    this.limit = limit;
    return true;
  }

  #timeUntil(tokens: number): number {
    return this.available() >= tokens ? 0 : this.#algorithm.timeUntil(this, tokens);
  }

  #queueDelayMs(cost: number): number {
    return toWholeMs(this.#algorithm.timeUntil(this, cost));
  }

  #outcome(cost: number, available: number, retryAfterMs: number, delayMs: number): Outcome {
    const { limit } = this;
    return {
      limit,
      cost,
      allowed: retryAfterMs === 0,
      remaining: available > 0 ? available : 0,
      retryAfterMs,
      resetMs: toWholeMs(this.#timeUntil(limit.capacity)),
      delayMs,
    };
  }
}

function toWholeMs(microseconds: number): number {
  return Math.ceil(microseconds / MILLISECOND);
}
