import type { TimelineData } from '../load.ts';

const MOST_TICKS = 8;
const DAY_SECONDS = 86_400;
const TICK_SECONDS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200,
];

export interface Tick {
  /** How far along the axis it is, from 0 to 1. */
  readonly at: number;
  readonly lines: string[];
}

/** Ticks at round times. The first of each day has its date, even if a narrow screen hides every second one. */
export function ticksOf({ from, stepSeconds, passed }: TimelineData): Tick[] {
  const [start, length] = [Date.parse(from) / 1000, passed.length * stepSeconds];
  const least = length / (MOST_TICKS - 1);
  const step =
    TICK_SECONDS.find((each) => each >= least) ?? Math.ceil(least / DAY_SECONDS) * DAY_SECONDS;
  const ticks: Tick[] = [];
  let lastDate = '';
  for (let time = Math.ceil(start / step) * step; time <= start + length; time += step) {
    const [, day, month, , clock = ''] = new Date(time * 1000).toUTCString().split(' ');
    const date = `${Number(day)} ${month}`;
    const lines = step >= DAY_SECONDS ? [] : [clock.slice(0, step < 60 ? 8 : 5)];
    ticks.push({
      at: (time - start) / length,
      lines: date === lastDate ? lines : [...lines, date],
    });
    if (ticks.length % 2 === 1) lastDate = date;
  }
  return ticks;
}
