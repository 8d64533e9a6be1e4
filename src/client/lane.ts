import type { Call } from './call.ts';
import { Departures } from './departures.ts';
import { limitIdOf, type Quota } from './headers.ts';
import type { Settings } from './options.ts';
import { RetryBudget } from './retry-budget.ts';
import { ServerLimits } from './server-limits.ts';
import type { Flight } from './server-quota.ts';
import type { Setback } from './setback.ts';
import type { SharedLane } from './shared-lane.ts';
import type { Ticket } from './ticket.ts';

const REMEMBER_MS = 60_000;
// No server means a longer wait, and a store's clock could not count one.
const LONGEST_CLOSURE_MS = 366 * 86_400_000;

/** The calls to one origin under one key. It learns from their answers when the next may leave. */
export class Lane {
  readonly budget: RetryBudget;
  private readonly limits: ServerLimits;
  private readonly departures: Departures;
  /** The calls that have begun and not yet returned. */
  private open = 0;
  private calls = 0;

  constructor(
    private readonly settings: Settings,
    private readonly shared: SharedLane | undefined,
  ) {
    this.budget = new RetryBudget(settings.retryBudget);
    this.limits = new ServerLimits(settings);
    this.departures = new Departures(this.limits, settings, shared);
  }

  isForgettable(now: number): boolean {
    const ends = this.limits.all.flatMap((limit) => [limit.quota.bindsUntil, limit.closedUntil]);
    return (
      this.open + this.departures.slotsHeld === 0 &&
      now > Math.max(this.departures.bindsUntil, ...ends) + REMEMBER_MS
    );
  }

  begin(call: Call): Ticket {
    this.open++;
    this.budget.earn();
    const { limit } = this.limits.placementOf(call);
    return { call, order: this.calls++, limit, flight: undefined, free: undefined };
  }

  end(): void {
    if (--this.open === 0) for (const { quota } of this.limits.all) quota.vainRounds = 0;
  }

  /** Gives 0 once the call may go, or else how long its server stays closed to it. */
  turnFor(ticket: Ticket): number | Promise<number> {
    return this.departures.turnFor(ticket);
  }

  admitted(ticket: Ticket, quota: Quota | undefined, isSuccess: boolean): void {
    const id = limitIdOf(quota);
    // An error or a cached answer may lack the headers, so only a scout's lack of them counts.
    if (id !== '' || (isSuccess && ticket.limit.scout === ticket)) this.place(ticket, id);
    const now = this.departures.landed(ticket, quota !== undefined);
    const { limit, flight } = ticket;
    limit.quota.admitted(flight as Flight, quota, now);
    if (limit.holdsAll)
      limit.holdsAll = now < Math.max(limit.quota.blockedUntil, limit.closedUntil);
    this.departures.advance();
  }

  /** Gives how long the call's limit now stays shut. */
  refused(ticket: Ticket, { toldMs, isFirm, limitId }: Setback, jitterMs: number): number {
    if (limitId !== '') this.place(ticket, limitId);
    const now = this.departures.landed(ticket, true);
    const { limit, flight } = ticket;
    const { maxMs } = this.settings.schedule;
    limit.quota.refused(flight as Flight, toldMs, jitterMs, now);
    limit.holdsAll = limitId === '';
    if (toldMs !== undefined) {
      const waitMs = Math.min(toldMs, LONGEST_CLOSURE_MS);
      if (toldMs > maxMs) {
        limit.retryAt = Math.max(limit.retryAt, now + waitMs);
        limit.closedUntil = Math.max(limit.closedUntil, now + (isFirm ? waitMs : maxMs));
      }
      if (isFirm || toldMs <= maxMs) this.shared?.tell(limitId, waitMs);
    }
    this.departures.advance();
    return Math.max(0, limit.quota.blockedUntil - now);
  }

  failed(ticket: Ticket): void {
    this.departures.landed(ticket, true);
    ticket.limit.quota.failed();
    this.departures.advance();
  }

  private place(ticket: Ticket, limitId: string): void {
    if (this.limits.learn(ticket.call, limitId)) this.departures.regroup();
  }
}
