import type { VNode } from 'preact';
import { percent, roundedAmount } from '../format.ts';
import { Name } from '../parts/names.tsx';
import { SlicedTable } from '../parts/sliced-table.tsx';
import type { Column } from '../parts/table.tsx';
import { costOf, type Total } from './totals.ts';

interface Cost {
  readonly total: Total;
  readonly model: string;
  readonly cost: number;
}

interface Props {
  /** The column that names a customer or a period. */
  readonly first: Column<Total>;
  readonly totals: readonly Total[];
  readonly currency: string | undefined;
}

/** A row for each model of each total, the dearest first. It is left out where no call was priced. */
export function ModelCosts({ first, totals, currency }: Props): VNode | null {
  const rows = totals.flatMap((total) =>
    Array.from(total.cost, ([model, cost]) => ({ total, model, cost })).sort(
      (a, b) => b.cost - a.cost,
    ),
  );
  if (rows.length === 0) return null;
  const columns: Column<Cost>[] = [
    { title: first.title, cell: ({ total }) => first.cell(total) },
    { title: 'Model', cell: ({ model }) => <Name text={model} /> },
    { title: 'Cost', class: 'number', cell: ({ cost }) => roundedAmount(cost, currency) },
    { title: 'Share', class: 'number', cell: ({ total, cost }) => percent(cost / costOf(total)) },
  ];
  return (
    <>
      <h3>Cost by model</h3>
      <SlicedTable
        columns={columns}
        rows={rows}
        none=""
        idOf={({ total, model }) => `${total.name}\n${model}`}
        pageSize={20}
        parameter="models"
      />
    </>
  );
}
