// Money as a limit's unit. It is counted in whole millionths of a currency, and is read and shown as money.

const MILLION = 1e6;

export interface Money {
  readonly millionths: number;
  /** Its ISO 4217 code, such as USD. */
  readonly currency: string;
}

/** Anything that counts in a currency, or in tokens if it has none. */
export interface Counted {
  readonly currency?: string | undefined;
}

const SIGNS: Readonly<Record<string, string>> = { USD: '$', EUR: '€', GBP: '£', INR: '₹' };
const ZEROS: Readonly<Record<string, number>> = { k: 3, m: 6 };
const MARK = String.raw`[a-z]{0,2}\p{Sc}|[a-z]{3}|dollars?|euros?`;
const MONEY = new RegExp(
  String.raw`^(?<minus>-)?\s*(?<before>${MARK})?\s*(?<number>-?[\d.][\d.,_'’\s]*?)\s*(?<scale>[km])??\s*(?<after>${MARK})?$`,
  'iu',
);
const SPELLINGS: Readonly<Record<string, string>> = { US$: 'USD', DOLLAR: 'USD', EURO: 'EUR' };

let knownCodes: ReadonlySet<string> | undefined;

/** Undefined for a word that is no currency, such as `req`. */
function currencyOf(mark: string): string | undefined {
  const word = mark.toUpperCase();
  const named =
    SPELLINGS[word.replace(/S$/, '')] ?? Object.keys(SIGNS).find((code) => SIGNS[code] === word);
  if (named) return named;
  if (/\p{Sc}/u.test(mark)) {
    throw new RangeError(`"${mark}" may be one of several currencies: use a code, as in 500 JPY`);
  }
  knownCodes ??= new Set(Intl.supportedValuesOf('currency'));
  return knownCodes.has(word) ? word : undefined;
}

/** Undefined for text that names no currency. Throws a RangeError for an amount that is unclear. */
export function parseMoney(written: string): Money | undefined {
  const text = written.trim();
  const parts = (text.length <= 100 && MONEY.exec(text)?.groups) || {};
  const { minus, before, number = '', scale = '', after } = parts;
  const currencies = [before, after].flatMap((mark) => (mark ? [currencyOf(mark)] : []));
  const [currency] = currencies;
  if (currency === undefined || currencies.includes(undefined)) return undefined;
  if (currencies.some((other) => other !== currency)) {
    throw new RangeError(`"${text}" names two currencies: keep only the code, as in 500 CAD`);
  }
  const millionths = millionthsOf(number.replace(/^-/, ''), ZEROS[scale.toLowerCase()] ?? 0);
  return { millionths: minus || number.startsWith('-') ? 0 - millionths : millionths, currency };
}

/** `1.500` is one and a half in some countries, and fifteen hundred in others. */
export function refuseAmbiguousPoint(number: string): void {
  if (!/^[1-9]\d{0,2}\.\d{3}$/.test(number)) return;
  throw new RangeError(
    `"${number}" may be a decimal or have a thousands separator: write ${number.replace('.', '')} or ${number}0`,
  );
}

function millionthsOf(number: string, zeros: number): number {
  refuseAmbiguousPoint(number);
  const [, whole, , decimals = ''] =
    /^(\d+|[1-9]\d{0,2}([,_'’\s])\d{3}(?:\2\d{3})*|(?=\.))(?:\.(\d+))?$/.exec(number) ?? [];
  if (whole === undefined) {
    throw new RangeError(`"${number}" is not a clear amount: use a decimal point, as in 1500.25`);
  }
  const places = decimals.replace(/0+$/, '');
  if (places.length > 6 + zeros) throw new RangeError(`"${number}" is finer than a millionth`);
  return Number(`${whole.replace(/\D/g, '') || 0}${places}e${6 + zeros - places.length}`);
}

/** Exact, as in `$500`, `$1,500.25` or `0.000012 CHF`. `parseMoney` reads it back. */
export function formatMoney(millionths: number, currency: string): string {
  const size = Math.abs(Math.round(millionths));
  const whole = String(Math.floor(size / MILLION)).replace(/\B(?=(\d{3})+$)/g, ',');
  let decimals = String(size % MILLION)
    .padStart(6, '0')
    .replace(/0+$/, '');
  // Three decimals would look like a thousands separator.
  if (decimals.length === 1 || (decimals.length === 3 && whole !== '0')) decimals += '0';
  const [number, sign] = [decimals ? `${whole}.${decimals}` : whole, SIGNS[currency]];
  return `${millionths < 0 ? '-' : ''}${sign ? `${sign}${number}` : `${number} ${currency}`}`;
}

/** A count of a limit as text: money for a limit in money, and otherwise the plain number. */
export const amountOf = ({ currency }: Counted, count: number): string =>
  currency === undefined ? `${count}` : formatMoney(count, currency);

export const fromMillionths = (millionths: number): number => millionths / MILLION;

export const toMillionths = (amount: number): number => Math.round(amount * MILLION);

/** A count of a limit as JSON has it. Money is in units of its currency, so $1.50 is 1.5. */
export const numberOf = ({ currency }: Counted, count: number): number =>
  currency === undefined ? count : fromMillionths(count);

/** For the fronts that never see a model's answer. */
export const CANNOT_PRICE =
  'is in money, and only the gateway can price a call: count requests or tokens, or use the gateway with prices';

/** Why an amount cannot serve a limit, if the two are in different units. */
export function unitMismatch(limit: Counted, amount: Counted): string | undefined {
  if (limit.currency === amount.currency) return undefined;
  if (limit.currency === undefined)
    return 'is money, but the limit counts tokens: write a plain number';
  const fault = amount.currency === undefined ? 'has no currency' : `is in ${amount.currency}`;
  const example = formatMoney(20 * MILLION, limit.currency);
  return `${fault}, but the limit counts ${limit.currency}: write it as in ${example}`;
}

/** The name under which the usage history keeps what calls to a model cost. No limit may end like it. */
export const modelCostName = (model: string): string =>
  // An export takes names of up to 200 characters, and PostgreSQL's JSON no null or half of a surrogate pair.
  `${model.slice(0, 180).replace(/[\p{Cc}\p{Cs}]/gu, '\ufffd')} (model cost)`;

/** Undefined for a name that `modelCostName` did not give. */
export const modelOfCostName = (name: string): string | undefined =>
  /^(.*) \(model cost\)$/s.exec(name)?.[1];
