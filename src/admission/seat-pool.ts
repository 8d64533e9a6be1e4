// Runs a fair queue in real time, for one limit and one upstream.

import type { FairQueueSettings, Limit } from '../core/limit.ts';
import type { Observer } from '../core/observer.ts';
import type { QueueState, QueueView } from '../core/queue-events.ts';
import { unref } from '../core/sleep.ts';
import type { Store } from '../core/store.ts';
import { isInFleet } from '../core/store-roles.ts';
import { FairQueue } from '../overload/fair-queue.ts';
import { stateOf } from '../overload/state.ts';
import type { Ending, Ticket } from '../overload/ticket.ts';

/** How often time is passed on to a queue in which requests wait. */
const TICK_MS = 10;
const COMPARE_CLOCKS_MS = 1000;

/** A pool's time, in milliseconds. A replay gives its log's. */
export interface PoolClock {
  now(): number;
  after(ms: number, run: () => void): void;
  /** Gives a function that stops it. */
  every(ms: number, run: () => void, keepsAlive: boolean): () => void;
}

const REAL_CLOCK: PoolClock = {
  now: () => performance.now(),
  after: (ms, run) => unref(setTimeout(run, ms)),
  every(ms, run, keepsAlive) {
    const timer = setInterval(run, ms);
    if (!keepsAlive) unref(timer);
    return () => clearInterval(timer);
  },
};

export interface PoolContext {
  readonly clock?: PoolClock | undefined;
  readonly store: Store;
  readonly observer: Observer;
  /** Its time is the store's, which a fleet shares, in epoch milliseconds. */
  readonly bans?: { readonly now: number } | undefined;
}

export class SeatPool implements QueueView {
  readonly queue = new FairQueue({ max: undefined, maxWaitMs: undefined, maxWaiting: 0 });
  shadow = false;
  isClosed = false;
  readonly clock: PoolClock;
  /** A shadow's tickets that wait or sit on after their requests have ended. */
  readonly endedShadows = new Set<Ticket>();
  private limit: Limit | undefined = undefined;
  private stopTicking: (() => void) | undefined = undefined;
  private comparedAt = Number.NEGATIVE_INFINITY;

  constructor(
    readonly name: string,
    readonly upstream: string,
    readonly context: PoolContext,
  ) {
    this.clock = context.clock ?? REAL_CLOCK;
  }

  /** A reload changes its numbers, and keeps its requests and what it has learnt. */
  use(limit: Limit): void {
    const { queue, context } = this;
    const { max, maxWaitMs } = limit.fairQueue as FairQueueSettings;
    const nodes = isInFleet(context.store) ? context.store.fleetSize : 1;
    queue.settings.max = max && Math.max(1, Math.floor(max / nodes));
    queue.settings.maxWaitMs = maxWaitMs;
    this.limit = limit;
    if (limit.shadow === this.shadow) return;
    if (this.shadow) this.endShadow();
    this.shadow = limit.shadow;
    this.stopTimer();
    this.startTimer();
  }

  enter(ticket: Ticket, limit: Limit, maxWaiting: number): void {
    const { queue, context } = this;
    const now = this.clock.now();
    // The fleet may have changed size. The request's own limit may be from before a reload.
    this.use(this.limit ?? limit);
    queue.settings.maxWaiting = maxWaiting;
    if (now - this.comparedAt > COMPARE_CLOCKS_MS) {
      this.comparedAt = now;
      queue.controller.clockOffsetMs = (context.bans?.now ?? Date.now()) - now;
    }
    queue.enter(ticket, now);
    this.startTimer();
  }

  leave(ticket: Ticket, ending: Ending): void {
    if (this.shadow) this.endedShadows.delete(ticket);
    this.queue.leave(ticket, ending, this.clock.now());
  }

  state(): QueueState {
    return stateOf(this.queue, this.clock.now());
  }

  /**
   * A shadow limit is now enforced. Real requests must not wait behind tickets whose requests have ended.
   * The number of seats is found again, since under a shadow it grows until nothing waits.
   */
  private endShadow(): void {
    for (const ticket of this.endedShadows) this.leave(ticket, 'unknown');
    this.queue.relearn();
  }

  /** Nobody really waits under a shadow, so its backlog must not hold up an exit. */
  private startTimer(): void {
    if (this.queue.waiting > 0)
      this.stopTicking ??= this.clock.every(TICK_MS, () => this.tick(), !this.shadow);
  }

  private tick(): void {
    this.queue.advance(this.clock.now());
    if (this.queue.waiting === 0) this.stopTimer();
  }

  private stopTimer(): void {
    this.stopTicking?.();
    this.stopTicking = undefined;
  }
}

/** The pools of one front, by the limit's name and then by upstream. */
export class SeatPools {
  private readonly byLimit = new Map<string, Map<string, SeatPool>>();
  private limits: readonly Limit[] = [];

  constructor(private readonly context: PoolContext) {}

  get(name: string, upstream: string): SeatPool {
    const known = this.byLimit.get(name)?.get(upstream);
    if (known) return known;
    const pool = new SeatPool(name, upstream, this.context);
    const limit = this.limitNamed(name);
    if (limit) pool.use(limit);
    this.byLimit.set(name, (this.byLimit.get(name) ?? new Map()).set(upstream, pool));
    this.context.observer.queueOpened?.(pool);
    return pool;
  }

  /** Keeps the pools of these limits and upstreams. Requests that are in another finish there. */
  use(limits: readonly Limit[], upstreams: readonly string[] = []): void {
    this.limits = limits;
    for (const [name, pools] of this.byLimit) {
      const limit = this.limitNamed(name);
      for (const [upstream, pool] of pools) {
        if (limit && upstreams.includes(upstream)) pool.use(limit);
        else pool.isClosed = pools.delete(upstream);
      }
      if (pools.size === 0) this.byLimit.delete(name);
    }
  }

  private limitNamed(name: string): Limit | undefined {
    return this.limits.find((each) => each.name === name);
  }
}
