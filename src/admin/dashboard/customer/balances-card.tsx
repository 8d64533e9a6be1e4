import type { VNode } from 'preact';
import { api } from '../api.ts';
import { useAnswer } from '../hooks/use-answer.ts';
import { BalanceList } from '../lookup/balance-list.tsx';
import { Card } from '../parts/card.tsx';
import { Problem } from '../parts/form.tsx';
import type { Customer } from '../record-types.ts';

export function BalancesCard({ customer }: { customer: Customer }): VNode {
  const { value, error } = useAnswer(() => api.balances(customer), 'balances');
  return (
    <Card id="customer-balances" title="Balances" scope={value?.scope}>
      <Problem text={error?.message} />
      {value && <BalanceList answer={value} />}
      {value?.balances.length === 0 && <p class="empty">No limit counts by its name.</p>}
    </Card>
  );
}
