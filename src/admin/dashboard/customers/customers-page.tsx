import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { goTo, linkTo, type Route } from '../hooks/use-route.ts';
import { Card } from '../parts/card.tsx';
import { Form, TextField } from '../parts/form.tsx';
import { BanList } from './ban-list.tsx';
import { CustomerList } from './customer-list.tsx';
import { type Task, TaskDialog } from './task-dialog.tsx';

const LISTS = [
  {
    list: 'consumers',
    title: 'Consumers',
    verb: 'Add a consumer',
    task: { type: 'add', kind: 'consumer' },
  },
  {
    list: 'tenants',
    title: 'Tenants',
    verb: 'Add a tenant',
    task: { type: 'add', kind: 'tenant' },
  },
  { list: 'bans', title: 'Bans', verb: 'Ban an address', task: { type: 'ban', kind: 'ip' } },
] as const;

export function CustomersPage({ route: { query } }: { route: Route }): VNode {
  const { list, verb, task: adding } = LISTS.find((each) => each.list === query.list) ?? LISTS[0];
  const { search } = query;
  const [task, setTask] = useState<Task | undefined>(undefined);
  const [version, setVersion] = useState(0);
  const refresh = (): void => setVersion((last) => last + 1);
  const show = (shown: string, wanted: string | undefined): void => {
    goTo('customers', { list: shown, search: wanted });
    refresh();
  };
  const close = (): void => {
    setTask(undefined);
    refresh();
  };
  const props = { search, version, onTask: setTask };
  const view = `${list} ${search}`;
  return (
    <Card
      id="customers"
      title="Customers"
      tools={
        <button type="button" class="primary" onClick={() => setTask(adding)}>
          {verb}
        </button>
      }
    >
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
        <Form class="filters" onSubmit={(fields) => show(list, fields.search)}>
          <TextField label={`Search ${list}`} name="search" initial={search} />
          <button type="submit">Search</button>
        </Form>
      </div>
      {list === 'bans' ? (
        <BanList key={view} {...props} />
      ) : (
        <CustomerList key={view} list={list} {...props} />
      )}
      {task && <TaskDialog task={task} onAdded={(name) => show(list, name)} onClose={close} />}
    </Card>
  );
}
