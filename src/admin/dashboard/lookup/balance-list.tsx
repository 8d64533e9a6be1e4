import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Balance, Balances } from '../api-types.ts';
import { useSteadyList } from '../hooks/use-steady-list.ts';
import { BalanceRow, type Outcome, OutcomeNote } from './balance-row.tsx';

const idOf = ({ limit, key }: Balance): string => `${limit}\n${key}`;

const urgencyOf = ({ refuses, shadow, resetMs }: Balance): number =>
  refuses ? (shadow ? 2 : 3) : Number(resetMs > 0);

/** One for each bucket, with what refuses first. A key whose plan is unknown comes once for each plan. */
const ordered = (balances: readonly Balance[]): Balance[] =>
  balances
    .filter((balance, i) => balances.findIndex((first) => idOf(first) === idOf(balance)) === i)
    .sort((a, b) => urgencyOf(b) - urgencyOf(a));

export function BalanceList({
  answer: { balances, scope, degraded },
}: {
  answer: Balances;
}): VNode {
  const { items, handlers } = useSteadyList(ordered(balances), idOf);
  // Some rows are listed only while they refuse, so what a change did is kept here and outlasts its row.
  const [last, setLast] = useState<Outcome & { id?: string }>({});
  return (
    <>
      {degraded && (
        <p class="footnote">Redis is away: this is the node’s share, and cannot be changed.</p>
      )}
      {!items.some((balance) => idOf(balance) === last.id) && <OutcomeNote {...last} />}
      <ul id="balances" {...handlers}>
        {items.map((balance) => (
          <BalanceRow
            key={idOf(balance)}
            balance={balance}
            scope={scope}
            isFixed={degraded}
            outcome={idOf(balance) === last.id ? last : {}}
            onOutcome={(outcome) => setLast({ ...outcome, id: idOf(balance) })}
          />
        ))}
      </ul>
    </>
  );
}
