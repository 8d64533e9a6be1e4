import type { VNode } from 'preact';
import { amendQuery, useRoute } from '../hooks/use-route.ts';
import { Pager } from './pager.tsx';
import { Table, type TableProps } from './table.tsx';

interface Props<Row> extends TableProps<Row> {
  readonly pageSize: number;
  /** The parameter of the address that keeps its page. */
  readonly parameter: string;
}

/** Shows a page at a time of rows that are all at hand. */
export function SlicedTable<Row>({ pageSize, parameter, rows, ...table }: Props<Row>): VNode {
  const total = rows?.length ?? 0;
  const wanted = Number.parseInt(useRoute().query[parameter] ?? '', 10) || 1;
  const page = Math.max(1, Math.min(wanted, Math.ceil(total / pageSize)));
  const skipped = (page - 1) * pageSize;
  const shown = rows?.slice(skipped, skipped + pageSize);
  const turn = (step: number): void => amendQuery({ [parameter]: `${page + step}` });
  return (
    <>
      {total > pageSize && (
        <Pager
          skipped={skipped}
          shown={shown?.length ?? 0}
          total={total}
          onPrevious={() => turn(-1)}
          onNext={() => turn(1)}
        />
      )}
      <Table {...table} rows={shown} />
    </>
  );
}
