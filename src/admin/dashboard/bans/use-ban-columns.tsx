import type { VNode } from 'preact';
import { api } from '../api.ts';
import { dayAndTime } from '../format.ts';
import { useHasRole } from '../hooks/use-node.ts';
import { ChangeDialog } from '../parts/dialog.tsx';
import { DialogButton } from '../parts/dialog-host.tsx';
import { Name } from '../parts/names.tsx';
import type { Column } from '../parts/table.tsx';
import type { Ban } from '../record-types.ts';
import { BannedCaller } from './banned-caller.tsx';

function LiftDialog({ ban }: { ban: Ban }): VNode {
  return (
    <ChangeDialog title="Lift this ban?" verb="Lift" act={() => api.liftBan(ban.id)}>
      <BannedCaller ban={ban} />
      {ban.limit && <p class="muted">This also resets its usage of {ban.limit}.</p>}
    </ChangeDialog>
  );
}

export function useBanColumns(): Column<Ban>[] {
  return [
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
      isHidden: !useHasRole('support'),
      cell: (ban) => (
        <DialogButton
          label="Lift ban"
          needs={ban.isRange ? 'admin' : 'support'}
          dialog={<LiftDialog ban={ban} />}
        />
      ),
    },
  ];
}
