import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { exact } from '../format.ts';
import { Pager } from '../parts/pager.tsx';
import { type Column, Table } from '../parts/table.tsx';
import type { Total } from './totals.ts';

const PAGE_SIZE = 50;

interface Props {
  /** The column that names a row. */
  readonly first: Column<Total>;
  readonly rows: readonly Total[] | undefined;
  readonly error: Error | undefined;
}

export function UsageTable({ first, rows, error }: Props): VNode {
  const [page, setPage] = useState(0);
  const end = (page + 1) * PAGE_SIZE;
  const shown = rows?.slice(end - PAGE_SIZE, end);
  const limits = [...new Set(shown?.flatMap(({ tokens }) => [...tokens.keys()]))].sort();
  const count = (title: string, read: (row: Total) => number | undefined): Column<Total> => ({
    title,
    class: 'number',
    cell: (row) => exact(read(row) ?? 0),
  });
  const columns = [
    first,
    count('Allowed', ({ allowed }) => allowed),
    count('Refused', ({ refused }) => refused),
    ...limits.map((limit) => count(`Tokens of ${limit}`, ({ tokens }) => tokens.get(limit))),
  ];
  return (
    <>
      <Table
        columns={columns}
        rows={shown}
        error={error}
        none="There is no usage in these days."
        idOf={({ name }) => name}
      />
      <Pager page={page} hasNext={end < (rows?.length ?? 0)} onTurn={setPage} />
    </>
  );
}
