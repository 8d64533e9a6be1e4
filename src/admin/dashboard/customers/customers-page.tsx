import type { VNode } from 'preact';
import { BanDialog } from '../bans/ban-dialog.tsx';
import { useBanColumns } from '../bans/use-ban-columns.tsx';
import { useNode } from '../hooks/use-node.ts';
import { goTo, linkTo, type Route } from '../hooks/use-route.ts';
import { Card } from '../parts/card.tsx';
import { DialogButton } from '../parts/dialog-host.tsx';
import { Form, TextField } from '../parts/form.tsx';
import { AddDialog } from './add-dialog.tsx';
import { CustomerList } from './customer-list.tsx';
import { PagedTable } from './paged-table.tsx';

const LISTS = [
  { list: 'consumers', title: 'Consumers', kind: 'consumer' },
  { list: 'tenants', title: 'Tenants', kind: 'tenant' },
  { list: 'bans', title: 'Bans', kind: undefined },
] as const;

export function CustomersPage({ route: { query } }: { route: Route }): VNode {
  const { list, kind } = LISTS.find((each) => each.list === query.list) ?? LISTS[0];
  const hasDatabase = useNode().status.database.kind !== 'none';
  const banColumns = useBanColumns();
  const addButton = kind ? (
    hasDatabase && (
      <DialogButton
        label={`Add a ${kind}`}
        needs="admin"
        isPrimary
        dialog={<AddDialog kind={kind} />}
      />
    )
  ) : (
    <DialogButton label="Ban an address" needs="support" isPrimary dialog={<BanDialog />} />
  );
  return (
    <Card id="customers" title="Customers" tools={addButton}>
      <div class="spread toolbar">
        <nav class="tabs" aria-label="Lists">
          {LISTS.map((each) => (
            <a
              key={each.list}
              href={linkTo('customers', { list: each.list })}
              aria-current={each.list === list ? 'page' : undefined}
            >
              {each.title}
            </a>
          ))}
        </nav>
        <Form class="filters" onSubmit={({ search }) => goTo('customers', { list, search })}>
          <TextField label={`Search ${list}`} name="search" initial={query.search} />
          <button type="submit">Search</button>
        </Form>
      </div>
      {kind ? (
        <CustomerList key={kind} kind={kind} />
      ) : (
        <PagedTable list="bans" columns={banColumns} idOf={({ id }) => id} />
      )}
    </Card>
  );
}
