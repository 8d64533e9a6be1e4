import { formatMoney, toMillionths } from '../../core/money.ts';
import { offsetAt } from '../../core/time-zones.ts';

const LOCALE = 'en';
const whole = new Intl.NumberFormat(LOCALE, { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat(LOCALE, { notation: 'compact', maximumSignificantDigits: 3 });
const small = new Intl.NumberFormat(LOCALE, { maximumSignificantDigits: 2 });

const UNKNOWN = '–';

export const exact = (count: number): string => whole.format(count);

/** Tokens, or money to its last millionth. */
export const amount = (value: number, currency: string | undefined): string =>
  currency ? formatMoney(toMillionths(value), currency) : exact(value);

/** For tables, where money goes to the cent. Less than a cent is not rounded to nothing. */
export function roundedAmount(value: number, currency: string | undefined): string {
  if (currency === undefined) return exact(value);
  const isTiny = value !== 0 && Math.abs(value) < 0.01;
  const digits = isTiny ? { maximumSignificantDigits: 2 } : {};
  return value.toLocaleString(LOCALE, { style: 'currency', currency, ...digits });
}

export const brief = (value: number): string => (value < 10 ? small : compact).format(value);

export const total = (count: number): string => (count < 100_000 ? exact(count) : brief(count));

export const perSecond = (rate: number | null): string =>
  rate === null ? UNKNOWN : `${brief(rate)}/s`;

export function milliseconds(ms: number | null): string {
  if (ms === null) return UNKNOWN;
  return Math.round(ms) < 1000 ? `${brief(ms)} ms` : `${brief(ms / 1000)} s`;
}

/** Never rounds a few to none, or most to all. */
export function percent(share: number | null): string {
  if (share === null) return UNKNOWN;
  if (share > 0 && share < 0.01) return '<1%';
  if (share > 0.99 && share < 1) return '>99%';
  return `${Math.round(share * 100)}%`;
}

export function duration(ms: number): string {
  const seconds = Math.max(0, Math.ceil(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 2 * 3600) return `${Math.round(seconds / 60)} min`;
  if (seconds < 2 * 86_400) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86_400)} days`;
}

export const timeOfDay = (epochMs: number): string => new Date(epochMs).toTimeString().slice(0, 8);

/** In the browser's time zone. */
export function dayAndTime(time: number | string): string {
  const date = new Date(time);
  const local = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return `${local.toISOString().slice(0, 10)} ${timeOfDay(date.getTime())}`;
}

/** As a zone's clocks show it, to the minute. */
export const dayAndTimeIn = (zone: string, time: string): string =>
  new Date(Date.parse(time) + offsetAt(zone, Date.parse(time)))
    .toISOString()
    .slice(0, 16)
    .replace('T', ' ');

export const span = ({ from, to }: { from: string; to: string }): string =>
  `${dayAndTime(from)} to ${dayAndTime(to)}`;

export const signed = (count: number, currency?: string): string =>
  `${count < 0 ? '−' : '+'}${amount(Math.abs(count), currency)}`;

export const capitalised = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

/** As in `5 tokens` or `$5`. */
export const tokensOrMoney = (value: number, currency: string | undefined): string =>
  currency ? amount(value, currency) : counted(value, 'token');

/** What a field of tokens or money sends, given the number that was typed. */
export const sentAmount = (typed: number, currency: string | undefined): number | string =>
  currency ? amount(typed, currency) : typed;

export const counted = (count: number, noun: string): string =>
  `${exact(count)} ${noun}${count === 1 ? '' : 's'}`;
