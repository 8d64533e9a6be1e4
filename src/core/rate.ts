import { greatestCommonDivisor } from './arithmetic.ts';
import { MILLISECOND, SECOND } from './clock.ts';
import { parseSpan, type Span, UNIT_LENGTH, type Unit } from './duration.ts';
import { amountOf, formatMoney, type Money, parseMoney, refuseAmbiguousPoint } from './money.ts';

export const MAX_COUNT = 1e12;
const MAX_PERIOD = 10 * UNIT_LENGTH.year;
const MAX_TEXT_LENGTH = 100;

/** The period of what no time gives back: slots, and credits. */
export const FOR_EVER: Span = { unit: 'second', multiple: 2 ** 32, microseconds: 2 ** 32 * SECOND };

export interface Rate {
  /** Set for a rate in money, whose counts are millionths of this currency. */
  readonly currency?: string | undefined;
  /** Whole tokens in each period. `2.5/s` becomes 5 in 2 s. */
  readonly count: number;
  readonly period: Span;
  /** The count as written, which may have a fraction. */
  readonly writtenCount: number;
}

const RATE =
  /^(?<count>[\d.][\d.,_'’\s]*)(?<scale>[kmb](?![a-z]{2})|thousand|million|billion)?\s*(?<noun>r|reqs?|requests?|calls?|hits?|tokens?|times?|queries)?\s*(?:\/|\b(?:per|every|each|in|an?)\b)\s*(?<period>.+)$/i;
const AMOUNT_AND_PERIOD =
  /^(?<amount>.+?)(?:(?:\/|\b(?:per|every|each|in|an?)\b(?!\p{Sc}))\s*(?<period>.+))?$/iu;
const ABBREVIATED = /\s*[rqt]p([smhd])$/i;
const ZEROS: Record<string, number> = { k: 3, t: 3, m: 6, b: 9 };

/** Reads a rate as people write it. Throws a RangeError that says what to mend. */
export function parseRate(written: string): Rate {
  if (written.length > MAX_TEXT_LENGTH) {
    throw new RangeError(`a rate has at most ${MAX_TEXT_LENGTH} characters`);
  }
  const text = written.trim().replace(ABBREVIATED, ' r/$1');
  if (/^[\d.,_]+k?$/i.test(text)) {
    throw new RangeError(`"${text}" has no period: write ${text}/s or ${text}/min, for example`);
  }
  const rate = moneyRateIn(text) ?? tokenRateIn(text);
  if (rate.period.microseconds < MILLISECOND || rate.period.microseconds > MAX_PERIOD) {
    throw new RangeError(`the period in "${text}" must be between 1 ms and 10 years`);
  }
  return rate;
}

/** Undefined if it names no currency. Millionths are whole, so a fraction never stretches the period. */
function moneyRateIn(text: string): Rate | undefined {
  const { amount = '', period } = AMOUNT_AND_PERIOD.exec(text)?.groups ?? {};
  const money = parseMoney(amount);
  if (money === undefined) return undefined;
  if (period === undefined) {
    throw new RangeError(`"${text}" has no period: write ${text}/day, for example`);
  }
  const count = countOfMoney(money, 0);
  return { count, writtenCount: count, period: parseSpan(period), currency: money.currency };
}

/** Its millionths, if a limit can count them. Throws a RangeError if not. */
export function countOfMoney({ millionths, currency }: Money, least: number): number {
  if (millionths >= least && millionths <= MAX_COUNT) return millionths;
  const [from, to] = [least, MAX_COUNT].map((count) => formatMoney(count, currency));
  throw new RangeError(`the amount must be from ${from} to ${to}`);
}

function tokenRateIn(text: string): Rate {
  const { count, scale, noun, period } = RATE.exec(text)?.groups ?? {};
  if (count === undefined || period === undefined) {
    throw new RangeError(
      `"${text}" is not a rate: write a count and a period, such as 100/min or 5/10s`,
    );
  }
  // In nginx's notation, r/m, the m can only be a minute.
  const span = parseSpan(noun?.toLowerCase() === 'r' ? period.toLowerCase() : period);
  const [numerator, denominator] = parseCount(count.trim(), scale);
  const rate: Rate = {
    count: numerator,
    period: {
      unit: span.unit,
      multiple: span.multiple * denominator,
      microseconds: span.microseconds * denominator,
    },
    writtenCount: numerator / denominator,
  };
  if (!(rate.count <= MAX_COUNT)) throw new RangeError(`the count in "${text}" is above 10^12`);
  return rate;
}

const SHORT_UNITS: Partial<Record<Unit, string>> = { second: 's', minute: 'min', hour: 'h' };

export function formatRate(rate: Rate): string {
  const { multiple, unit } = rate.period;
  return `${amountOf(rate, rate.count)}/${multiple === 1 ? '' : multiple}${SHORT_UNITS[unit] ?? unit}`;
}

/** Gives the count as a fraction in its lowest terms. */
function parseCount(text: string, scale = ''): [numerator: number, denominator: number] {
  refuseAmbiguousPoint(text);
  const grouped = /^[1-9]\d{0,2}([.,_'’\s])\d{3}(\1\d{3})*$/.test(text);
  const digits = grouped ? text.replace(/\D/g, '') : text;
  const [, whole, decimals = ''] = /^(\d+|(?=\.))(?:[.,](\d{1,9}))?$/.exec(digits) ?? [];
  if (whole === undefined) throw new RangeError(`"${text}" is not a number`);

  const numerator = Number(`${whole}${decimals}e${ZEROS[scale.charAt(0).toLowerCase()] ?? 0}`);
  const denominator = 10 ** decimals.length;
  const common = greatestCommonDivisor(numerator, denominator);
  return [numerator / common, denominator / common];
}
