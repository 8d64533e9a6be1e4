// Windows of months or years that begin on a customer's own day, and at its own time of day.

import { DAY, MILLISECOND } from './clock.ts';
import type { Window, Windows } from './windows.ts';

const DAY_MS = DAY / MILLISECOND;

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

/** The period in which an anchor changes keeps its start, and ends at the new anchor's next boundary. */
export function billingPeriods(calendar: MonthlyCalendar, anchors: Anchors): Windows {
  let [start, end] = [0, 0];
  let window: Window = { start, end };
  return (time) => {
    if (time >= start && time < end) return window;
    window = periodAt(calendar, anchors, time);
    ({ start, end } = window);
    return window;
  };
}

function periodAt(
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

/** When a zone's clocks show a time. One that daylight saving skips comes that much later, and of two the first counts. */
function instantOf(timeZone: string, local: number): number {
  const [before, after] = [offsetAt(timeZone, local - DAY_MS), offsetAt(timeZone, local + DAY_MS)];
  const isAfterChange =
    before !== after &&
    offsetAt(timeZone, local - before) !== before &&
    offsetAt(timeZone, local - after) === after;
  return local - (isAfterChange ? after : before);
}

const formats = new Map<string, Intl.DateTimeFormat>();

/** In milliseconds ahead of UTC. */
function offsetAt(timeZone: string, epochMs: number): number {
  if (timeZone === 'UTC') return 0;
  const format =
    formats.get(timeZone) ??
    new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' });
  formats.set(timeZone, format);
  const [, sign, hours = 0, minutes = 0, seconds = 0] =
    /GMT([+-])(\d+):(\d+)(?::(\d+))?/.exec(format.format(epochMs)) ?? [];
  return (
    (sign === '-' ? -1000 : 1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds))
  );
}
