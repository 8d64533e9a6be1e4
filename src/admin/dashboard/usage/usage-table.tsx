import type { VNode } from 'preact';
import { exact } from '../format.ts';
import { SlicedTable } from '../parts/sliced-table.tsx';
import type { Column } from '../parts/table.tsx';
import type { Total } from './totals.ts';

interface Props {
  /** The columns that name a row. */
  readonly first: readonly Column<Total>[];
  readonly rows: readonly Total[] | undefined;
  readonly error: Error | undefined;
}

const count = (title: string, read: (row: Total) => number | undefined): Column<Total> => ({
  title,
  class: 'number',
  cell: (row) => exact(read(row) ?? 0),
});

export function UsageTable({ first, rows, error }: Props): VNode {
  const byLimit = (title: string, part: 'tokens' | 'overage'): Column<Total>[] =>
    [...new Set(rows?.flatMap((row) => [...row[part].keys()]))]
      .sort()
      .map((limit) => count(`${title} of ${limit}`, (row) => row[part].get(limit)));
  const columns = [
    ...first,
    count('Allowed', ({ allowed }) => allowed),
    count('Refused', ({ refused }) => refused),
    ...byLimit('Tokens', 'tokens'),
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
