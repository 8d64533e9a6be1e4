import { type Counted, parseMoney, unitMismatch } from './money.ts';
import { countOfMoney, MAX_COUNT } from './rate.ts';

/** What is left of a name without its letter case and word separators. */
export const lettersOf = (text: string): string => text.toLowerCase().replace(/[-_\s]/g, '');

/** Reads one of `choices`, in any letter case and with any word separator. */
export function readChoice<Choice extends string>(
  value: unknown,
  choices: readonly Choice[],
): Choice {
  const choice = choices.find((candidate) => lettersOf(candidate) === lettersOf(String(value)));
  if (choice === undefined) {
    throw new RangeError(`${JSON.stringify(value)} is not one of ${choices.join(', ')}`);
  }
  return choice;
}

/** So many tokens, or so many millionths of a currency. */
export interface Amount extends Counted {
  readonly count: number;
}

/** Reads a whole number of tokens, or money such as `$20`. */
export function readAmount(value: unknown, least: number): Amount {
  const money = typeof value === 'string' ? parseMoney(value) : undefined;
  return money
    ? { count: countOfMoney(money, least), currency: money.currency }
    : { count: readWholeNumber(value, least) };
}

/** Reads an amount in the unit of a limit, or in any if that is not known. Zero needs no unit. */
export function readCount(value: unknown, least: number, limit: Counted | undefined): number {
  const isBareNumber = limit?.currency !== undefined && Number(value) > 0;
  const amount = isBareNumber ? { count: Number(value) } : readAmount(value, least);
  const mismatch = limit && amount.count > 0 && unitMismatch(limit, amount);
  if (mismatch) throw new RangeError(mismatch);
  return amount.count;
}

/** Digits in a string count too, since that is how environment variables arrive. */
export function readWholeNumber(value: unknown, least: number, most = MAX_COUNT): number {
  const number =
    typeof value === 'string' && /^\d[\d_]*(\.00?|e\d+)?$/.test(value)
      ? Number(value.replaceAll('_', ''))
      : value;
  if (typeof number !== 'number' || !Number.isInteger(number) || number < least || number > most) {
    const shown = typeof value === 'number' ? value : JSON.stringify(value);
    const top = most === MAX_COUNT ? '10^12' : most;
    throw new RangeError(`must be a whole number from ${least} to ${top}, but is ${shown}`);
  }
  return number;
}

/** A list, one entry, or entries between commas. */
export function entriesOf(value: unknown): string[] {
  const entries = typeof value === 'string' ? value.split(',') : [value].flat();
  return entries.map((entry) => String(entry).trim());
}
