import type { Counter, Counters } from './counters.ts';
import type { Consumer, Route } from './declared.ts';

/** For each counter that a consumer has its own numbers in, the counter that gives them. */
export type OwnNumbers = ReadonlyMap<Counter, Counter>;

/**
 * A consumer's instance is best written as its own numbers in the limits that it displaces. That is
 * the same only if each stands in for one counter, on all of its routes, with no new period.
 */
export function ownNumbersOf(
  consumer: Consumer,
  keyed: readonly Route[],
  counters: Counters,
): OwnNumbers | undefined {
  const pairs = new Map<Counter | undefined, Counter | undefined>();
  for (const route of keyed) {
    const [usual, own] = [undefined, consumer].map(
      (who) => counters.ofHolder(route, who).at(-1)?.outcome,
    );
    if (pairs.has(usual) && pairs.get(usual) !== own) return undefined;
    pairs.set(usual, own);
  }
  const numbers = new Map<Counter, Counter>();
  for (const [usual, own] of pairs) {
    if (usual === own) continue;
    if (!usual || !own || !canStandIn(own, usual) || [...numbers.values()].includes(own))
      return undefined;
    numbers.set(usual, own);
  }
  return numbers;
}

function canStandIn(own: Counter, usual: Counter): boolean {
  const traits = ({ by, quota }: Counter): string =>
    JSON.stringify([by, quota.algorithm, quota.refusal, quota.path]);
  return (
    usual.by.join() === 'consumer' &&
    traits(own) === traits(usual) &&
    [...own.quota.rates.keys()].every((period) => usual.quota.rates.has(period))
  );
}
