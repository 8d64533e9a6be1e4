import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { api } from '../api.ts';
import { randomKey } from '../changes.ts';
import { dayAndTime, exact, signed } from '../format.ts';
import { useAnswer } from '../hooks/use-answer.ts';
import type { ApiError } from '../http.ts';
import { Card } from '../parts/card.tsx';
import { ChangeDialog } from '../parts/dialog.tsx';
import { DialogButton } from '../parts/dialog-host.tsx';
import { Figure } from '../parts/figure.tsx';
import { ChoiceField, type Fields, TextField } from '../parts/form.tsx';
import { Name } from '../parts/names.tsx';
import { SlicedTable } from '../parts/sliced-table.tsx';
import type { Column } from '../parts/table.tsx';
import type { Credits, Customer } from '../record-types.ts';

interface GrantProps {
  readonly customer: Customer;
  readonly limits: readonly string[];
  readonly isTaking?: boolean;
}

function GrantDialog({ customer, limits, isTaking }: GrantProps): VNode {
  // One dialog makes one grant, whatever is typed between two tries.
  const [key] = useState(randomKey);
  const grant = ({ amount, ...fields }: Fields): Promise<void> =>
    api
      .grant(customer, { ...fields, amount: isTaking ? -Number(amount) : Number(amount) }, key)
      .catch((error: ApiError) => {
        throw error.status === 409
          ? new Error('Your earlier try was made after all. Close this, and see the ledger.')
          : error;
      });
  const [title, verb] = isTaking ? ['Take credits from', 'Take'] : ['Add credits to', 'Add'];
  return (
    <ChangeDialog title={title} subject={customer.name} verb={verb} act={grant}>
      <ChoiceField
        label="Limit"
        name="limit"
        initial={limits[0]}
        options={limits.map((limit) => [limit, limit])}
      />
      <TextField label="Amount" name="amount" kind="count" required />
      <TextField label="Reason" name="reason" placeholder="Optional" />
    </ChangeDialog>
  );
}

const LEDGER: Column<Credits['ledger'][number]>[] = [
  { title: 'Time', cell: ({ at }) => dayAndTime(at) },
  { title: 'Limit', cell: ({ limit }) => limit },
  { title: 'Amount', class: 'number', cell: ({ amount }) => signed(amount) },
  { title: 'Reason', cell: ({ reason }) => <Name text={reason ?? ''} /> },
  { title: 'By', cell: ({ by }) => by },
];

/** It is left out for a customer whose credits no limit could spend. */
export function CreditsCard({ customer }: { customer: Customer }): VNode | null {
  const { value, error } = useAnswer(() => api.credits(customer), 'credits');
  const limits = Object.keys(value?.credits ?? {});
  if (limits.length === 0 && !error) return null;
  const withCredits = limits.filter((limit) => (value?.credits[limit] ?? 0) > 0);
  const tools = (
    <>
      {limits.length > 0 && (
        <DialogButton
          label="Add credits"
          needs="admin"
          dialog={<GrantDialog customer={customer} limits={limits} />}
        />
      )}
      {withCredits.length > 0 && (
        <DialogButton
          label="Take away"
          needs="admin"
          dialog={<GrantDialog customer={customer} limits={withCredits} isTaking />}
        />
      )}
    </>
  );
  return (
    <Card id="credits" title="Credits" tools={tools}>
      <dl class="figures">
        {limits.map((limit) => (
          <Figure
            key={limit}
            label={limit}
            value={exact(value?.credits[limit] ?? 0)}
            note={`${exact(value?.spent[limit] ?? 0)} spent in all`}
          />
        ))}
      </dl>
      <SlicedTable
        columns={LEDGER}
        rows={value?.ledger.toReversed()}
        error={error}
        none="It has been given none."
        idOf={({ id }) => id}
        pageSize={5}
        parameter="ledger"
      />
    </Card>
  );
}
