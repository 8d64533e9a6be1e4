import type { VNode } from 'preact';
import { api } from '../api.ts';
import { causeText, SHED_CAUSES } from '../causes.ts';
import { dayAndTime, duration } from '../format.ts';
import { useAnswer } from '../hooks/use-answer.ts';
import { goTo, linkTo, type Route } from '../hooks/use-route.ts';
import { Card } from '../parts/card.tsx';
import { type Fields, Form, TextField } from '../parts/form.tsx';
import { ShadowTag, Tag } from '../parts/labels.tsx';
import { CustomerLink, KeyName, Name } from '../parts/names.tsx';
import { type Column, Table } from '../parts/table.tsx';
import type { Refusal } from '../record-types.ts';

function callerOf({ consumer, tenant, plan, address }: Refusal): VNode {
  const name = consumer ?? tenant;
  return (
    <>
      {name ? (
        <CustomerLink kind={consumer ? 'consumer' : 'tenant'} name={name} />
      ) : (
        <a href={linkTo('', { key: address })}>{address}</a>
      )}
      {plan && <Tag>{plan}</Tag>}
      {name && (
        <small>
          {consumer && tenant && (
            <>
              <CustomerLink kind="tenant" name={tenant} /> ·{' '}
            </>
          )}
          {address}
        </small>
      )}
    </>
  );
}

function reasonOf({ cause, retryAfterMs, limits, queues = [] }: Refusal): VNode {
  return (
    <>
      {causeText(cause)}
      {retryAfterMs && `, told to wait ${duration(retryAfterMs)}`}
      {limits
        .toSorted((a, b) => Number(a.shadow ?? false) - Number(b.shadow ?? false))
        .map(({ limit, key, shadow, banned }) => (
          <small key={`${limit}\n${key}`}>
            <strong>{limit}</strong> <KeyName limit={limit} stored={key} />
            {shadow && <ShadowTag />}
            {banned && <Tag tone="bad">banned</Tag>}
          </small>
        ))}
      {queues.map(
        ({ limit, key, result = '', shadow }) =>
          result in SHED_CAUSES && (
            <small key={limit}>
              <strong>{limit}</strong> <KeyName limit={limit} stored={key} /> {SHED_CAUSES[result]}
              {shadow && <ShadowTag />}
            </small>
          ),
      )}
    </>
  );
}

const COLUMNS: Column<Refusal>[] = [
  { title: 'Time', cell: ({ arrivedAt }) => dayAndTime(arrivedAt) },
  {
    title: 'Request',
    cell: ({ method, path, requestId }) => (
      <>
        <Name text={`${method} ${path}`} />
        <small>
          <Name text={requestId} />
        </small>
      </>
    ),
  },
  { title: 'Caller', cell: callerOf },
  { title: 'Reason', cell: reasonOf },
];

export function RefusalsPage({ route: { query, secret } }: { route: Route }): VNode {
  const [{ requestId }, caller] = [query, secret ?? query.key];
  const { value, error } = useAnswer(
    () => api.refusals({ requestId, caller }),
    [requestId, caller],
  );
  const search = (fields: Fields): void =>
    goTo('refusals', { requestId: fields.requestId }, fields.caller);
  // Callers choose their request ids, so those may repeat. Counting from the end keeps a row's id as new ones come.
  const rows = value?.refusals.map((refusal, i, all) => {
    const twins = all.slice(i).filter((each) => each.requestId === refusal.requestId);
    return { ...refusal, id: `${twins.length} ${refusal.requestId}` };
  });
  return (
    <Card id="refusals" title="Recent refusals" scope={value?.scope}>
      <Form class="filters" onSubmit={search}>
        <TextField label="Request id" name="requestId" initial={requestId} />
        <TextField
          label="Caller"
          placeholder="Address, name or API key"
          name="caller"
          initial={caller}
        />
        <button type="submit" class="primary">
          Search
        </button>
      </Form>
      <p class="footnote">
        The latest 100 that match. Each process keeps 1,000 for up to a day, and only a sample of a
        flood.
      </p>
      <Table<Refusal & { id: string }>
        columns={COLUMNS}
        rows={rows}
        error={error}
        idOf={({ id }) => id}
        none={requestId || caller ? 'No refusal that is kept matches.' : 'Nobody has been refused.'}
      />
    </Card>
  );
}
