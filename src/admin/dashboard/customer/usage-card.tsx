import type { VNode } from 'preact';
import { api } from '../api.ts';
import { exact, span } from '../format.ts';
import { sum } from '../history.ts';
import { useAnswer } from '../hooks/use-answer.ts';
import { linkTo } from '../hooks/use-route.ts';
import { Card } from '../parts/card.tsx';
import { type Column, Table } from '../parts/table.tsx';
import type { Customer, UsageRow } from '../record-types.ts';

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

function tokensCell({ rows }: Period): VNode[] {
  const limits = new Set(rows.flatMap(({ tokens }) => Object.keys(tokens)));
  return [...limits].sort().map((limit) => {
    const total = (part: 'tokens' | 'overage' | 'credits'): number =>
      sum(rows.map((row) => row[part]?.[limit] ?? 0));
    return (
      <p key={limit}>
        {limit}: {exact(total('tokens'))}
        {total('overage') > 0 && <small>of which {exact(total('overage'))} overage</small>}
        {total('credits') > 0 && <small>of which {exact(total('credits'))} from credits</small>}
      </p>
    );
  });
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
  { title: 'Tokens', cell: tokensCell },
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
  return (
    <Card
      id="periods"
      title="Usage"
      tools={<a href={linkTo('usage', { by: kind, name })}>By day</a>}
    >
      <Table columns={COLUMNS} rows={value} error={error} none="" idOf={({ title }) => title} />
    </Card>
  );
}
