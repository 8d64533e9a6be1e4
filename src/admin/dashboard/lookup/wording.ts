import type { Balance, Change } from '../api-types.ts';
import { counted, duration, exact, timeOfDay } from '../format.ts';

const level = (tokens: number): string =>
  tokens < 0 ? `${exact(-tokens)} in debt` : `${exact(tokens)} left`;

const movement = ({ before, after, repeated }: Change): string =>
  `From ${level(before)} to ${level(after)}.${repeated ? ' An earlier try made this change, so it was not made again.' : ''}`;

export const resetText = (change: Change): string => `Reset. ${movement(change)}`;

export function topUpText(change: Change, asked: number, capacity: number): string {
  const { given = 0, before } = change;
  if (given === 0) return `Nothing was added: it was already full, at ${exact(capacity)}.`;
  const added =
    given < asked
      ? `Added ${exact(given)} of the ${exact(asked)}, as it holds at most ${exact(capacity)}.`
      : `Added ${counted(given, 'token')}.`;
  const repaid = before < 0 ? ` ${exact(Math.min(given, -before))} went to its debt.` : '';
  return `${added}${repaid} ${movement(change)}`;
}

export function leftText({ remaining, capacity, debt }: Balance): string {
  if (remaining === null || capacity === null) return 'Unlimited';
  return `${exact(remaining)} of ${exact(capacity)} left${debt > 0 ? `, ${exact(debt)} in debt` : ''}`;
}

export function extrasText({ overage, credits }: Balance): string | undefined {
  if (credits !== undefined) return `Then credits: ${level(credits)}`;
  return overage === undefined ? undefined : `Overage in this period: ${exact(overage)}`;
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
