import type { VNode } from 'preact';
import { api } from '../api.ts';
import { ChangeDialog } from '../parts/dialog.tsx';
import type { CustomerName } from '../record-types.ts';

interface Props {
  readonly customer: CustomerName;
  onRemoved?(): void;
}

export function RemoveDialog({ customer, onRemoved }: Props): VNode {
  const remove = (): Promise<void> => api.removeCustomer(customer).then(onRemoved);
  return (
    <ChangeDialog
      title={`Remove the ${customer.kind}`}
      subject={customer.name}
      verb="Remove"
      act={remove}
    >
      <p class="muted">
        {customer.kind === 'consumer'
          ? 'Its keys stop working.'
          : 'It must have no consumers left.'}{' '}
        Any credits are lost, and its usage history is kept.
      </p>
    </ChangeDialog>
  );
}
