import { onAbort } from '../core/abort.ts';
import type { Placement } from './endpoints.ts';
import type { Settings } from './options.ts';
import { PAUSE_MS, Pace } from './pace.ts';
import type { Waiter } from './queue.ts';
import type { ServerLimit } from './server-limit.ts';
import type { ServerLimits } from './server-limits.ts';
import type { Grant } from './shared-gate.ts';
import type { SharedLane } from './shared-lane.ts';
import type { Ticket } from './ticket.ts';
import { type Line, WaitingRoom } from './waiting-room.ts';

// setTimeout overflows at about 25 days and fires at once, so wait a day at most.
const RECHECK_WITHIN_MS = 86_400_000;
const NEVER = Number.POSITIVE_INFINITY;

/** Lets a lane's calls leave in the order in which they were made, as far as each limit allows. */
export class Departures {
  slotsHeld = 0;
  private readonly pace: Pace | undefined;
  private readonly waiting = new WaitingRoom();
  private readonly flying = new Set<Ticket>();
  private timer: ReturnType<typeof setTimeout> | undefined = undefined;
  private activeAt = Number.NEGATIVE_INFINITY;
  private isAskingStore = false;

  constructor(
    private readonly limits: ServerLimits,
    private readonly settings: Settings,
    private readonly shared: SharedLane | undefined,
  ) {
    this.pace = settings.limit && !shared ? new Pace(settings.limit) : undefined;
  }

  get bindsUntil(): number {
    return this.pace?.bindsUntil ?? 0;
  }

  /** Returns 0 at once if the call may go now. Otherwise it resolves to 0 when it may, or to a wait that is too long. */
  turnFor(ticket: Ticket): number | Promise<number> {
    const placement = this.limits.placementOf(ticket.call);
    const { limit } = placement;
    ticket.limit = limit;
    if (this.isUnlimited(limit)) return this.depart(ticket, 0, false);
    if (this.waiting.isEmpty && !this.shared && !this.isFull) {
      const now = performance.now();
      if (Math.max(this.opensAt(placement, now), this.pace?.opensAt(now) ?? 0) <= now) {
        return this.depart(ticket, now, this.flying.size === 0 && now > this.activeAt + PAUSE_MS);
      }
    }
    return this.wait(ticket, placement);
  }

  /** Records that a call has finished, and returns the time. If no limit applies and the time is not needed, it returns 0. */
  landed(ticket: Ticket, needsTime: boolean): number {
    this.flying.delete(ticket);
    if (ticket.limit.scout === ticket) ticket.limit.scout = undefined;
    if (!needsTime && this.isUnlimited(ticket.limit)) return 0;
    this.activeAt = performance.now();
    this.pace?.answered(this.activeAt);
    this.shared?.gate?.pace?.answered(this.activeAt);
    return this.activeAt;
  }

  /** Moves each call to the limit that it is now known to fall under. */
  regroup(): void {
    for (const ticket of this.flying) {
      const [from, to] = [ticket.limit, this.limits.placementOf(ticket.call).limit];
      if (from === to) continue;
      if (from.scout === ticket) from.scout = undefined;
      from.quota.failed();
      ticket.limit = to;
      ticket.flight = to.quota.adopt(ticket.flight?.sentAt ?? 0);
    }
    for (const waiter of this.waiting.takeAll()) {
      this.waiting.add(waiter, this.limits.placementOf(waiter.item.call));
    }
  }

  /** Sends all that may go now, and sets the timer for the next. `grant` is what the shared store has just allowed. */
  advance(grant?: Grant): void {
    const { shared } = this;
    if (this.timer === undefined && this.waiting.isEmpty && !shared) return;
    clearTimeout(this.timer);
    this.timer = undefined;
    if (shared && !shared.isOpen) this.askStore(() => shared.open(() => this.advance()));
    else this.wakeAt(this.release(grant ?? { calls: 0 }));
  }

  /** Sends every call that may go, and returns when to check next. */
  private release(grant: Grant): number {
    const gate = this.shared?.gate;
    for (; ; grant.calls--) {
      const now = performance.now();
      const line = this.nextLine(now);
      if (typeof line === 'number') {
        // The call that a slot was taken for may have been aborted or held back meanwhile.
        grant.free?.();
        if (!this.isAskingStore) gate?.place.leave();
        return line;
      }
      if (gate && grant.calls <= 0) {
        if (gate.opensAt > now) return gate.opensAt;
        this.askStore(() => gate.take(Math.min(line.queue.size, line.limit.quota.room)));
        return NEVER;
      }
      if (!gate && this.isFull) return NEVER;
      const paceAt = this.pace?.opensAt(now) ?? 0;
      if (paceAt > now) return paceAt;
      const { item, resolve } = line.queue.first as Waiter<Ticket>;
      line.queue.shift();
      item.limit = line.limit;
      resolve(this.depart(item, now, false, this.opensAt(line, now) > now, grant.free));
      grant.free = undefined;
    }
  }

  private get isFull(): boolean {
    return this.slotsHeld === this.settings.concurrency;
  }

  /** Gives the function that frees it. */
  private takeSlot(freeShared: Grant['free']): () => void {
    let isHeld = true;
    this.slotsHeld++;
    return () => {
      if (!isHeld) return;
      isHeld = false;
      this.slotsHeld--;
      if (freeShared) freeShared();
      else this.advance();
    };
  }

  private wait(ticket: Ticket, placement: Placement<ServerLimit>): Promise<number> {
    const { signal } = ticket.call;
    return new Promise((resolve, reject) => {
      const stopListening = onAbort(signal, () => {
        waiter.isAborted = true;
        waiter.reject(signal?.reason);
        this.advance();
      });
      const waiter: Waiter<Ticket> = {
        item: ticket,
        isAborted: false,
        resolve(closedMs): void {
          stopListening();
          resolve(closedMs);
        },
        reject(reason): void {
          stopListening();
          reject(reason);
        },
      };
      if (this.waiting.add(waiter, placement).queue.first === waiter) this.advance();
    });
  }

  /** The line whose first call is next to go, or else when to look again. */
  private nextLine(now: number): Line | number {
    let [next, order, wakeAt] = [undefined as Line | undefined, NEVER, NEVER];
    for (const line of this.waiting.lines) {
      const { first } = line.queue;
      if (first === undefined) continue;
      const { limit } = line;
      const isScouted = !line.isSure && limit.takesScouts && !this.shared?.waitMs('');
      const closedMs = isScouted ? 0 : this.closedMs(limit, now);
      if (closedMs > 0) {
        for (const waiter of line.queue.takeAll()) waiter.resolve(closedMs);
        continue;
      }
      const opensAt = isScouted && !limit.scout ? now : this.opensAt(line, now);
      if (opensAt > now) wakeAt = Math.min(wakeAt, opensAt);
      else if (first.item.order < order) [next, order] = [line, first.item.order];
    }
    return next ?? wakeAt;
  }

  private opensAt({ limit }: Placement<ServerLimit>, now: number): number {
    const sharedAt = now + (this.shared?.waitMs(limit.id) ?? 0);
    return Math.max(limit.quota.opensAt(now), limit.closedUntil, sharedAt);
  }

  /** The remaining wait if it is too long to queue for, and otherwise 0. */
  private closedMs(limit: ServerLimit, now: number): number {
    if (limit.closedUntil > now) return limit.retryAt - now;
    const sharedMs = this.shared?.waitMs(limit.id) ?? 0;
    return sharedMs > this.settings.schedule.maxMs + 1 ? sharedMs : 0;
  }

  private isUnlimited({ quota }: ServerLimit): boolean {
    return !(this.pace || this.shared || this.settings.concurrency) && quota.isUnlimited;
  }

  private depart(
    ticket: Ticket,
    now: number,
    afterPause: boolean,
    isScout = false,
    freeShared?: Grant['free'],
  ): 0 {
    const { limit } = ticket;
    if (this.settings.concurrency) ticket.free = this.takeSlot(freeShared);
    this.pace?.depart(now, afterPause);
    if (isScout) limit.scout = ticket;
    ticket.flight = isScout ? limit.quota.adopt(now) : limit.quota.depart(now);
    this.flying.add(ticket);
    return 0;
  }

  private wakeAt(time: number): void {
    if (time === NEVER) return;
    const waitMs = Math.min(Math.ceil(time - performance.now()), RECHECK_WITHIN_MS);
    this.timer = setTimeout(() => this.advance(), waitMs);
  }

  private askStore(ask: () => Promise<Grant | undefined>): void {
    if (this.isAskingStore) return;
    this.isAskingStore = true;
    ask().then(
      (grant) => {
        this.isAskingStore = false;
        this.advance(grant);
      },
      (error: unknown) => {
        this.isAskingStore = false;
        this.shared?.gate?.place.leave();
        for (const waiter of this.waiting.takeAll()) waiter.reject(error);
      },
    );
  }
}
