import type { VNode } from 'preact';
import { BanDialog } from '../bans/ban-dialog.tsx';
import { BanTags } from '../bans/ban-tags.tsx';
import { PlanName } from '../customer/plan-name.tsx';
import { RemoveDialog } from '../customer/remove-dialog.tsx';
import { counted } from '../format.ts';
import { useHasRole } from '../hooks/use-node.ts';
import { DialogButton } from '../parts/dialog-host.tsx';
import { Tag } from '../parts/labels.tsx';
import { CustomerLink } from '../parts/names.tsx';
import type { Column } from '../parts/table.tsx';
import type { Customer, CustomerKind, Tenant } from '../record-types.ts';
import { PagedTable } from './paged-table.tsx';

const nameCell = (customer: Customer): VNode => (
  <>
    <strong>
      <CustomerLink kind={customer.kind} name={customer.name} />
    </strong>
    {customer.source === 'policy' && <Tag>read-only</Tag>}
    <BanTags customer={customer} />
  </>
);

const tenantCell = ({ tenant }: Customer): VNode =>
  tenant ? <CustomerLink kind="tenant" name={tenant} /> : <span class="muted">None</span>;

const actionsCell = (customer: Customer): VNode => (
  <>
    <DialogButton
      label="Ban"
      subject={customer.name}
      needs="support"
      dialog={<BanDialog customer={customer} />}
    />
    {customer.source === 'api' && (
      <DialogButton
        label="Remove"
        subject={customer.name}
        needs="admin"
        dialog={<RemoveDialog customer={customer} />}
      />
    )}
  </>
);

export function CustomerList({ kind, tenant }: { kind: CustomerKind; tenant?: string }): VNode {
  const isOfTenants = kind === 'tenant';
  const columns: Column<Customer>[] = [
    { title: 'Name', cell: nameCell },
    { title: 'Tenant', isHidden: isOfTenants || tenant !== undefined, cell: tenantCell },
    { title: 'Keys', isHidden: isOfTenants, cell: ({ keys = [] }) => counted(keys.length, 'key') },
    { title: 'Plan', cell: (customer) => <PlanName customer={customer} /> },
    { title: 'Actions', class: 'buttons', isHidden: !useHasRole('support'), cell: actionsCell },
  ];
  const ofRecords = columns.map((column) => ({
    ...column,
    cell: (row: Tenant) => column.cell({ ...row, kind }),
  }));
  return (
    <PagedTable list={`${kind}s`} tenant={tenant} columns={ofRecords} idOf={({ name }) => name} />
  );
}
