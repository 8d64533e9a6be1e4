import type { ComponentChildren, VNode } from 'preact';

export interface Column<Row> {
  readonly title: string;
  readonly class?: 'number' | 'buttons';
  cell(row: Row): ComponentChildren;
}

interface Props<Row> {
  readonly columns: readonly Column<Row>[];
  /** Undefined until there is an answer. */
  readonly rows: readonly Row[] | undefined;
  readonly error: Error | undefined;
  /** What to say if there are no rows. */
  readonly none: string;
  idOf(row: Row): string;
}

/** On a phone each row becomes a block, with each column's title beside its value. */
export function Table<Row>({ columns, rows, error, none, idOf }: Props<Row>): VNode {
  if (error)
    return (
      <p class="problem" role="alert">
        {error.message}
      </p>
    );
  if (!rows?.length)
    return (
      <p class="empty" role="status">
        {rows ? none : 'Loading…'}
      </p>
    );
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
