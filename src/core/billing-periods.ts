// Windows of months or years that begin on a customer's own day, and at its own time of day.

import { MILLISECOND } from './clock.ts';
import { instantOf, offsetAt } from './time-zones.ts';
import type { Window, Windows } from './windows.ts';

/** How a limit's months are counted. */
export interface MonthlyCalendar {
  /** The months in one window. A year has 12. */
  readonly months: number;
  readonly timeZone: string;
  /** The windows of a caller who has no anchor. */
  readonly windowAt: Windows;
}

/** Where a customer's periods begin. Times are in epoch milliseconds. */
export interface Anchors {
  readonly billingAnchor?: number | undefined;
  /** The oldest first, each with the time when it was replaced. Null is for a time without an anchor. */
  readonly earlierAnchors?:
    | readonly (readonly [anchor: number | null, until: number])[]
    | undefined;
}

/** A period as answers, reports and events give it. */
export const describePeriod = ({ start, end }: Window): { from: string; to: string } => ({
  from: new Date(start / MILLISECOND).toISOString(),
  to: new Date(end / MILLISECOND).toISOString(),
});

/** It remembers the last period that it found. */
export function billingPeriods(calendar: MonthlyCalendar, anchors: Anchors): Windows {
  let window: Window | undefined;
  return (time) => {
    if (window === undefined || time < window.start || time >= window.end)
      window = periodAt(calendar, anchors, time);
    return window;
  };
}

/** The period in which an anchor changes keeps its start, and ends at the new anchor's next boundary. */
export function periodAt(
  calendar: MonthlyCalendar,
  { billingAnchor = undefined, earlierAnchors = [] }: Anchors,
  time: number,
): Window {
  const changeAt = (i: number): number => (earlierAnchors[i]?.[1] ?? Number.NaN) * MILLISECOND;
  const windowUnder = (i: number, at: number): Window => {
    const anchor = i < earlierAnchors.length ? earlierAnchors[i]?.[0] : billingAnchor;
    return typeof anchor === 'number'
      ? anchoredWindow(calendar, anchor, at)
      : calendar.windowAt(at);
  };
  const inForce = earlierAnchors.filter((_, i) => changeAt(i) <= time).length;
  let { start, end } = windowUnder(inForce, time);
  // A boundary counts only if its anchor was in force when it came.
  for (let i = inForce - 1; start <= changeAt(i); i--) start = windowUnder(i, changeAt(i)).start;
  for (let i = inForce; end > changeAt(i); i++) end = windowUnder(i + 1, changeAt(i)).end;
  return { start, end };
}

function anchoredWindow(
  { months, timeZone }: MonthlyCalendar,
  anchor: number,
  time: number,
): Window {
  const local = new Date(anchor + offsetAt(timeZone, anchor));
  const [year, month] = [local.getUTCFullYear(), local.getUTCMonth()];
  const timeOfDay = local.getTime() - Date.UTC(year, month, local.getUTCDate());
  const boundary = (periods: number): number => {
    if (periods === 0) return anchor * MILLISECOND;
    const later = month + periods * months;
    const lastDate = new Date(Date.UTC(year, later + 1, 0)).getUTCDate();
    const day = Date.UTC(year, later, Math.min(local.getUTCDate(), lastDate));
    return instantOf(timeZone, day + timeOfDay) * MILLISECOND;
  };
  const now = new Date(time / MILLISECOND);
  let periods = Math.floor(
    ((now.getUTCFullYear() - year) * 12 + now.getUTCMonth() - month) / months,
  );
  let start = boundary(periods);
  while (start > time) start = boundary(--periods);
  let end = boundary(++periods);
  while (end <= time) [start, end] = [end, boundary(++periods)];
  return { start, end };
}
