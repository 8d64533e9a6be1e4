import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { LimitStatus } from '../api-types.ts';
import { type History, outcomeCounter } from '../history.ts';
import { useNode } from '../hooks/use-node.ts';
import { useSteadyList } from '../hooks/use-steady-list.ts';
import { Card } from '../parts/card.tsx';
import { describeLimit, LimitRow } from './limit-row.tsx';
import { SPARKLINE_SECONDS } from './sparkline.tsx';

/** Up to this many need no filter or sorting. */
const FEW = 6;

type Order = 'policy' | 'refused' | 'allowed';

function sorted(limits: LimitStatus[], order: Order, history: History): LimitStatus[] {
  if (order === 'policy') return limits;
  // A limit that has really refused comes before any shadow.
  const rankOf = ({ shadow, refused }: LimitStatus): number =>
    Number(order === 'refused' && !shadow && refused > 0);
  return limits
    .map((limit) => ({
      limit,
      recent: history.rise(outcomeCounter(order, limit), SPARKLINE_SECONDS),
    }))
    .sort(
      (a, b) =>
        rankOf(b.limit) - rankOf(a.limit) || b.recent - a.recent || b.limit[order] - a.limit[order],
    )
    .map(({ limit }) => limit);
}

interface Props {
  readonly chosen: LimitStatus | undefined;
  onChoose(name: string): void;
}

export function LimitsPanel({ chosen, onChoose }: Props): VNode {
  const {
    status: { limits },
    history,
  } = useNode();
  const [filter, setFilter] = useState('');
  const [order, setOrder] = useState<Order>('refused');
  const isLong = limits.length > FEW || filter !== '';
  const matching = limits.filter((limit) =>
    `${limit.name} ${describeLimit(limit)}`.toLowerCase().includes(filter.trim().toLowerCase()),
  );
  const { items, handlers } = useSteadyList(
    sorted(matching, isLong ? order : 'policy', history),
    ({ name }) => name,
  );
  const tools = isLong && (
    <>
      <input
        type="search"
        aria-label="Filter limits"
        placeholder={`Filter ${limits.length} limits`}
        value={filter}
        onInput={({ currentTarget }) => setFilter(currentTarget.value)}
      />
      <select
        aria-label="Order of limits"
        value={order}
        onChange={({ currentTarget }) => setOrder(currentTarget.value as Order)}
      >
        <option value="refused">Most refused</option>
        <option value="allowed">Most allowed</option>
        <option value="policy">Policy order</option>
      </select>
      <button
        type="button"
        class="skip"
        onClick={() => document.getElementById('lookup-key')?.focus()}
      >
        Skip to the look-up
      </button>
    </>
  );
  return (
    <Card id="limits" title="Limits" scope="node" tools={tools}>
      <div class="scroller">
        <table>
          <thead>
            <tr>
              <th scope="col">Limit</th>
              <th scope="col" class="number">
                Allowed
              </th>
              <th scope="col" class="number">
                Refused
              </th>
              <th scope="col">Last minute</th>
              <th scope="col">Bucket fill, empty to full</th>
            </tr>
          </thead>
          <tbody {...handlers}>
            {items.map((limit) => (
              <LimitRow
                key={limit.name}
                limit={limit}
                isChosen={limit === chosen}
                onChoose={() => onChoose(limit.name)}
              />
            ))}
          </tbody>
        </table>
      </div>
      {items.length === 0 && (
        <p class="empty">
          {limits.length === 0 ? 'The policy has no limits.' : 'No limit matches the filter.'}
        </p>
      )}
    </Card>
  );
}
