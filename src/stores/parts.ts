import { toMicroseconds } from '../core/clock.ts';
import { type Decision, decide, type Outcome } from '../core/decision.ts';
import type { Charge } from '../core/store.ts';

type Part = readonly Charge[];

/** Decides on one part of a request at a time. */
export interface PartDecider {
  decide(part: Part, spend: boolean, refusedElsewhere: boolean): Promise<Decision>;
  /** Takes back what `decision` charged. A later call on the same part sees that. */
  undo(refunds: Part, decision: Decision): void;
}

/** Groups charges, narrowest first: a refusal most likely comes there, and touches the fewest others. */
export function partsOf(charges: Part, groupOf: (charge: Charge, i: number) => unknown): Part[] {
  const groups = new Map<unknown, Charge[]>();
  charges.forEach((charge, i) => {
    const group = groupOf(charge, i);
    groups.set(group, [...(groups.get(group) ?? []), charge]);
  });
  const widthOf = (part: Part): number =>
    Math.min(
      ...part.map(({ limit, cost }) =>
        limit.shadow ? Number.MAX_VALUE : limit.capacity / (cost || 1),
      ),
    );
  return [...groups.values()].sort((a, b) => widthOf(a) - widthOf(b));
}

/**
 * All or nothing, where no one atomic step reaches every limit: charges part by part, and refunds
 * on a refusal. It may refuse another request for an instant, and never admits too much.
 */
export async function decideInParts(
  charges: Part,
  parts: Part[],
  spend: boolean,
  decider: PartDecider,
): Promise<Decision> {
  const admitted: Decision[] = [];
  const undoAll = (): void => {
    for (const [i, decision] of spend ? admitted.entries() : []) {
      decider.undo(refundsOf(parts[i] as Part, decision), decision);
    }
  };
  for (const part of parts) {
    const decision = await decider.decide(part, spend, false).catch((error) => {
      undoAll();
      throw error;
    });
    if (!decision.allowed) {
      undoAll();
      // Retry-After is true only if every limit has had its say.
      const all = parts.map((other) =>
        other === part ? decision : decider.decide(other, spend, true),
      );
      return join(charges, parts, await Promise.all(all));
    }
    admitted.push(decision);
  }
  return join(charges, parts, admitted);
}

/** What takes back the charges that an admitted request paid. */
export function refundsOf(charges: Part, { outcomes }: Decision): Charge[] {
  const paid = charges.filter(({ cost }, i) => cost > 0 && outcomes[i]?.allowed);
  return paid.map((charge) => ({ ...charge, cost: -charge.cost }));
}

export function join(charges: Part, parts: Part[], decisions: Decision[]): Decision {
  const all = parts.flat();
  const outcomes = decisions.flatMap((decision) => decision.outcomes);
  return decide(
    charges.map((charge) => outcomes[all.indexOf(charge)] as Outcome),
    toMicroseconds(Math.max(...decisions.map(({ at }) => at))),
    decisions.some(({ degraded }) => degraded),
  );
}
