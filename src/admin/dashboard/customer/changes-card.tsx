import type { VNode } from 'preact';
import { api } from '../api.ts';
import { capitalised, dayAndTime } from '../format.ts';
import { useAnswer } from '../hooks/use-answer.ts';
import { Card } from '../parts/card.tsx';
import { CustomerLink, Name } from '../parts/names.tsx';
import { SlicedTable } from '../parts/sliced-table.tsx';
import type { Column } from '../parts/table.tsx';
import type { Audit, Customer } from '../record-types.ts';
import { type Details, detailsText } from './change-text.ts';

type Line = Audit['changes'][number];

export function ChangesCard({ customer }: { customer: Customer }): VNode {
  const { value, error } = useAnswer(() => api.changes(customer), 'changes');
  const changeCell = ({ action, details }: Line): VNode => {
    const { consumer }: Details = details;
    return (
      <>
        {capitalised(action)}{' '}
        {customer.kind === 'tenant' && consumer && <CustomerLink kind="consumer" name={consumer} />}
        {detailsText(action, details).map((text) => (
          <small key={text}>
            <Name text={text} />
          </small>
        ))}
      </>
    );
  };
  const columns: Column<Line>[] = [
    { title: 'Time', cell: ({ at }) => dayAndTime(at) },
    { title: 'Change', cell: changeCell },
    { title: 'By', cell: ({ by, peer }) => by ?? peer ?? 'Weirgate' },
  ];
  return (
    <Card id="changes" title="Recent changes">
      <SlicedTable
        columns={columns}
        rows={value?.changes}
        error={error}
        none="None is on record."
        idOf={({ id }) => id}
        pageSize={10}
        parameter="changes"
      />
    </Card>
  );
}
