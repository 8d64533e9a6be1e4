import type { Balance, Change } from '../api-types.ts';
import { amount, duration, timeOfDay, tokensOrMoney } from '../format.ts';

const level = (tokens: number, currency: string | undefined): string =>
  tokens < 0 ? `${amount(-tokens, currency)} in debt` : `${amount(tokens, currency)} left`;

const movement = ({ before, after, repeated, currency }: Change): string =>
  `From ${level(before, currency)} to ${level(after, currency)}.${repeated ? ' An earlier try made this change, so it was not made again.' : ''}`;

export const resetText = (change: Change): string => `Reset. ${movement(change)}`;

export function topUpText(change: Change, asked: number, capacity: number): string {
  const { given = 0, before, currency } = change;
  const shown = (value: number): string => amount(value, currency);
  if (given === 0) return `Nothing was added: it was already full, at ${shown(capacity)}.`;
  const added =
    given < asked
      ? `Added ${shown(given)} of the ${shown(asked)}, as it holds at most ${shown(capacity)}.`
      : `Added ${tokensOrMoney(given, currency)}.`;
  const repaid = before < 0 ? ` ${shown(Math.min(given, -before))} went to its debt.` : '';
  return `${added}${repaid} ${movement(change)}`;
}

export function leftText({ remaining, capacity, debt, currency }: Balance): string {
  if (remaining === null || capacity === null) return 'Unlimited';
  const owed = debt > 0 ? `, ${level(-debt, currency)}` : '';
  return `${amount(remaining, currency)} of ${amount(capacity, currency)} left${owed}`;
}

export function extrasText({ overage, credits, currency }: Balance): string | undefined {
  if (credits !== undefined) return `Then credits: ${level(credits, currency)}`;
  return overage === undefined ? undefined : `Overage in this period: ${amount(overage, currency)}`;
}

export function refillText({ slots, resetMs }: Balance): string {
  if (slots) return 'Slots are freed as requests end';
  return resetMs > 0 ? `Full in ${duration(resetMs)}` : 'Nothing used';
}

export function planNote({ planSeenAt, planIsUnknown }: Balance): string | undefined {
  if (planSeenAt !== undefined)
    return `On the plan that its token named at ${timeOfDay(planSeenAt)}.`;
  return planIsUnknown
    ? 'No token of this caller was seen lately. If it has a plan, choose that above.'
    : undefined;
}
