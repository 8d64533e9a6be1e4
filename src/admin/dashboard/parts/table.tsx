import type { ComponentChildren, VNode } from 'preact';
import { Problem } from './form.tsx';

export interface Column<Row> {
  readonly title: string;
  readonly class?: 'number' | 'buttons';
  readonly isHidden?: boolean;
  cell(row: Row): ComponentChildren;
}

export interface TableProps<Row> {
  readonly columns: readonly Column<Row>[];
  /** Undefined until there is an answer. */
  readonly rows: readonly Row[] | undefined;
  readonly error?: Error | undefined;
  /** What to say if there are no rows. */
  readonly none: string;
  idOf(row: Row): string;
}

/** The last rows stay under an error, so that the place and the focus outlast an outage. */
export function Table<Row>({ columns, rows, error, none, idOf }: TableProps<Row>): VNode {
  return (
    <>
      <Problem text={error?.message} />
      {rows?.length ? (
        <Records columns={columns.filter(({ isHidden }) => !isHidden)} rows={rows} idOf={idOf} />
      ) : (
        <p class="empty" role="status" hidden={error !== undefined}>
          {rows ? none : 'Loading…'}
        </p>
      )}
    </>
  );
}

/** On a phone each row becomes a block, with each column's title beside its value. */
function Records<Row>({ columns, rows = [], idOf }: Omit<TableProps<Row>, 'none'>): VNode {
  return (
    <table class="records">
      <thead>
        <tr>
          {columns.map((column) => (
            <th key={column.title} scope="col" class={column.class}>
              {column.title}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={idOf(row)}>
            {columns.map((column) => (
              <td key={column.title} class={column.class} data-label={column.title}>
                <div>{column.cell(row)}</div>
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
