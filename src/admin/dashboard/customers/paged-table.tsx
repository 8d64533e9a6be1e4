import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { api } from '../api.ts';
import { useAnswer } from '../hooks/use-answer.ts';
import { Pager } from '../parts/pager.tsx';
import { type Column, Table } from '../parts/table.tsx';
import type { Lists } from '../record-types.ts';

const PAGE_SIZE = '25';

export interface ListView {
  readonly search: string | undefined;
  /** Goes up when the list may have changed. */
  readonly version: number;
}

interface Props<List extends keyof Lists> extends ListView {
  readonly list: List;
  readonly columns: readonly Column<Lists[List]>[];
  idOf(row: Lists[List]): string;
}

export function PagedTable<List extends keyof Lists>({
  list,
  search,
  version,
  columns,
  idOf,
}: Props<List>): VNode {
  /** The `after` of each page but the first, up to the one that is shown. */
  const [starts, setStarts] = useState<string[]>([]);
  const query = { search, after: starts.at(-1), limit: PAGE_SIZE };
  const { value, error } = useAnswer(() => api.list(list, query), query, { version });
  const turn = (page: number): void => {
    if (page < starts.length) setStarts(starts.slice(0, page));
    else if (value?.next) setStarts([...starts, value.next]);
  };
  return (
    <>
      <Table
        columns={columns}
        rows={value?.[list]}
        error={error}
        idOf={idOf}
        none={search ? `No ${list} match the search.` : `There are no ${list}.`}
      />
      <Pager page={starts.length} hasNext={Boolean(value?.next)} onTurn={turn} />
    </>
  );
}
