// A lease is a batch of one key's tokens that this node has paid Redis for in advance, and spends
// without asking. It lasts a second, and is swapped for a new one before it runs out. The times here
// are on the node's own clock.

import { Meter } from '../../../algorithms/meter.ts';
import { MILLISECOND, SECOND } from '../../../core/clock.ts';
import { type Decision, decide, type Outcome } from '../../../core/decision.ts';
import type { Limit } from '../../../core/limit.ts';
import type { Account, Charge } from '../../../core/store.ts';
import type { SharedUsage } from '../operation.ts';
import type { SharedBackend, Timing } from './shared-backend.ts';

const LIFE = SECOND;
// The node stops a little early, in case its clock runs slower than Redis's.
const USABLE_LIFE = 0.99;
/** A lease is as large as the demand of about this long. */
export const HORIZON = 200 * MILLISECOND;
const RENEW_BELOW = 0.3;
const IDLE = 250 * MILLISECOND;
// Together, the nodes ask an empty bucket about 200 times a second.
const PAUSE_FOR_EACH_NODE = 5 * MILLISECOND;
const SHORTEST_PAUSE = 20 * MILLISECOND;
const LONGEST_PAUSE = SECOND;
const MAX_ASKS = 3;

interface LeaseWaiter {
  readonly charge: Charge;
  readonly resolve: (decision: Decision | Promise<Decision>) => void;
  readonly deadline: number | undefined;
  asks: number;
}

/** The most that one node may hold, so that the leases of all leave half of the bucket free. */
export function largestLease({ capacity }: Limit, nodes: number): number {
  return Math.floor(capacity / (2 * nodes));
}

export class Lease implements Account {
  limit: Limit;
  readonly key: string;
  /** Recent demand in tokens: a sum of costs that decays over `HORIZON`. */
  demand = 0;
  /** Settles when the exchange with Redis that is under way is over. */
  exchange: Promise<void> | undefined = undefined;
  /** The fleet's balance as last heard, with these tokens counted as unspent. */
  private readonly meter: Meter;
  private readonly waiters: LeaseWaiter[] = [];
  private id = 0;
  private tokens = 0;
  private usableUntil = 0;
  private renewAt = 0;
  private spentAt = 0;
  /** Until this time the key has too few tokens for Redis to be worth asking. */
  private pausedUntil = 0;
  /** Whether a reset or a change of numbers has made the lease that is being fetched useless. */
  private outdated = false;
  /** Tokens spent that Redis still counts as held. */
  private unreported = 0;

  constructor(
    { limit, key }: Account,
    private readonly backend: SharedBackend,
    private readonly timing: Timing,
  ) {
    this.limit = limit;
    this.key = key;
    this.meter = new Meter(limit);
  }

  holds(cost: number, now: number): boolean {
    return cost <= this.tokens && now < this.usableUntil;
  }

  /** Whether it would refuse this cost without asking Redis. */
  refuses(cost: number, now: number): boolean {
    return now < this.pausedUntil && !this.holds(cost, now);
  }

  consume(charge: Charge, now: number, deadline?: number): Promise<Decision> {
    if (this.waiters.length === 0 && this.holds(charge.cost, now)) {
      const decision = this.spend(charge.cost, now);
      if (this.tokens < this.size() * RENEW_BELOW || now >= this.renewAt) this.renew(now);
      return Promise.resolve(decision);
    }
    if (now < this.pausedUntil) return Promise.resolve(this.decline(charge.cost, now));
    return new Promise((resolve) => {
      const waiter = { charge, resolve, deadline, asks: 0 };
      this.waiters.push(waiter);
      if (deadline !== undefined && deadline < Infinity) {
        this.timing.after(deadline - performance.now(), () => this.giveUp(waiter));
      }
      this.renew(now);
    });
  }

  peek(cost: number): Decision {
    return this.decisionOf(this.currentMeter().preview(cost));
  }

  /** The figures of a cost that is not charged, for want of tokens here or in another limit. */
  decline(cost: number, now: number): Decision {
    const outcome = this.currentMeter().decline(cost);
    if (!this.refuses(cost, now))
      return this.decisionOf({ ...outcome, allowed: true, retryAfterMs: 0 });
    const retryAfterMs = Math.max(
      outcome.retryAfterMs,
      Math.ceil((this.pausedUntil - now) / MILLISECOND),
    );
    const remaining = Math.min(outcome.remaining, cost - 1);
    return this.decisionOf({ ...outcome, allowed: false, remaining, retryAfterMs });
  }

  /** Puts as much of a refund as Redis has not heard of back in the lease, and gives the rest. */
  takeBack(refund: number, chargedAt = this.meter.at): number {
    const { algorithm, windowAt } = this.limit;
    const sameWindow = algorithm.refills || chargedAt >= windowAt(this.meter.at).start;
    const tokens = sameWindow && this.id !== 0 ? Math.min(refund, this.unreported) : 0;
    this.unreported -= tokens;
    this.tokens += tokens;
    this.meter.adjust(-tokens, undefined);
    this.pausedUntil = 0;
    return refund - tokens;
  }

  /** If the numbers have changed, the tokens that were leased under the old ones are handed back. */
  useLimit(limit: Limit): void {
    const { capacity, refillTokens, refillTime } = this.limit;
    this.limit = limit;
    if (
      limit.capacity !== capacity ||
      limit.refillTokens !== refillTokens ||
      limit.refillTime !== refillTime
    ) {
      this.stop();
    }
  }

  stop(): void {
    this.usableUntil = 0;
    this.outdated = true;
    this.pausedUntil = 0;
  }

  /** Hands back what is idle. Tells whether there is nothing left to keep track of. */
  tidy(now: number): boolean {
    if (this.exchange) return false;
    // One that is due for renewal would expire, and so be wasted, before it had been idle for long.
    const idleEnough = now >= this.renewAt ? IDLE / 5 : IDLE;
    if (this.id !== 0 && (now - this.spentAt > idleEnough || now >= this.usableUntil))
      this.ask(0, now);
    return this.id === 0 && this.exchange === undefined && now >= this.pausedUntil;
  }

  async close(): Promise<void> {
    while (this.exchange) await this.exchange;
    if (this.id !== 0) this.ask(0, this.timing.now());
    await this.exchange;
  }

  private giveUp(waiter: LeaseWaiter): void {
    const index = this.waiters.indexOf(waiter);
    if (index === -1) return;
    this.waiters.splice(index, 1);
    waiter.resolve(this.backend.consume([waiter.charge], waiter.deadline));
  }

  private size(): number {
    return Math.min(
      Math.ceil(this.demand),
      largestLease(this.limit, this.backend.nodesWith(this.limit)),
    );
  }

  private spend(cost: number, now: number): Decision {
    this.tokens -= cost;
    this.spentAt = now;
    this.unreported += cost;
    return this.decisionOf(this.currentMeter().admit(cost));
  }

  private currentMeter(): Meter {
    this.meter.catchUp(this.limit, this.backend.expectedTime());
    return this.meter;
  }

  private decisionOf(outcome: Outcome): Decision {
    return decide([outcome], this.meter.at, false);
  }

  private renew(now: number): void {
    if (this.exchange || now < this.pausedUntil) return;
    if (this.waiters.length > 0 || this.backend.isAvailable(this)) this.ask(this.size(), now);
  }

  private ask(size: number, askedAt: number): void {
    const { limit, key, id: oldId, tokens } = this;
    const awaited = this.waiters.reduce((sum, { charge }) => sum + charge.cost, 0);
    const keep = askedAt < this.usableUntil ? Math.min(tokens, size + awaited) : 0;
    const need = Math.max(0, awaited - keep);
    const cost = Math.max(need, size - keep);
    const newId = 1 + Math.floor(this.timing.random() * 2 ** 52);
    for (const waiter of this.waiters) waiter.asks++;
    this.tokens = keep;
    this.outdated = false;
    this.unreported = 0;
    this.exchange = this.backend
      .lease({ limit, key, cost, oldId, newId, keep, back: tokens - keep, need, life: LIFE })
      // Each waiting request then asks Redis by itself, and gets the error that way.
      .catch(() => undefined)
      .then((balance) => {
        this.exchange = undefined;
        const now = this.timing.now();
        this.countTokens(balance, tokens - keep);
        if (balance) this.accept(balance, { id: newId, keep, askedAt });
        else if (keep === 0) this.id = 0;
        this.serveWaiters(now, balance, cost);
      });
  }

  /** Tokens handed back are lost if no answer came, and those kept too if the lease had expired. */
  private countTokens(balance: SharedUsage | undefined, handedBack: number): void {
    const { events } = this.backend;
    events.counted('leased', this.limit, balance?.granted ?? 0);
    if (balance?.carriedOver) return;
    events.counted('wasted', this.limit, handedBack + (balance ? this.tokens : 0));
  }

  private accept(balance: SharedUsage, asked: { id: number; keep: number; askedAt: number }): void {
    const { usage, granted, carriedOver, life } = balance;
    this.tokens = (carriedOver ? this.tokens : 0) + granted;
    if (!carriedOver) this.unreported = 0;
    this.id = granted > 0 || (carriedOver && asked.keep > 0) ? asked.id : 0;
    // Count from when we asked, so the lease ends here before it does in Redis, however slow the reply.
    this.usableUntil = this.outdated ? 0 : asked.askedAt + life * USABLE_LIFE;
    // One that ends with its window cannot be made longer.
    this.renewAt =
      life < LIFE ? Number.POSITIVE_INFINITY : asked.askedAt + life * (1 - RENEW_BELOW);
    this.spentAt = Math.max(this.spentAt, asked.askedAt);
    const { limit, at, used, carry } = usage;
    Object.assign(this.meter, {
      limit,
      at,
      carry,
      used: Math.max(0, Math.min(used, limit.capacity) - this.tokens),
    });
  }

  private serveWaiters(now: number, balance: SharedUsage | undefined, wanted: number): void {
    const waiters = this.waiters.splice(0);
    const cost = waiters.at(-1)?.charge.cost ?? 1;
    if (balance && balance.granted < wanted && !this.outdated)
      this.pauseIfEmpty(now, balance, cost);
    for (const waiter of waiters) {
      const { charge, resolve, asks } = waiter;
      if (this.holds(charge.cost, now)) resolve(this.spend(charge.cost, now));
      else if (now < this.pausedUntil) resolve(this.decline(charge.cost, now));
      else if (balance && asks < MAX_ASKS) this.waiters.push(waiter);
      else resolve(this.backend.consume([charge], waiter.deadline));
    }
    if (this.waiters.length > 0) this.renew(now);
  }

  /** After a short grant, asking again at once would only fetch the next few tokens. */
  private pauseIfEmpty(now: number, { usage, held }: SharedUsage, cost: number): void {
    const { algorithm, capacity, refillTokens, refillTime } = this.limit;
    const rate = algorithm.refills ? refillTokens / refillTime : 0;
    const usual = Math.max(
      SHORTEST_PAUSE,
      PAUSE_FOR_EACH_NODE * this.backend.nodesWith(this.limit),
    );
    // A small bucket must not fill up meanwhile. Jitter keeps one node from always asking last.
    const pause = Math.min(usual, capacity / rate / 4) * (0.75 + this.timing.random() / 2);
    const left = capacity - usage.used;
    if (left >= cost && left > 2 * rate * pause) return;

    const untilFits = this.currentMeter().decline(cost).retryAfterMs * MILLISECOND;
    // Ask again sooner if other nodes hold tokens, since they may hand them back.
    const longest = held > this.tokens ? IDLE / 2 : LONGEST_PAUSE;
    const untilFresh =
      rate > 0 ? Number.POSITIVE_INFINITY : this.limit.windowAt(usage.at).end - usage.at;
    this.pausedUntil = now + Math.min(Math.max(pause, Math.min(untilFits, longest)), untilFresh);
  }
}
