import type { VNode } from 'preact';
import { dayAndTime } from '../format.ts';
import { Name } from '../parts/names.tsx';
import type { Column } from '../parts/table.tsx';
import type { Ban } from '../record-types.ts';
import { BannedCaller } from './banned-caller.tsx';
import { type ListView, PagedTable } from './paged-table.tsx';
import type { Task } from './task-dialog.tsx';

export function BanList({ onTask, ...view }: ListView & { onTask(task: Task): void }): VNode {
  const columns: Column<Ban>[] = [
    { title: 'Caller', cell: (ban) => <BannedCaller ban={ban} /> },
    {
      title: 'Reason',
      cell: ({ limit, reason = '' }) =>
        limit ? `Refused by the limit ${limit}` : <Name text={reason} />,
    },
    { title: 'Until', cell: ({ until }) => dayAndTime(until) },
    {
      title: 'Actions',
      class: 'buttons',
      cell: (ban) => (
        <button type="button" onClick={() => onTask({ type: 'lift', ban })}>
          Lift ban
        </button>
      ),
    },
  ];
  return <PagedTable {...view} list="bans" columns={columns} idOf={({ id }) => id} />;
}
