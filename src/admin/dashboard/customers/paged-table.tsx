import type { VNode } from 'preact';
import { api } from '../api.ts';
import { useAnswer } from '../hooks/use-answer.ts';
import { amendQuery, useRoute } from '../hooks/use-route.ts';
import { Pager } from '../parts/pager.tsx';
import { type Column, Table } from '../parts/table.tsx';
import type { Lists } from '../record-types.ts';

const PAGE_SIZE = '25';

interface Props<List extends keyof Lists> {
  readonly list: List;
  /** Narrows consumers to those of one tenant. */
  readonly tenant?: string | undefined;
  readonly columns: readonly Column<Lists[List]>[];
  idOf(row: Lists[List]): string;
}

/** One page of a list that the node keeps. Its search and its place are in the address, so Back returns to them. */
export function PagedTable<List extends keyof Lists>({
  list,
  tenant,
  columns,
  idOf,
}: Props<List>): VNode {
  const { search, after } = useRoute().query;
  const query = { tenant, search, after, limit: PAGE_SIZE };
  const { value, latest, error } = useAnswer(() => api.list(list, query), query);
  const none = search ? `No ${list} match the search.` : `There are no ${list}.`;
  return (
    <>
      {latest && (
        <Pager
          skipped={latest.skipped}
          shown={latest[list].length}
          total={latest.total}
          onPrevious={() => amendQuery({ after: latest.previous ?? undefined })}
          onNext={() => amendQuery({ after: latest.next ?? undefined })}
        />
      )}
      <Table
        columns={columns}
        rows={value?.[list]}
        error={error}
        idOf={idOf}
        none={value?.total ? `There are no more ${list}.` : none}
      />
    </>
  );
}
