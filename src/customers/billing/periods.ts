import { defineLimit } from '../../algorithms/define-limit.ts';
import { fixedWindow } from '../../algorithms/fixed-window.ts';
import { type Anchors, billingPeriods, type MonthlyCalendar } from '../../core/billing-periods.ts';
import { MILLISECOND } from '../../core/clock.ts';
import { parseRate } from '../../core/rate.ts';
import type { Window } from '../../core/windows.ts';
import { limitsOf, type Rule } from '../../policy/rule.ts';

export const MAX_EARLIER_ANCHORS = 32;

const MONTHS_IN_UTC = defineLimit('', { rate: parseRate('1/month'), algorithm: fixedWindow })
  .monthly as MonthlyCalendar;

/** The limits whose windows follow a customer's anchor. */
const anchoredRules = (rules: readonly Rule[]): Rule[] =>
  rules.filter(
    ({ limit, by }) =>
      limit.monthly && by.some(({ kind }) => kind === 'tenant' || kind === 'consumer'),
  );

/** The periods of usage reports are those of the first such limit with overage, or else of the first of all. */
export function billingCalendarOf(rules: readonly Rule[]): MonthlyCalendar {
  const anchored = anchoredRules(rules);
  const billed = anchored.find((rule) => limitsOf([rule]).some(({ billing }) => billing?.overage));
  return (billed ?? anchored[0])?.limit.monthly ?? MONTHS_IN_UTC;
}

/** Undefined for a customer whose periods have always been the calendar's. */
export function anchorsOf({ billingAnchor, earlierAnchors }: Anchors = {}): Anchors | undefined {
  return billingAnchor === undefined && earlierAnchors === undefined
    ? undefined
    : { billingAnchor, earlierAnchors };
}

/** A number is for the period that holds that time, in epoch milliseconds. */
export type PeriodName = 'current' | 'previous' | number;

/** `now` is in epoch milliseconds. */
export function periodOf(
  calendar: MonthlyCalendar,
  customer: Anchors | undefined,
  now: number,
  which: PeriodName = 'current',
): Window {
  const anchors = anchorsOf(customer);
  const windowAt = anchors ? billingPeriods(calendar, anchors) : calendar.windowAt;
  const current = windowAt(Math.floor((typeof which === 'number' ? which : now) * MILLISECOND));
  return which === 'previous' ? windowAt(current.start - 1) : current;
}
