import { UNIT_LENGTH, type Unit } from '../../core/duration.ts';
import { hasSlots, type Limit } from '../../core/limit.ts';
import type { Rule } from '../../policy/rule.ts';

/** A limit as an operator reads it. */
export interface LimitOutline {
  readonly name: string;
  readonly algorithm: string;
  readonly summary: string;
  readonly by: string[];
  readonly shadow: boolean;
  readonly plans: string[];
}

const UNITS: [Unit, string][] = [
  ['week', 'week'],
  ['day', 'day'],
  ['hour', 'h'],
  ['minute', 'min'],
  ['second', 's'],
];

export function outlineOf(rule: Rule): LimitOutline {
  const { name, algorithm, shadow } = rule.limit;
  const plans = [...rule.plans.keys()];
  return { name, algorithm, summary: summaryOf(rule.limit), by: partNames(rule), shadow, plans };
}

export function partNames({ by }: Rule): string[] {
  return by.map(({ kind, name }) => (name ? `${kind}:${name}` : kind));
}

function summaryOf(limit: Limit): string {
  const { algorithm, count, capacity, queue } = limit;
  if (hasSlots(limit)) return `${capacity} in flight`;
  const burst = algorithm === 'token-bucket' && capacity !== count ? `, burst ${capacity}` : '';
  return `${count}/${periodOf(limit)}${burst}${queue > 0 ? `, queue ${queue}` : ''}`;
}

function periodOf({ id, period }: Limit): string {
  const spelt = (multiple: number, word: string): string =>
    `${multiple === 1 ? '' : multiple}${word}`;
  // Only the id tells a calendar's month from 30 days.
  const [, multiple, calendarUnit] = /:fw(\d+)([a-z]+)@/.exec(id) ?? [];
  if (calendarUnit) return spelt(Number(multiple), calendarUnit);
  const [unit, word] = UNITS.find(([each]) => period % UNIT_LENGTH[each] === 0) ?? ['ms', 'ms'];
  return spelt(period / UNIT_LENGTH[unit], word);
}
