import { DAY, MILLISECOND } from '../core/clock.ts';
import type { Outcome } from '../core/decision.ts';
import type { Algorithm, Limit, Log, Usage } from '../core/limit.ts';
import type { Charge } from '../core/store.ts';
import { withoutNewDebt } from './steps.ts';

// Debt stops growing here, so that sums stay exact.
export const MAX_USED = 1e15;

/** One key's usage, and the rules that are the same for every algorithm. Stores decide through it. */
export class Meter implements Usage {
  at = 0;
  used = 0;
  carry = 0;
  excess = 0;
  log: Log | undefined = undefined;
  private readonly algorithm: Algorithm;

  /** A meter serves any key of this limit's id. */
  constructor(public limit: Limit) {
    this.algorithm = limit.algorithm;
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
  catchUp(limit: Limit, time: number): boolean {
    // A shared store's clock can step back, as when a replica takes over.
    const now = Math.max(time, this.at);
    const changed = (limit !== this.limit || limit.startsEmpty) && this.adopt(limit, now);
    this.algorithm.advance(this, now);
    return changed;
  }

  available(): number {
    return this.algorithm.available(this);
  }

  /** Tokens spent beyond the capacity. A limit of 0 keeps no usage, and so has none. */
  debt(): number {
    return this.limit.count > 0 ? Math.max(0, -this.available()) : 0;
  }

  fits(cost: number): boolean {
    return cost <= this.algorithm.available(this) + this.limit.queue && this.limit.count > 0;
  }

  /** Charges a cost that fits. */
  admit(cost: number): Outcome {
    const { algorithm, limit } = this;
    const left = algorithm.available(this) - cost;
    const delayMs = left < 0 ? this.waitMs(cost) : 0;
    if (cost > 0) algorithm.charge(this, cost);
    const resetMs =
      left < limit.capacity ? toWholeMs(algorithm.timeUntil(this, limit.capacity)) : 0;
    const remaining = Math.max(0, left);
    return { limit, cost, allowed: true, remaining, retryAfterMs: 0, resetMs, delayMs };
  }

  /** This limit's part in a request. `spend` is false for a peek. */
  decide(cost: number, requestFits: boolean, spend: boolean): Outcome {
    if (spend && this.limit.countsRefused && !this.fits(cost)) return this.overdraw(cost);
    if (!requestFits || !this.fits(cost)) return this.decline(cost);
    return spend ? this.admit(cost) : this.preview(cost);
  }

  /** The outcome that `admit` would give. */
  preview(cost: number): Outcome {
    const { used } = this;
    const outcome = this.admit(cost);
    if (this.log) this.algorithm.refund(this, cost, this.at);
    this.used = used;
    return outcome;
  }

  /** The outcome of a cost that is not charged, for want of room here or in another limit. */
  decline(cost: number): Outcome {
    const { limit } = this;
    const canFit = cost <= limit.capacity + limit.queue && limit.count > 0;
    const retryAfterMs = canFit ? this.waitMs(cost - limit.queue) : Number.POSITIVE_INFINITY;
    const remaining = Math.max(0, this.available());
    const resetMs = this.waitMs(limit.capacity);
    return {
      limit,
      cost,
      allowed: retryAfterMs === 0,
      remaining,
      retryAfterMs,
      resetMs,
      delayMs: 0,
    };
  }

  /** Charges even into debt, or refunds a negative amount. */
  adjust(amount: number, chargedAt: number | undefined): void {
    const tokens = Math.min(amount, MAX_USED - this.used);
    if (tokens > 0 && this.limit.count > 0) this.algorithm.charge(this, tokens);
    else if (amount < 0) this.algorithm.refund(this, -amount, chargedAt);
  }

  /** When this usage may be forgotten. A bucket that starts empty would lose its tokens by that. */
  expiresAt(): number {
    const wait = this.algorithm.timeUntilFresh?.(this) ?? this.timeUntil(this.limit.capacity);
    return this.at + wait + (this.limit.startsEmpty ? DAY : 0);
  }

  /** Refuses a cost and charges it all the same. The outcome has the tokens from before. */
  private overdraw(cost: number): Outcome {
    const remaining = Math.max(0, this.available());
    this.adjust(cost, undefined);
    return { ...this.decline(cost), remaining };
  }

  private adopt(limit: Limit, now: number): boolean {
    if (now >= this.expiresAt()) {
      this.start(limit, now);
      return limit.startsEmpty;
    }
    if (limit === this.limit) return true;
    const spent = this.used + this.excess;
    this.used = withoutNewDebt(this.used, this.limit, limit);
    // Room in a raised capacity goes to the excess first.
    this.used = Math.max(this.used, Math.min(spent, limit.countsRefused ? spent : limit.capacity));
    this.excess = spent - this.used;
    this.carry = this.algorithm.convertCarry?.(this, limit) ?? 0;
    this.limit = limit;
    return true;
  }

  private timeUntil(tokens: number): number {
    return this.available() >= tokens ? 0 : this.algorithm.timeUntil(this, tokens);
  }

  private waitMs(tokens: number): number {
    return toWholeMs(this.timeUntil(tokens));
  }
}

/** Whether the usage of a request's limits has room in all of those that are enforced. */
export function allFit(meters: readonly Meter[], charges: readonly Charge[]): boolean {
  for (let i = 0; i < charges.length; i++) {
    const { limit, cost } = charges[i] as Charge;
    if (!limit.shadow && !(meters[i] as Meter).fits(cost)) return false;
  }
  return true;
}

function toWholeMs(microseconds: number): number {
  return Math.ceil(microseconds / MILLISECOND);
}
