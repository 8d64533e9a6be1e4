// Outside an exact route, a policy's GET takes HEAD too. In nginx's variables and Kong's routes it does not.

import { always, type Choices, chain } from './choices.ts';
import { type Clause, type Condition, mayOverlap, methodIn } from './condition.ts';
import { accepts, is } from './pattern.ts';

const takes = ({ field, patterns }: Clause, method: string): boolean =>
  field === 'method' && patterns.some((pattern) => accepts(pattern, method));

const lacksHead = (clause: Clause): boolean => takes(clause, 'GET') && !takes(clause, 'HEAD');

const withHead = (when: Condition): Condition =>
  when.map((clause) =>
    lacksHead(clause) ? { ...clause, patterns: [...clause.patterns, is('HEAD')] } : clause,
  );

/** The same choices, but HEAD is settled first where a `lenient` GET would take it from a `strict` choice. */
export function withHeadApart<Outcome>(
  choices: Choices<Outcome>,
  lenient: Outcome,
  strict: Outcome,
): Choices<Outcome> {
  const head = methodIn(['HEAD']);
  const takesTooMuch = choices.some(
    ({ when, outcome }, i) =>
      outcome === lenient &&
      when.some(lacksHead) &&
      choices
        .slice(i + 1)
        .some(
          (later) =>
            later.outcome === strict && mayOverlap([...head, ...withHead(when)], later.when),
        ),
  );
  if (!takesTooMuch) return choices;
  const widened = choices.map(({ when, outcome }) => ({ when: withHead(when), outcome }));
  return chain([{ when: head, outcome: choices }, ...always(widened)], (each) => each);
}
