import type { VNode } from 'preact';
import { api } from '../api.ts';
import { PlanField } from '../customer/plan-dialogs.tsx';
import { goTo } from '../hooks/use-route.ts';
import { ChangeDialog } from '../parts/dialog.tsx';
import { type Fields, TextField } from '../parts/form.tsx';
import type { CustomerKind } from '../record-types.ts';

export function AddDialog({ kind }: { kind: CustomerKind }): VNode {
  const add = async ({ name = '', ...settings }: Fields): Promise<void> => {
    await api.addCustomer({ kind, name }, settings);
    goTo(kind, { name });
  };
  return (
    <ChangeDialog title={`Add a ${kind}`} verb="Add" act={add}>
      <TextField label="Name" name="name" required />
      {kind === 'consumer' && (
        <TextField
          label="Tenant"
          name="tenant"
          hint="A plan that is counted by tenant needs one. A new name adds a tenant."
        />
      )}
      <PlanField none={kind === 'consumer' ? 'Its tenant’s, or none' : 'None'} />
    </ChangeDialog>
  );
}
