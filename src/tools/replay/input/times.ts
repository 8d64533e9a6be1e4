import { DAY_MS } from '../../../core/clock.ts';
import { SetupError } from '../../../core/setup-error.ts';
import { copyOf } from '../../../core/text.ts';
import type { ReadOptions } from './entry.ts';

const MONTHS = ['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec'];
const [MINUTE_MS, QUARTER_HOUR_MS] = [60_000, 900_000];

const MAX_KNOWN = 256;

const STAMP =
  /^\[?(.{6,30}?\d)(?:T|:|,? +(?:@ |at )?)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s?([ap]m)? ?(?:(Z|UTC|GMT)|(?:UTC|GMT)?([+-])(\d\d):?(\d\d)?(?: [A-Z]{3,5})?)?\]?$/i;
// C's ctime puts the year last, as in `Sun Mar  6 22:56:30 2016`.
const CTIME = /^([A-Za-z ]+\d\d?) (\d\d:\S+(?: \S+)?) (\d{4})$/;
const YEAR_LAST = /^(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b/;

/** Reads the times of one file, as whole epoch milliseconds. */
export class Times {
  private readonly dateOrder: ReadOptions['dateOrder'];
  private readonly zone: Intl.DateTimeFormat | undefined;
  /** Whole seconds come again and again. The keys are copies, which keep no block of the log alive. */
  private readonly known = new Map<string, number>();
  private lastDate = { text: '', time: undefined as number | undefined };
  private lastOffsets = { quarter: Number.NaN, ms: [0] };
  private lastTime = 0;

  /** `samples` settle whether the day or the month comes first. */
  constructor({ dateOrder, timezone }: ReadOptions, samples: readonly string[] = []) {
    this.dateOrder = dateOrder ?? dateOrderOf(samples);
    this.zone = timezone
      ? new Intl.DateTimeFormat('en-US', { timeZone: timezone, timeZoneName: 'longOffset' })
      : undefined;
  }

  /** Undefined for what is no date and time. */
  read(text: string): number | undefined {
    const known = this.known.get(text);
    if (known !== undefined) return known;
    const time = this.parse(text);
    if (this.known.size >= MAX_KNOWN) this.known.clear();
    if (time !== undefined && time % 1000 === 0 && !this.zone) this.known.set(copyOf(text), time);
    return time;
  }

  private parse(text: string): number | undefined {
    const parts = STAMP.exec(text) ?? STAMP.exec(text.replace(CTIME, '$1 $3 $2'));
    if (parts === null) return fromEpoch(text);
    const [, date = '', h, m, s = 0, fraction = '', half, utc, sign, zoneH, zoneM = 0] = parts;
    if (date !== this.lastDate.text) this.lastDate = { text: date, time: this.midnightOf(date) };
    const hour = half ? (Number(h) % 12) + (half.toLowerCase() === 'pm' ? 12 : 0) : Number(h);
    if (this.lastDate.time === undefined || hour > 23 || Number(m) > 59 || Number(s) > 60) {
      return undefined;
    }
    const ms = Number(s) * 1000 + Number(fraction.slice(0, 3).padEnd(3, '0'));
    const local = this.lastDate.time + (hour * 60 + Number(m)) * MINUTE_MS + ms;
    if (sign) return local - offsetMs(sign, zoneH, zoneM);
    return utc || !this.zone ? local : this.fromZone(local, this.zone);
  }

  private midnightOf(date: string): number | undefined {
    const numbers = (date.match(/\d+/g) ?? []).map(Number);
    const words: string[] = date.toLowerCase().match(/[a-z]{3}/g) ?? [];
    const named = MONTHS.findIndex((month) => words.includes(month)) + 1;
    if (numbers.length !== (named ? 2 : 3)) return undefined;
    const [a = 0, b = 0, c = 0] = numbers;
    let [year, month, day] = [c, b, a];
    if (named) [year, month, day] = a > 31 ? [a, named, b] : [b, named, a];
    else if (a > 31 || this.dateOrder === 'ymd') [year, month, day] = [a, b, c];
    else if (this.dateOrder === 'mdy') [month, day] = [a, b];
    const time = Date.UTC(year < 100 ? 2000 + year : year, month - 1, day);
    const exists = new Date(time).getUTCMonth() === month - 1 && day <= 31;
    return exists && time > DAY_MS && year < 2200 ? time : undefined;
  }

  /** When the clocks go back, an hour comes twice: the one nearer to the last line is meant. */
  private fromZone(local: number, zone: Intl.DateTimeFormat): number {
    const quarter = Math.floor(local / QUARTER_HOUR_MS);
    if (quarter !== this.lastOffsets.quarter) {
      const at = (time: number): number => {
        const [, sign, hours, minutes] = /([+-])(\d\d):(\d\d)$/.exec(zone.format(time)) ?? [];
        return offsetMs(sign, hours, minutes);
      };
      const near = [at(local - DAY_MS), at(local + DAY_MS)];
      const fitting = near.filter((offset) => at(local - offset) === offset);
      this.lastOffsets = { quarter, ms: fitting.length > 0 ? fitting : near };
    }
    const [one = 0, other = one] = this.lastOffsets.ms.map((offset) => local - offset);
    const isNearer = Math.abs(one - this.lastTime) <= Math.abs(other - this.lastTime);
    this.lastTime = isNearer ? one : other;
    return this.lastTime;
  }
}

function offsetMs(sign = '+', hours: unknown = 0, minutes: unknown = 0): number {
  return (sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * MINUTE_MS;
}

/** Seconds, milliseconds, microseconds or nanoseconds, which their number of digits tells apart. */
function fromEpoch(text: string): number | undefined {
  const [, whole, fraction = ''] = /^([1-4]\d{9}(?:\d{3}){0,3})(?:[.,](\d+))?$/.exec(text) ?? [];
  return whole === undefined ? undefined : Number((whole + fraction).padEnd(13, '0').slice(0, 13));
}

function dateOrderOf(samples: readonly string[]): ReadOptions['dateOrder'] {
  const dates = samples.map((text) => YEAR_LAST.exec(text)).filter((date) => date !== null);
  const [first] = dates;
  if (first === undefined) return undefined;
  const mayBeYearFirst = ([, a = '', mark, b, c = '']: RegExpExecArray): boolean =>
    mark !== '.' && a.length === 2 && c.length === 2 && Number(b) <= 12 && Number(c) <= 31;
  if (dates.every(mayBeYearFirst)) {
    throw new SetupError([
      `the date ${first[0]} may be in any order: add --date-order dmy, mdy or ymd`,
    ]);
  }
  // Nobody writes the month first with dots.
  const dayFirst = first[2] === '.' || dates.some((date) => Number(date[1]) > 12);
  const monthFirst = dates.some((date) => Number(date[3]) > 12);
  if (dayFirst !== monthFirst) return dayFirst ? 'dmy' : 'mdy';
  throw new SetupError([
    `the date ${first[0]} may have its day or its month first: add --date-order dmy or --date-order mdy`,
  ]);
}
