import type { VNode } from 'preact';
import { BanDialog } from '../bans/ban-dialog.tsx';
import { useBanColumns } from '../bans/use-ban-columns.tsx';
import { Card } from '../parts/card.tsx';
import { DialogButton } from '../parts/dialog-host.tsx';
import { Table } from '../parts/table.tsx';
import type { Customer } from '../record-types.ts';

export function BansCard({ customer }: { customer: Customer }): VNode {
  const banButton = (
    <DialogButton
      label={`Ban this ${customer.kind}`}
      needs="support"
      dialog={<BanDialog customer={customer} />}
    />
  );
  return (
    <Card id="bans" title="Bans" tools={banButton}>
      <Table
        columns={useBanColumns()}
        rows={customer.bans ?? []}
        none="It is not banned."
        idOf={({ id }) => id}
      />
    </Card>
  );
}
