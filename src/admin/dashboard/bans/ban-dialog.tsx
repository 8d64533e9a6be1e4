import type { VNode } from 'preact';
import { api } from '../api.ts';
import { useHasRole } from '../hooks/use-node.ts';
import { ChangeDialog } from '../parts/dialog.tsx';
import { type Fields, TextField } from '../parts/form.tsx';
import type { CustomerName } from '../record-types.ts';

/** Without a customer, it asks for an address. */
export function BanDialog({ customer }: { customer?: CustomerName }): VNode {
  const addressLabel = useHasRole('admin') ? 'Address or range' : 'Address';
  const ban = (fields: Fields): Promise<void> =>
    api.ban({ ...(customer && { [customer.kind]: customer.name }), ...fields });
  return (
    <ChangeDialog
      title={customer ? 'Ban' : 'Ban an address'}
      subject={customer?.name}
      verb="Ban"
      act={ban}
    >
      {!customer && <TextField label={addressLabel} name="ip" required />}
      <TextField label="Duration" name="for" initial="1h" required />
      <TextField label="Reason" name="reason" placeholder="Optional" />
    </ChangeDialog>
  );
}
