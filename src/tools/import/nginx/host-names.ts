import type { Choice } from '../selection/choices.ts';
import { where } from '../selection/condition.ts';
import { hostPattern, type Pattern } from '../selection/pattern.ts';

/** `.example.com` stands for the name and all under it. */
export const spelledOut = (name: string): string[] =>
  name.startsWith('.') ? [name.slice(1), `*${name}`] : [name];

const RANKS: Partial<Record<Pattern['kind'], number>> = { is: 0, suffix: 1, prefix: 2 };

/** In nginx's order: whole names, then the longest with a * in front, then the longest with one behind. */
export function hostChoices<Outcome>(named: Iterable<[string, Outcome]>): Choice<Outcome>[] {
  const weight = (pattern: Pattern): number =>
    (RANKS[pattern.kind] ?? 0) * 1000 -
    (pattern.kind !== 'is' && 'text' in pattern ? pattern.text.length : 0);
  const sorted = [...named]
    .map(([name, outcome]) => ({ pattern: hostPattern(name), outcome }))
    .sort((a, b) => weight(a.pattern) - weight(b.pattern));
  return sorted.map(({ pattern, outcome }) => ({ when: where('host', [pattern]), outcome }));
}
