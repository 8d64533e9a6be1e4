import { type Choice, type Choices, changesNothing, simplified } from './choices.ts';
import { type Condition, compacted, covers, mayOverlap } from './condition.ts';
import { withHeadApart } from './head.ts';
import {
  canBeWritten,
  type Fit,
  oneOrAll,
  widest,
  writeMatch,
  writeMatches,
} from './written-match.ts';

/** The keys of a limit that say which requests it counts. */
export interface Scope {
  readonly keys: { match?: unknown; except?: unknown; costs?: unknown };
  /** False if the keys take in more requests than they should. They never take in fewer. */
  readonly isExact: boolean;
}

export const INEXACT =
  'match and except cannot say just which requests this applies to, so it applies to some more';

/**
 * Writes the requests whose outcome is true, or gives undefined if there are none. An exception to
 * an exception needs the order of `costs`, which a limit on concurrency cannot have.
 */
export function scopeOf(
  choices: Choices<boolean>,
  mayHaveCosts: boolean,
  fit: Fit = 'loose',
): Scope | undefined {
  const sifted = withHeadApart(simplified(relevant(choices)), false, true);
  const exact = simplified(widened(simplified(sifted))).map(({ when, outcome }) => ({
    when: compacted(when),
    outcome,
  }));
  if (!exact.some(({ outcome }) => outcome)) return undefined;
  const isWritable = exact.every(({ when }) => canBeWritten(when));
  const list = isWritable ? exact : simplified(writable(exact));
  const lifts = list.filter(({ when, outcome }) => !outcome && when.length > 0);
  const isOverruled = (lift: Choice<boolean>): boolean =>
    list
      .slice(0, list.indexOf(lift))
      .some(({ when, outcome }) => outcome && mayOverlap(when, lift.when));
  const overruled = lifts.filter(isOverruled);
  const exceptions = lifts.filter((lift) => !overruled.includes(lift)).map(({ when }) => when);
  const matches = widest(
    list.filter(({ outcome }) => outcome).map(({ when }) => when),
    covers,
  );

  const keys: Scope['keys'] = {};
  if (matches[0]?.length) keys.match = oneOrAll(writeMatches(matches, fit));
  if (exceptions.length > 0)
    keys.except = oneOrAll(writeMatches(widest(exceptions, covers), 'exact'));
  if (overruled.length > 0 && mayHaveCosts) keys.costs = costsOf(list, overruled);
  return { keys, isExact: isWritable && (mayHaveCosts || overruled.length === 0) };
}

/** A quick first cut: of hundreds of routes, most have nothing to do with one limit. */
function relevant(choices: Choices<boolean>): Choices<boolean> {
  const later: Condition[] = [];
  const kept = choices.toReversed().filter(({ when, outcome }) => {
    if (outcome) later.push(when);
    return outcome || when.length === 0 || later.some((other) => mayOverlap(when, other));
  });
  return kept.reverse();
}

/** Takes from each exception the clauses that it can do without. */
function widened(choices: Choices<boolean>): Choices<boolean> {
  const list = [...choices];
  for (const [i, { when, outcome }] of choices.entries()) {
    if (outcome || when.length < 2) continue;
    if (list.some((earlier, j) => j < i && covers(earlier.when, when))) continue;
    let kept = when;
    for (const clause of when) {
      const wider = { when: kept.filter((other) => other !== clause), outcome };
      if (wider.when.length === 0 || !changesNothing(list, i, wider)) continue;
      list[i] = wider;
      kept = wider.when;
    }
  }
  return list;
}

/** Errs towards limiting. */
function writable(choices: Choices<boolean>): Choices<boolean> {
  return choices
    .filter(({ when, outcome }) => outcome || canBeWritten(when))
    .map(({ when, outcome }) => ({
      when: [...new Map(when.map((clause) => [clause.field, clause])).values()],
      outcome,
    }));
}

function costsOf(list: Choices<boolean>, free: Choices<boolean>): unknown[] {
  const overrules = ({ when }: Choice<boolean>, i: number): boolean =>
    free.some((lift) => list.indexOf(lift) > i && mayOverlap(when, lift.when));
  return list
    .filter((choice, i) => (choice.outcome ? overrules(choice, i) : free.includes(choice)))
    .map(({ when, outcome }) => ({
      match: writeMatch(when, outcome ? 'loose' : 'exact'),
      cost: Number(outcome),
    }));
}
