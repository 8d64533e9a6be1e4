import type { VNode } from 'preact';
import { roundedAmount } from '../format.ts';
import { useNode } from '../hooks/use-node.ts';
import { SlicedTable } from '../parts/sliced-table.tsx';
import type { Column } from '../parts/table.tsx';
import { costOf, currencyOfLimit, type Total } from './totals.ts';

interface Props {
  /** The columns that name a row. */
  readonly first: readonly Column<Total>[];
  readonly rows: readonly Total[] | undefined;
  /** That of the models' costs. */
  readonly currency: string | undefined;
  readonly error: Error | undefined;
}

const count = (
  title: string,
  read: (row: Total) => number | undefined,
  currency?: string,
): Column<Total> => ({
  title,
  class: 'number',
  cell: (row) => roundedAmount(read(row) ?? 0, currency),
});

export function UsageTable({ first, rows, currency, error }: Props): VNode {
  const { limits } = useNode().status;
  const byLimit = (title: string, part: 'tokens' | 'spend' | 'overage'): Column<Total>[] =>
    [...new Set(rows?.flatMap((row) => [...row[part].keys()]))]
      .sort()
      .map((limit) =>
        count(
          `${title} of ${limit}`,
          (row) => row[part].get(limit),
          currencyOfLimit(limit, limits),
        ),
      );
  const columns = [
    ...first,
    count('Allowed', ({ allowed }) => allowed),
    count('Refused', ({ refused }) => refused),
    ...(rows?.some(({ cost }) => cost.size > 0) ? [count('Cost', costOf, currency)] : []),
    ...byLimit('Tokens', 'tokens'),
    ...byLimit('Spend', 'spend'),
    ...byLimit('Overage', 'overage'),
  ];
  return (
    <SlicedTable
      columns={columns}
      rows={rows}
      error={error}
      none="There is no usage in these days."
      idOf={({ name }) => name}
      pageSize={50}
      parameter="page"
    />
  );
}
