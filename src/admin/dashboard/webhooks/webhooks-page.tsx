import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { api } from '../api.ts';
import { counted, dayAndTime, exact } from '../format.ts';
import { useAction } from '../hooks/use-action.ts';
import { useAnswer } from '../hooks/use-answer.ts';
import { useHasRole } from '../hooks/use-node.ts';
import { Card } from '../parts/card.tsx';
import { Problem } from '../parts/form.tsx';
import { CustomerLink, Name } from '../parts/names.tsx';
import { type Column, Table } from '../parts/table.tsx';
import type { Delivery } from '../record-types.ts';

const MOST_SHOWN = 100;

function customerCell({ event: { data } }: Delivery): VNode {
  const kind = data.consumer === undefined ? 'tenant' : 'consumer';
  return <CustomerLink kind={kind} name={`${data[kind]}`} />;
}

const COLUMNS: Column<Delivery>[] = [
  { title: 'Time', cell: ({ event }) => dayAndTime(event.timestamp) },
  {
    title: 'Event',
    cell: ({ event: { type, id } }) => (
      <>
        {type}
        <small>{id}</small>
      </>
    ),
  },
  { title: 'Customer', cell: customerCell },
  { title: 'Webhook', cell: ({ webhook }) => webhook },
  {
    title: 'Cause',
    cell: ({ isInPolicy, error }) =>
      isInPolicy ? <Name text={error ?? ''} /> : 'This webhook is no longer in the policy',
  },
  { title: 'Tries', class: 'number', cell: ({ attempts }) => exact(attempts) },
  {
    title: 'Next try',
    cell: ({ isInPolicy, nextTryAt }) => (isInPolicy ? dayAndTime(nextTryAt) : 'None'),
  },
];

export function WebhooksPage(): VNode {
  const { value, error } = useAnswer(() => api.deliveries(MOST_SHOWN), 'deliveries');
  const { run, isBusy, problem } = useAction();
  const [news, setNews] = useState('');
  const total = value?.total ?? 0;
  const retry = async (): Promise<void> => {
    setNews('');
    setNews(`Retried ${counted((await api.retryDeliveries()).retried, 'event')}.`);
  };
  const retryButton = useHasRole('admin') && total > 0 && (
    <button type="button" class="primary" aria-busy={isBusy} onClick={() => run(retry)}>
      Retry now
    </button>
  );
  return (
    <Card id="deliveries" title="Undelivered events" tools={retryButton}>
      <p class="footnote">
        Each is tried again by itself, at least once an hour.
        {total > MOST_SHOWN && ` These are the oldest ${MOST_SHOWN} of ${exact(total)}.`}
        {value?.deliveries.some(({ isInPolicy }) => !isInPolicy) &&
          ' A retry hands the events of a removed webhook to those that the policy has now, or drops them if it has none.'}
      </p>
      <p class="news" role="status">
        {news}
      </p>
      <Problem text={problem} />
      <Table
        columns={COLUMNS}
        rows={value?.deliveries}
        error={error}
        none="No delivery is failing."
        idOf={({ event, webhook }) => `${event.id} ${webhook}`}
      />
    </Card>
  );
}
