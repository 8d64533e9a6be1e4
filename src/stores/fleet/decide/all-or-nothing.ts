// Decides a request whose limits no single atomic step can reach, as when its keys are on different
// shards or it mixes sync modes. The request is split into parts, and a refusal refunds the others.

import { toMicroseconds } from '../../../core/clock.ts';
import { type Decision, decide, type Outcome, refundsOf } from '../../../core/decision.ts';
import type { Charge } from '../../../core/store.ts';

/** Those of a request's charges that one atomic step decides. */
export interface Part {
  readonly charges: readonly Charge[];
  decide(): Decision | Promise<Decision>;
  /** Its figures when the request is not admitted. */
  decline(): Decision | Promise<Decision>;
  /** Takes back what `decide` charged. A later call on the same part sees that. */
  undo(refunds: readonly Charge[], decision: Decision): void;
}

/**
 * The stages run in turn, and the parts of one stage together. Until a refund arrives, another
 * request may be refused for an instant, but too much is never admitted.
 */
export async function allOrNothing(
  charges: readonly Charge[],
  stages: readonly (readonly Part[])[],
): Promise<Decision> {
  const parts = stages.flat();
  const results: PromiseSettledResult<Decision>[] = [];
  for (const stage of stages) {
    results.push(...(await Promise.allSettled(stage.map((part) => part.decide()))));
    if (!results.every((result) => decisionIn(result)?.allowed)) break;
  }
  const decisions = parts.map((_, i) => decisionIn(results[i]));
  if (decisions.every((decision) => decision?.allowed)) {
    return join(charges, parts, decisions as Decision[]);
  }

  parts.forEach((part, i) => {
    const decision = decisions[i];
    if (decision?.allowed) part.undo(refundsOf(part.charges, decision), decision);
  });
  const failure = results.find((result) => result.status === 'rejected');
  if (failure) throw failure.reason;
  // Retry-After is true only if every part gives its figures, even those that were not tried.
  const figures = parts.map((part, i) =>
    decisions[i]?.allowed === false ? decisions[i] : part.decline(),
  );
  return join(charges, parts, await Promise.all(figures));
}

/** Groups charges, and puts first the group that fits the fewest requests. It is likeliest to refuse. */
export function narrowestFirst(
  charges: readonly Charge[],
  groupOf: (charge: Charge, i: number) => unknown,
): Charge[][] {
  const groups = new Map<unknown, Charge[]>();
  charges.forEach((charge, i) => {
    const group = groupOf(charge, i);
    const members = groups.get(group);
    if (members) members.push(charge);
    else groups.set(group, [charge]);
  });
  const widthOf = (group: Charge[]): number =>
    Math.min(
      ...group.map(({ limit, cost }) =>
        limit.shadow ? Number.MAX_VALUE : limit.capacity / (cost || 1),
      ),
    );
  return [...groups.values()].sort((a, b) => widthOf(a) - widthOf(b));
}

/** One decision for a request, from one for each of its parts. */
export function join(
  charges: readonly Charge[],
  parts: readonly Part[],
  decisions: readonly Decision[],
): Decision {
  const all = parts.flatMap((part) => part.charges);
  const outcomes = decisions.flatMap((part) => part.outcomes.map((own) => ({ part, ...own })));
  const outcomeOf = new Map(all.map((charge, i) => [charge, outcomes[i]]));
  return decide(
    charges.map((charge) => outcomeOf.get(charge) as Outcome),
    toMicroseconds(Math.max(...decisions.map(({ at }) => at))),
    decisions.some(({ degraded }) => degraded),
  );
}

const decisionIn = (result: PromiseSettledResult<Decision> | undefined): Decision | undefined =>
  result?.status === 'fulfilled' ? result.value : undefined;
