// The page of one tenant or consumer. Each card is a file of this folder, with the dialogs that change it.

import type { VNode } from 'preact';
import { api } from '../api.ts';
import { BanTags } from '../bans/ban-tags.tsx';
import { CustomerList } from '../customers/customer-list.tsx';
import { useAnswer } from '../hooks/use-answer.ts';
import { useNode } from '../hooks/use-node.ts';
import { goTo, linkTo, type Route } from '../hooks/use-route.ts';
import { Card } from '../parts/card.tsx';
import { Problem } from '../parts/form.tsx';
import { Tag } from '../parts/labels.tsx';
import { Name } from '../parts/names.tsx';
import type { Customer, CustomerKind, CustomerName } from '../record-types.ts';
import { BalancesCard } from './balances-card.tsx';
import { BansCard } from './bans-card.tsx';
import { ChangesCard } from './changes-card.tsx';
import { CreditsCard } from './credits-card.tsx';
import { EditButton } from './edit-button.tsx';
import { KeysCard } from './keys-card.tsx';
import { MetadataCard } from './metadata-card.tsx';
import { NumbersCard } from './numbers-card.tsx';
import { PlanCard } from './plan-card.tsx';
import { RemoveDialog } from './remove-dialog.tsx';
import { UsageCard } from './usage-card.tsx';

function Summary({ customer, error }: { customer: Customer; error: Error | undefined }): VNode {
  const { kind, name, source } = customer;
  const title = (
    <>
      <Name text={name} />
      <Tag>{kind}</Tag>
      <BanTags customer={customer} />
    </>
  );
  const removeDialog = (
    <RemoveDialog customer={customer} onRemoved={() => goTo('customers', { list: `${kind}s` })} />
  );
  return (
    <Card
      id="summary"
      title={title}
      tools={<EditButton customer={customer} label={`Remove this ${kind}`} dialog={removeDialog} />}
    >
      {source === 'policy' && (
        <p class="muted">
          It is in the policy file, so its plan, numbers and keys are changed there.
        </p>
      )}
      <Problem text={error?.message} />
    </Card>
  );
}

/** Usage and refusals also name customers that were removed, and tenants that only tokens know. */
function NoRecord({ kind, name }: CustomerName): VNode {
  return (
    <Card id="summary" title={<Name text={name} />}>
      <p>
        There is no record of this {kind}. It may still have{' '}
        <a href={linkTo('', { key: name })}>balances</a> and{' '}
        <a href={linkTo('usage', { by: kind, name })}>past usage</a>.
      </p>
    </Card>
  );
}

export function CustomerPage({ route: { page, query } }: { route: Route }): VNode {
  const named = { kind: page as CustomerKind, name: query.name ?? '' };
  const { value: customer, error } = useAnswer(() => api.customer(named), named);
  const hasDatabase = useNode().status.database.kind !== 'none';
  if (error?.status === 404) return <NoRecord {...named} />;
  if (!customer) return error ? <Problem text={error.message} /> : <p class="empty">Loading…</p>;
  return (
    <div id="customer">
      <Summary customer={customer} error={error} />
      <div class="column">
        <PlanCard customer={customer} />
        <NumbersCard customer={customer} />
        {customer.kind === 'consumer' ? (
          <KeysCard customer={customer} />
        ) : (
          <Card id="consumers" title="Consumers">
            <CustomerList kind="consumer" tenant={customer.name} />
          </Card>
        )}
        <BansCard customer={customer} />
      </div>
      <div class="column">
        <BalancesCard customer={customer} />
        {hasDatabase && <CreditsCard customer={customer} />}
        {hasDatabase && <UsageCard customer={customer} />}
        <MetadataCard customer={customer} />
      </div>
      {hasDatabase && <ChangesCard customer={customer} />}
    </div>
  );
}
