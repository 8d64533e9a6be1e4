import { ALWAYS, both, type Condition, covers, mayOverlap, TooComplexError } from './condition.ts';

const MAX_CHOICES = 20_000;

export interface Choice<Outcome> {
  readonly when: Condition;
  readonly outcome: Outcome;
}

/**
 * The first whose condition holds is taken, and the last always holds. Servers, locations, maps
 * and Kong's routes all come down to this.
 */
export type Choices<Outcome> = readonly Choice<Outcome>[];

export const always = <Outcome>(outcome: Outcome): Choices<Outcome> => [{ when: ALWAYS, outcome }];

export function mapOutcomes<From, To>(
  choices: Choices<From>,
  change: (outcome: From) => To,
): Choices<To> {
  return choices.map(({ when, outcome }) => ({ when, outcome: change(outcome) }));
}

/** Makes one choice, and then another that depends on it. */
export function chain<From, To>(
  choices: Choices<From>,
  next: (outcome: From) => Choices<To>,
): Choices<To> {
  const chained: Choice<To>[] = [];
  for (const first of choices) {
    for (const { when, outcome } of next(first.outcome)) {
      if (mayOverlap(first.when, when)) chained.push({ when: both(first.when, when), outcome });
    }
    if (chained.length > MAX_CHOICES) throw new TooComplexError();
  }
  return chained;
}

/** Drops each choice that makes no difference. Outcomes are compared with `===`. */
export function simplified<Outcome>(choices: Choices<Outcome>): Choices<Outcome> {
  const [first] = choices;
  if (first && choices.every(({ outcome }) => outcome === first.outcome)) {
    return always(first.outcome);
  }
  const kept: Choice<Outcome>[] = [];
  for (const choice of choices) {
    if (!kept.some(({ when }) => covers(when, choice.when))) kept.push(choice);
  }
  for (let i = kept.length - 2; i >= 0; i--) {
    const [choice] = kept.splice(i, 1) as [Choice<Outcome>];
    if (!changesNothing(kept, i, choice)) kept.splice(i, 0, choice);
  }
  return kept;
}

/** The same, with outcomes compared by their JSON. */
export function simplifiedByValue<Outcome>(choices: Choices<Outcome>): Choices<Outcome> {
  const known = new Map<string, Outcome>();
  return simplified(
    mapOutcomes(choices, (outcome) => {
      const text = JSON.stringify(outcome);
      if (!known.has(text)) known.set(text, outcome);
      return known.get(text) as Outcome;
    }),
  );
}

/** The different outcomes, in the order in which they first come. */
export const outcomesOf = <Outcome>(choices: Choices<Outcome>): Outcome[] => [
  ...new Set(choices.map(({ outcome }) => outcome)),
];

/** Whether every request would have the same outcome with `added` put in at `index`. */
export function changesNothing<Outcome>(
  choices: Choices<Outcome>,
  index: number,
  added: Choice<Outcome>,
): boolean {
  return choices.every((later, j) => {
    if (j < index || later.outcome === added.outcome) return true;
    if (!mayOverlap(added.when, later.when)) return true;
    const contested = both(added.when, later.when);
    // What covers it is most often just before it.
    return choices.findLast(({ when }, k) => k < j && covers(when, contested)) !== undefined;
  });
}
