import { type Anchors, type MonthlyCalendar, periodAt } from '../core/billing-periods.ts';
import { type Limit, withAnchors } from '../core/limit.ts';
import type { Window } from '../core/windows.ts';

/** Gives limits a customer's own months. It keeps each variant, since a store tells limits apart by identity. */
export class BillingCycle {
  // Most customers have one such limit, and a request then needs no look-up.
  private limit: Limit | undefined = undefined;
  private variant: Limit | undefined = undefined;
  private others: Map<Limit, Limit> | undefined = undefined;

  constructor(readonly anchors: Anchors) {}

  /** The customer's period at a time, in epoch microseconds. */
  periodAt(calendar: MonthlyCalendar, time: number): Window {
    const { variant } = this;
    const isAlike =
      variant?.monthly?.months === calendar.months &&
      variant.monthly.timeZone === calendar.timeZone;
    return isAlike ? variant.windowAt(time) : periodAt(calendar, this.anchors, time);
  }

  /** For a limit of months or years. */
  variantOf(limit: Limit): Limit {
    this.limit ??= limit;
    if (limit === this.limit) {
      this.variant ??= withAnchors(limit, this.anchors);
      return this.variant;
    }
    this.others ??= new Map();
    const variant = this.others.get(limit) ?? withAnchors(limit, this.anchors);
    this.others.set(limit, variant);
    return variant;
  }
}
