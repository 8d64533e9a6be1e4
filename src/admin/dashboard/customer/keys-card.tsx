import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { api } from '../api.ts';
import { dayAndTime } from '../format.ts';
import { useAction } from '../hooks/use-action.ts';
import { useNode } from '../hooks/use-node.ts';
import { Card } from '../parts/card.tsx';
import { ChangeDialog } from '../parts/dialog.tsx';
import { type Fields, Problem } from '../parts/form.tsx';
import { Tag } from '../parts/labels.tsx';
import { type Column, Table } from '../parts/table.tsx';
import { TimeField, timeIn } from '../parts/time-field.tsx';
import type { ApiKey, Customer, IssuedKey } from '../record-types.ts';
import { EditButton, useMayEdit } from './edit-button.tsx';
import { NewKey } from './new-key.tsx';

export function KeysCard({ customer }: { customer: Customer }): VNode {
  const { now } = useNode().status;
  const { run, isBusy, problem } = useAction();
  const [issued, setIssued] = useState<IssuedKey | undefined>(undefined);
  const hasExpired = ({ expiresAt }: ApiKey): boolean =>
    expiresAt !== null && Date.parse(expiresAt) <= now;
  const issue = async ({ expiresAt }: Fields): Promise<void> =>
    setIssued(await api.issueKey(customer, timeIn(expiresAt)));
  const revoke = async (id: string): Promise<void> => {
    await api.revokeKey(customer, id);
    setIssued((last) => (last?.id === id ? undefined : last));
  };

  const idCell = (key: ApiKey): VNode => (
    <>
      <code>{key.id}</code>
      {hasExpired(key) && <Tag tone="bad">expired</Tag>}
      {key.paused && <Tag tone="warn">paused</Tag>}
    </>
  );
  const actionsCell = (key: ApiKey): VNode => {
    const { id, paused } = key;
    const verb = paused ? 'Resume' : 'Pause';
    const revokeDialog = (
      <ChangeDialog title="Revoke the key" subject={id} verb="Revoke key" act={() => revoke(id)}>
        <p class="muted">No node will take a new request with it. This cannot be undone.</p>
      </ChangeDialog>
    );
    return (
      <>
        {!hasExpired(key) && (
          <button
            type="button"
            aria-label={`${verb}: ${id}`}
            aria-busy={isBusy}
            onClick={() => run(() => api.pauseKey(customer, id, !paused))}
          >
            {verb}
          </button>
        )}
        <EditButton customer={customer} label="Revoke" subject={id} dialog={revokeDialog} />
      </>
    );
  };
  const columns: Column<ApiKey>[] = [
    { title: 'Id', cell: idCell },
    {
      title: 'Issued',
      cell: ({ createdAt }) => (createdAt ? dayAndTime(createdAt) : 'In the policy file'),
    },
    { title: 'Expires', cell: ({ expiresAt }) => (expiresAt ? dayAndTime(expiresAt) : 'Never') },
    { title: 'Actions', class: 'buttons', isHidden: !useMayEdit(customer), cell: actionsCell },
  ];
  const issueDialog = (
    <ChangeDialog title="Issue a key to" subject={customer.name} verb="Issue" act={issue}>
      <TimeField label="Expiry" name="expiresAt" hint="Leave it empty for a key that lasts." />
    </ChangeDialog>
  );
  return (
    <Card
      id="keys"
      title="Keys"
      tools={<EditButton customer={customer} label="Issue a key" dialog={issueDialog} />}
    >
      {issued && <NewKey issued={issued} />}
      <Problem text={problem} />
      <Table columns={columns} rows={customer.keys} none="It has no keys." idOf={({ id }) => id} />
    </Card>
  );
}
