import type { VNode } from 'preact';
import { api } from '../api.ts';
import { dayAndTime } from '../format.ts';
import { useNode } from '../hooks/use-node.ts';
import { Card } from '../parts/card.tsx';
import { ChangeDialog } from '../parts/dialog.tsx';
import { type Column, Table } from '../parts/table.tsx';
import type { Customer } from '../record-types.ts';
import { EditButton, useMayEdit } from './edit-button.tsx';
import { NumbersDialog } from './numbers-dialog.tsx';
import { limitsText, type Numbers, numbersText, ownNumbersOf, suits } from './own-numbers.ts';

function EndDialog({ customer, limit }: { customer: Customer; limit: string }): VNode {
  const end = (): Promise<void> => api.patchCustomer(customer, { limits: { [limit]: null } });
  return (
    <ChangeDialog title="End its own numbers for" subject={limit} verb="End them" act={end}>
      <p class="muted">The plan’s numbers apply at once. What it has spent still counts.</p>
    </ChangeDialog>
  );
}

export function NumbersCard({ customer }: { customer: Customer }): VNode {
  const { limits, now } = useNode().status;
  const { kind, until, tenantLimits } = customer;
  const suitable = limits.filter((limit) => suits(limit, kind));
  const actionsCell = ([limit]: [string, Numbers]): VNode => {
    const itsLimit = suitable.filter(({ name }) => name === limit);
    return (
      <>
        {itsLimit.length > 0 && (
          <EditButton
            customer={customer}
            label="Change"
            subject={limit}
            dialog={<NumbersDialog customer={customer} limits={itsLimit} />}
          />
        )}
        <EditButton
          customer={customer}
          label="End now"
          subject={limit}
          dialog={<EndDialog customer={customer} limit={limit} />}
        />
      </>
    );
  };
  const columns: Column<[string, Numbers]>[] = [
    { title: 'Limit', cell: ([limit]) => limit },
    { title: 'Numbers', cell: ([, numbers]) => numbersText(numbers) },
    { title: 'Until', cell: () => (until ? dayAndTime(until) : 'No end') },
    { title: 'Actions', class: 'buttons', isHidden: !useMayEdit(customer), cell: actionsCell },
  ];
  const setButton = suitable.length > 0 && (
    <EditButton
      customer={customer}
      label="Set own numbers"
      dialog={<NumbersDialog customer={customer} limits={suitable} />}
    />
  );
  return (
    <Card id="numbers" title="Own numbers" tools={setButton}>
      {tenantLimits && <p class="footnote">Its tenant has {limitsText(tenantLimits)}.</p>}
      <Table
        columns={columns}
        rows={ownNumbersOf(customer, now)}
        none={until ? `They ended at ${dayAndTime(until)}.` : 'It has none.'}
        idOf={([limit]) => limit}
      />
    </Card>
  );
}
