import type { VNode } from 'preact';
import { api } from '../api.ts';
import { counted, dayAndTime } from '../format.ts';
import { useAnswer } from '../hooks/use-answer.ts';
import { linkTo } from '../hooks/use-route.ts';
import { escapeKey } from '../key-text.ts';
import { Tag } from '../parts/labels.tsx';
import { Name } from '../parts/names.tsx';
import type { Column } from '../parts/table.tsx';
import type { Ban, Consumer, Customer } from '../record-types.ts';
import { type ListView, PagedTable } from './paged-table.tsx';
import type { Task } from './task-dialog.tsx';

type Row = Customer & Partial<Consumer>;

interface Props extends ListView {
  readonly list: 'consumers' | 'tenants';
  onTask(task: Task): void;
}

export function CustomerList({ onTask, ...view }: Props): VNode {
  const kind = view.list === 'consumers' ? 'consumer' : 'tenant';
  const bans =
    useAnswer(() => api.list('bans', { limit: '1000' }), 'bans', { version: view.version }).value
      ?.bans ?? [];
  const banOn = ({ name, tenant }: Row): Ban | undefined =>
    bans.find((ban) => ban[kind] === name) ?? bans.find((ban) => tenant && ban.tenant === tenant);

  const nameCell = (row: Row): VNode => {
    const ban = banOn(row);
    return (
      <>
        <strong>
          <Name text={row.name} />
        </strong>
        {row.source === 'policy' && <Tag>read-only</Tag>}
        {ban && (
          <Tag tone="bad">
            {ban[kind] ? 'banned' : 'tenant banned'} until {dayAndTime(ban.until)}
          </Tag>
        )}
      </>
    );
  };
  const planCell = ({ plan, limits }: Row): VNode => (
    <>
      {plan ?? <span class="muted">None</span>}
      {Object.keys(limits).length > 0 && <Tag>own numbers</Tag>}
    </>
  );
  const actionsCell = (row: Row): VNode => {
    const { name, tenant, plan, source } = row;
    const ban = banOn(row);
    const button = (verb: string, task: Task): VNode => (
      <button type="button" aria-label={`${verb}: ${escapeKey(name)}`} onClick={() => onTask(task)}>
        {verb}
      </button>
    );
    const planHolder = tenant
      ? ({ kind: 'tenant', name: tenant } as const)
      : ({ kind, name } as const);
    return (
      <>
        <a href={linkTo('', { key: name })}>Balances</a>
        <a href={linkTo('usage', { by: kind, name })}>Usage</a>
        {source === 'api' && kind === 'consumer' && button('Keys', { type: 'keys', name })}
        {source === 'api' && button('Change plan', { type: 'plan', ...planHolder, plan })}
        {ban
          ? button('Lift ban', { type: 'lift', ban })
          : button('Ban', { type: 'ban', kind, name })}
        {source === 'api' && button('Remove', { type: 'remove', kind, name })}
      </>
    );
  };
  const ofConsumers: Column<Row>[] = [
    {
      title: 'Tenant',
      cell: ({ tenant }) => (tenant ? <Name text={tenant} /> : <span class="muted">None</span>),
    },
    { title: 'Keys', cell: ({ keys = [] }) => counted(keys.length, 'key') },
  ];
  const columns: Column<Row>[] = [
    { title: 'Name', cell: nameCell },
    ...(kind === 'consumer' ? ofConsumers : []),
    { title: 'Plan', cell: planCell },
    { title: 'Actions', class: 'buttons', cell: actionsCell },
  ];
  return <PagedTable {...view} columns={columns} idOf={({ name }) => name} />;
}
