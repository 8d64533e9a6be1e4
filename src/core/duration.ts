import { DAY, HOUR, MILLISECOND, MINUTE, SECOND } from './clock.ts';

export type Unit = 'ms' | 'second' | 'minute' | 'hour' | 'day' | 'week' | 'month' | 'year';

/** Microseconds in each unit. A month and a year are nominal: only a calendar knows their length. */
export const UNIT_LENGTH: Record<Unit, number> = {
  ms: MILLISECOND,
  second: SECOND,
  minute: MINUTE,
  hour: HOUR,
  day: DAY,
  week: 7 * DAY,
  month: 30 * DAY,
  year: 365 * DAY,
};

const SPELLINGS: [Unit, RegExp][] = [
  ['ms', /^(ms|msecs?|millis|milliseconds?)$/i],
  ['second', /^(s|secs?|seconds?)$/i],
  ['minute', /^(m|mins?|minutes?)$/i],
  ['hour', /^(h|hrs?|hours?|hourly)$/i],
  ['day', /^(d|days?|daily)$/i],
  ['week', /^(w|wks?|weeks?|weekly)$/i],
  ['month', /^(mos?|mon|months?|monthly)$/i],
  ['year', /^(y|yrs?|years?|yearly)$/i],
];

export interface Span {
  readonly unit: Unit;
  /** How many units. */
  readonly multiple: number;
  readonly microseconds: number;
}

/** Reads `5min`, `1.5 hours` or a bare unit. Throws a RangeError that says what to mend. */
export function parseSpan(text: string): Span {
  const [, digits, word = ''] = /^(\d+(?:\.\d+)?)?\s*([a-z]+)\.?$/i.exec(text) ?? [];
  if (word === 'M') throw new RangeError('"M" may mean minute or month: write min or month');
  const unit = SPELLINGS.find(([, spelling]) => spelling.test(word))?.[0];
  if (unit === undefined) {
    throw new RangeError(
      `"${text}" is not a period: use ms, s, min, h, day, week, month or year, as in 10s`,
    );
  }
  const multiple = digits === undefined ? 1 : Number(digits);
  return { unit, multiple, microseconds: Math.round(multiple * UNIT_LENGTH[unit]) };
}

/** Reads a duration such as `100ms`, `2s` or `5min`, and gives milliseconds. */
export function parseDuration(written: string): number {
  const text = String(written).trim();
  if (!/^\d.*[a-z]\.?$/i.test(text)) {
    throw new RangeError(`"${text}" needs a number and a unit, such as 100ms, 2s or 5min`);
  }
  return parseSpan(text).microseconds / MILLISECOND;
}

/** Like `parseDuration`, in whole milliseconds and between two others. */
export function parseDurationWithin(written: string, least: string, most: string): number {
  const ms = Math.ceil(parseDuration(written));
  if (ms >= parseDuration(least) && ms <= parseDuration(most)) return ms;
  throw new RangeError(`must be from ${least} to ${most}, but is ${written}`);
}
