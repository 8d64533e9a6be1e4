import { DAY, DAY_MS, MILLISECOND, SECOND } from './clock.ts';

/** From `start` up to, and not including, `end`, in epoch microseconds. */
export interface Window {
  readonly start: number;
  readonly end: number;
}

/** Finds the window that holds a time. */
export type Windows = (time: number) => Window;

export type CalendarUnit = 'day' | 'week' | 'month' | 'year';

export function epochWindows(period: number): Windows {
  return remembering((time) => {
    const start = Math.floor(time / period) * period;
    return { start, end: start + period };
  });
}

/** Throws a RangeError for an unknown zone. */
export function canonicalZone(timeZone: string): string {
  return new Intl.DateTimeFormat('en-US', { timeZone }).resolvedOptions().timeZone;
}

/** Windows of `multiple` units, counted from 1970, that begin at midnight in the zone. */
export function calendarWindows(unit: CalendarUnit, multiple: number, timeZone: string): Windows {
  const { numberOf, firstDayOf } = UNITS[unit];
  let format: Intl.DateTimeFormat | undefined;

  const localDay = (time: number): number => {
    format ??= new Intl.DateTimeFormat('en-US', { timeZone });
    const parts = format.formatToParts(Math.floor(time / MILLISECOND));
    const field = (type: string): number => Number(parts.find((p) => p.type === type)?.value);
    return dayOf(field('year'), field('month') - 1, field('day'));
  };

  // A search, because daylight saving can skip midnight or have it twice.
  const startOf = (day: number): number => {
    let before = ((day - 1) * DAY) / SECOND;
    let within = ((day + 1) * DAY) / SECOND;
    while (within - before > 1) {
      const middle = Math.floor((before + within) / 2);
      if (localDay(middle * SECOND) < day) before = middle;
      else within = middle;
    }
    return within * SECOND;
  };

  return remembering((time) => {
    const first = Math.floor(numberOf(localDay(time)) / multiple) * multiple;
    return { start: startOf(firstDayOf(first)), end: startOf(firstDayOf(first + multiple)) };
  });
}

const REMEMBERED_WINDOWS = 4;

function remembering(find: Windows): Windows {
  let recent: Window[] = [];
  return (time) => {
    for (const window of recent) {
      if (time >= window.start && time < window.end) return window;
    }
    const window = find(time);
    recent = [window, ...recent].slice(0, REMEMBERED_WINDOWS);
    return window;
  };
}

/** Converts between days since 1 January 1970 and units since then. */
interface Numbering {
  numberOf(day: number): number;
  firstDayOf(number: number): number;
}

const dayOf = (year: number, month: number, date: number): number =>
  Date.UTC(year, month, date) / DAY_MS;
const yearOf = (day: number): number => new Date(day * DAY_MS).getUTCFullYear() - 1970;

const UNITS: Record<CalendarUnit, Numbering> = {
  day: { numberOf: (day) => day, firstDayOf: (day) => day },
  // 1970 began on a Thursday, three days into its week.
  week: { numberOf: (day) => Math.floor((day + 3) / 7), firstDayOf: (week) => week * 7 - 3 },
  month: {
    numberOf: (day) => yearOf(day) * 12 + new Date(day * DAY_MS).getUTCMonth(),
    firstDayOf: (month) => dayOf(1970, month, 1),
  },
  year: { numberOf: yearOf, firstDayOf: (year) => dayOf(1970 + year, 0, 1) },
};
