import { type RawBuilder, sql } from 'kysely';

/** Selects many rows from one JSON parameter, which is far quicker to build and send than a parameter for each value. */
export function rowsFrom(
  schema: string,
  table: string,
  rows: readonly object[],
): RawBuilder<unknown> {
  return sql`select * from json_populate_recordset(null::${sql.id(schema, table)}, ${JSON.stringify(rows)}::json)`;
}

/** A time column in epoch milliseconds, which saves parsing its text. */
export const epochMsOf = (column: string): RawBuilder<number> =>
  sql`round(extract(epoch from ${sql.ref(column)}) * 1000)::float8`;
