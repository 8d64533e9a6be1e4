// Converts between instants and a zone's clocks. Times are in epoch milliseconds.

import { DAY_MS } from './clock.ts';

interface Zone {
  readonly format: Intl.DateTimeFormat;
  /** The offset at the start of each day that was asked about. `Intl` is slow, and many customers ask about the same days. */
  readonly offsets: Map<number, number>;
}

const zones = new Map<string, Zone>();

/** When a zone's clocks show a time. One that daylight saving skips comes that much later, and of two the first counts. */
export function instantOf(timeZone: string, local: number): number {
  const [before, after] = [offsetAt(timeZone, local - DAY_MS), offsetAt(timeZone, local + DAY_MS)];
  const isAfterChange =
    before !== after &&
    offsetAt(timeZone, local - before) !== before &&
    offsetAt(timeZone, local - after) === after;
  return local - (isAfterChange ? after : before);
}

/** In milliseconds ahead of UTC. */
export function offsetAt(timeZone: string, time: number): number {
  if (timeZone === 'UTC') return 0;
  const zone = zones.get(timeZone) ?? addZone(timeZone);
  const day = Math.floor(time / DAY_MS);
  const offset = offsetOnDay(zone, day);
  return offset === offsetOnDay(zone, day + 1) ? offset : exactOffset(zone, time);
}

function addZone(timeZone: string): Zone {
  const format = new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' });
  const zone = { format, offsets: new Map() };
  zones.set(timeZone, zone);
  return zone;
}

function offsetOnDay(zone: Zone, day: number): number {
  const offset = zone.offsets.get(day) ?? exactOffset(zone, day * DAY_MS);
  zone.offsets.set(day, offset);
  return offset;
}

function exactOffset({ format }: Zone, time: number): number {
  const [, sign, hours = 0, minutes = 0, seconds = 0] =
    /GMT([+-])(\d+):(\d+)(?::(\d+))?/.exec(format.format(time)) ?? [];
  return (
    (sign === '-' ? -1000 : 1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds))
  );
}
