// Reads single values as logs write them.
import { MAX_COUNT } from '../../../core/rate.ts';

export const REQUEST_LINE = /^[A-Z][A-Z-]* +(?:\/\S*|https?:\/\/\S+)(?: |$)/;

export const methodIn = (requestLine: string): string =>
  requestLine.startsWith('GET ') ? 'GET' : requestLine.slice(0, requestLine.indexOf(' '));

export function targetIn(requestLine: string): string {
  let start = requestLine.indexOf(' ');
  while (requestLine[start] === ' ') start++;
  const end = requestLine.indexOf(' ', start);
  return requestLine.slice(start, end === -1 ? undefined : end);
}

const PLAIN_COUNT = /^\d{1,9}$/;
const UNITS_MS: Record<string, number> = { ns: 1e-6, µs: 1e-3, us: 1e-3, ms: 1, s: 1000 };

/** Logs write a dash for what a request did not have. */
export function given(text: string | undefined): string | undefined {
  return text === '' || text === '-' ? undefined : text;
}

/** Undoes the escapes of nginx and Apache, and gives one character for each byte. */
export function asSent(logged: string): string {
  if (!/[\\\u0080-\uffff]/.test(logged)) return logged;
  return Buffer.from(logged)
    .toString('latin1')
    .replace(
      /\\(?:x([\da-f]{2})|(["\\]))/gi,
      (_, hex: string, itself?: string) => itself ?? String.fromCharCode(Number.parseInt(hex, 16)),
    );
}

/** In whole milliseconds. `unitMs` is for a number that names no unit. */
export function readDuration(text: string, unitMs: number): number | undefined {
  if (PLAIN_COUNT.test(text)) return Math.round(Number(text) * unitMs);
  const [, minutes = 0, number, unit = ''] =
    /^\+?(?:(\d+)m)?([\d.]+(?:e[+-]?\d+)?) ?([nµum]?s)?$/i.exec(text.replace(',', '.')) ?? [];
  const ms = Math.round(Number(minutes) * 60_000 + Number(number) * (UNITS_MS[unit] ?? unitMs));
  return Number.isFinite(ms) ? ms : undefined;
}

/** NaN for anything but an amount of money, which may have a currency's sign. */
export function readAmount(logged: string, decimalMark: string): number {
  const text = logged
    .normalize('NFKC')
    .replace(/^\p{Sc}\s*|\s*\p{Sc}$/u, '')
    .replace(decimalMark, '.');
  return /^(\d+\.?\d*|\.\d+)(e[+-]?\d\d?)?$/i.test(text) ? Number(text) : Number.NaN;
}

/** NaN for anything but a whole number, which may have thousands separators. */
export function readWholeCost(logged: string, decimalMark: string): number {
  if (PLAIN_COUNT.test(logged)) return Number(logged);
  const text = logged.normalize('NFKC');
  const [, separator] = /^[1-9]\d{0,2}([.,'’_\s])\d{3}(\1\d{3})*$/.exec(text) ?? [];
  const isGrouped = separator !== undefined && separator !== decimalMark;
  const digits = isGrouped ? text.replace(/\D/g, '') : text;
  const isPlain = /^\+?\d+([.,]00?|([.,]\d+)?e\+?\d+)?$/i.test(digits);
  const cost = isPlain ? Number(digits.replace(',', '.')) : Number.NaN;
  return Number.isInteger(cost) && cost <= MAX_COUNT ? cost : Number.NaN;
}
