import type { VNode } from 'preact';
import { api } from '../api.ts';
import { exact, roundedAmount, span } from '../format.ts';
import { sum } from '../history.ts';
import { useAnswer } from '../hooks/use-answer.ts';
import { useNode } from '../hooks/use-node.ts';
import { linkTo } from '../hooks/use-route.ts';
import { Card } from '../parts/card.tsx';
import { type Column, Table } from '../parts/table.tsx';
import type { Customer, UsageRow } from '../record-types.ts';
import { ModelCosts } from '../usage/model-costs.tsx';
import { currencyOfLimit, currencyOfRows, totalsBy } from '../usage/totals.ts';

const PERIODS = [
  ['current', 'This period'],
  ['previous', 'Last period'],
] as const;

interface Period {
  readonly title: string;
  /** A consumer has a row for each tenant that it was in. */
  readonly rows: readonly UsageRow[];
}

function periodCell({ title, rows }: Period): VNode {
  const { from, to } = rows[0] ?? {};
  return (
    <>
      {title}
      {from && to && <small>{span({ from, to })}</small>}
    </>
  );
}

function Charges({ rows }: Pick<Period, 'rows'>): VNode {
  const { limits } = useNode().status;
  const charged = new Set(
    rows.flatMap(({ tokens, spend }) => Object.keys({ ...tokens, ...spend })),
  );
  const lines = [...charged].sort().map((limit) => {
    const currency = currencyOfLimit(limit, limits);
    const total = (part: 'tokens' | 'spend' | 'overage' | 'credits'): number =>
      sum(rows.map((row) => row[part]?.[limit] ?? 0));
    const [overage, credits] = [total('overage'), total('credits')];
    return (
      <p key={limit}>
        {limit}: {roundedAmount(total(currency ? 'spend' : 'tokens'), currency)}
        {overage > 0 && <small>of which {roundedAmount(overage, currency)} overage</small>}
        {credits > 0 && <small>of which {roundedAmount(credits, currency)} from credits</small>}
      </p>
    );
  });
  return <>{lines}</>;
}

const count = (title: string, field: 'allowed' | 'refused'): Column<Period> => ({
  title,
  class: 'number',
  cell: ({ rows }) => exact(sum(rows.map((row) => row[field]))),
});

const COLUMNS: Column<Period>[] = [
  { title: 'Period', cell: periodCell },
  count('Allowed', 'allowed'),
  count('Refused', 'refused'),
];

export function UsageCard({ customer: { kind, name } }: { customer: Customer }): VNode {
  const ask = (): Promise<Period[]> =>
    Promise.all(
      PERIODS.map(async ([period, title]) => ({
        title,
        rows: (await api.usage({ period, by: kind, [kind]: name })).usage,
      })),
    );
  const { value, error } = useAnswer(ask, 'usage');
  const currency = currencyOfRows(value?.flatMap(({ rows }) => rows));
  const charges: Column<Period> = {
    title: currency ? 'Charged' : 'Tokens',
    cell: ({ rows }) => <Charges rows={rows} />,
  };
  const totals = (value ?? []).flatMap(({ title, rows }) => [
    ...totalsBy(rows, () => title).values(),
  ]);
  return (
    <Card
      id="periods"
      title="Usage"
      tools={<a href={linkTo('usage', { by: kind, name })}>By day</a>}
    >
      <Table
        columns={[...COLUMNS, charges]}
        rows={value}
        error={error}
        none=""
        idOf={({ title }) => title}
      />
      <ModelCosts
        first={{ title: 'Period', cell: (total) => total.name }}
        totals={totals}
        currency={currency}
      />
    </Card>
  );
}
