import type { VNode } from 'preact';
import { useHasRole } from '../hooks/use-node.ts';
import { DialogButton } from '../parts/dialog-host.tsx';
import type { Customer } from '../record-types.ts';

/** Only an admin changes a customer's record, and nobody changes one that is in the policy file. */
export const useMayEdit = ({ source }: Customer): boolean =>
  useHasRole('admin') && source === 'api';

interface Props {
  readonly customer: Customer;
  readonly label: string;
  readonly subject?: string;
  readonly dialog: VNode;
}

export function EditButton({ customer, ...button }: Props): VNode | null {
  return useMayEdit(customer) ? <DialogButton {...button} needs="admin" /> : null;
}
