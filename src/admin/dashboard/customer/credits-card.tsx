import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { api } from '../api.ts';
import { randomKey } from '../changes.ts';
import { amount, dayAndTime, sentAmount, signed } from '../format.ts';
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
  readonly currencies: Credits['currencies'];
  readonly isTaking?: boolean;
}

const currencyIn = (currencies: Credits['currencies'] = {}, limit: string): string | undefined =>
  Object.hasOwn(currencies, limit) ? currencies[limit] : undefined;

function GrantDialog({ customer, limits, currencies, isTaking }: GrantProps): VNode {
  // One dialog makes one grant, whatever is typed between two tries.
  const [key] = useState(randomKey);
  const [limit, setLimit] = useState(limits[0] as string);
  const currency = currencyIn(currencies, limit);
  const sign = isTaking ? -1 : 1;
  const grant = ({ amount: typed, ...fields }: Fields): Promise<void> =>
    api
      .grant(customer, { ...fields, amount: sentAmount(sign * Number(typed), currency) }, key)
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
        options={limits.map((each) => [each, each])}
        onChoose={setLimit}
      />
      <TextField
        label={currency ? `Amount in ${currency}` : 'Amount'}
        name="amount"
        kind={currency ? 'money' : 'count'}
        required
      />
      <TextField label="Reason" name="reason" placeholder="Optional" />
    </ChangeDialog>
  );
}

const LEDGER: Column<Credits['ledger'][number]>[] = [
  { title: 'Time', cell: ({ at }) => dayAndTime(at) },
  { title: 'Limit', cell: ({ limit }) => limit },
  { title: 'Amount', class: 'number', cell: (grant) => signed(grant.amount, grant.currency) },
  { title: 'Reason', cell: ({ reason }) => <Name text={reason ?? ''} /> },
  { title: 'By', cell: ({ by }) => by },
];

/** It is left out for a customer whose credits no limit could spend. */
export function CreditsCard({ customer }: { customer: Customer }): VNode | null {
  const { value, error } = useAnswer(() => api.credits(customer), 'credits');
  const limits = Object.keys(value?.credits ?? {});
  if (limits.length === 0 && !error) return null;
  const withCredits = limits.filter((limit) => (value?.credits[limit] ?? 0) > 0);
  const button = (label: string, choices: string[], isTaking?: boolean): VNode | false =>
    choices.length > 0 && (
      <DialogButton
        label={label}
        needs="admin"
        dialog={
          <GrantDialog
            customer={customer}
            limits={choices}
            currencies={value?.currencies}
            isTaking={isTaking}
          />
        }
      />
    );
  const tools = (
    <>
      {button('Add credits', limits)}
      {button('Take away', withCredits, true)}
    </>
  );
  return (
    <Card id="credits" title="Credits" tools={tools}>
      <dl class="figures">
        {limits.map((limit) => (
          <Figure
            key={limit}
            label={limit}
            value={amount(value?.credits[limit] ?? 0, currencyIn(value?.currencies, limit))}
            note={`${amount(value?.spent[limit] ?? 0, currencyIn(value?.currencies, limit))} spent in all`}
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
