import type { VNode } from 'preact';
import { api } from '../api.ts';
import { Card } from '../parts/card.tsx';
import { ChangeDialog } from '../parts/dialog.tsx';
import { CodeField, type Fields } from '../parts/form.tsx';
import { Name } from '../parts/names.tsx';
import { type Column, Table } from '../parts/table.tsx';
import type { Customer } from '../record-types.ts';
import { EditButton } from './edit-button.tsx';
import { isJsonObject, patchBetween } from './merge-patch.ts';

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function MetadataDialog({ customer }: { customer: Customer }): VNode {
  const save = ({ metadata = '{}' }: Fields): Promise<void> => {
    const wanted = parsed(metadata);
    if (!isJsonObject(wanted))
      throw new Error('metadata: must be a JSON object, such as {"billingId": "cus_1"}');
    return api.patchCustomer(customer, { metadata: patchBetween(customer.metadata, wanted) });
  };
  return (
    <ChangeDialog title="Edit the metadata of" subject={customer.name} verb="Save" act={save}>
      <CodeField
        label="Fields"
        name="metadata"
        initial={JSON.stringify(customer.metadata, null, 2)}
        hint="Up to 4 KiB of JSON. It goes into usage reports and events. A field that is null is removed."
      />
    </ChangeDialog>
  );
}

const COLUMNS: Column<[string, unknown]>[] = [
  { title: 'Field', cell: ([field]) => <Name text={field} /> },
  {
    title: 'Value',
    cell: ([, value]) => <Name text={typeof value === 'string' ? value : JSON.stringify(value)} />,
  },
];

export function MetadataCard({ customer }: { customer: Customer }): VNode {
  const editButton = (
    <EditButton
      customer={customer}
      label="Edit metadata"
      dialog={<MetadataDialog customer={customer} />}
    />
  );
  return (
    <Card id="metadata" title="Metadata" tools={editButton}>
      <Table
        columns={COLUMNS}
        rows={Object.entries(customer.metadata)}
        none="It has none."
        idOf={([field]) => field}
      />
    </Card>
  );
}
