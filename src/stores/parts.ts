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
 * All or nothing, where no one atomic step reaches every limit: charges the narrowest part, then
 * the others, and refunds on a refusal.
 * It may refuse another request for an instant, and never admits too much.
 */
export async function decideInParts(
  charges: Part,
  parts: Part[],
  spend: boolean,
  decider: PartDecider,
): Promise<Decision> {
  const [narrowest, ...others] = parts as [Part, ...Part[]];
  const first = await decider.decide(narrowest, spend, false);
  // Retry-After is true only if every limit has had its say.
  const results = await Promise.allSettled(
    others.map((part) => decider.decide(part, spend, !first.allowed)),
  );
  const decisions = [
    first,
    ...results.map((result) => (result.status === 'fulfilled' ? result.value : undefined)),
  ];
  if (decisions.every((decision) => decision?.allowed))
    return join(charges, parts, decisions as Decision[]);

  const wasCharged = (i: number): boolean => first.allowed && decisions[i]?.allowed === true;
  parts.forEach((part, i) => {
    const decision = decisions[i] as Decision;
    if (spend && wasCharged(i)) decider.undo(refundsOf(part, decision), decision);
  });
  const failure = results.find((result) => result.status === 'rejected');
  if (failure) throw failure.reason;
  const uncharged = parts.map((part, i) =>
    wasCharged(i) ? decider.decide(part, spend, true) : decisions[i],
  );
  return join(charges, parts, (await Promise.all(uncharged)) as Decision[]);
}

/** What takes back the charges that an admitted request paid. */
export function refundsOf(charges: Part, { outcomes }: Decision): Charge[] {
  const paid = charges.filter(({ cost }, i) => cost > 0 && outcomes[i]?.allowed);
  return paid.map((charge) => ({ ...charge, cost: -charge.cost }));
}

export function join(charges: Part, parts: Part[], decisions: Decision[]): Decision {
  const all = parts.flat();
  const outcomes = decisions.flatMap((part) => part.outcomes.map((own) => ({ part, ...own })));
  return decide(
    charges.map((charge) => outcomes[all.indexOf(charge)] as Outcome),
    toMicroseconds(Math.max(...decisions.map(({ at }) => at))),
    decisions.some(({ degraded }) => degraded),
  );
}
