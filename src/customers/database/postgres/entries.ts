// Stores the customers' entries as rows of plain tables, and reads them back.

import { sql } from 'kysely';
import type { Entry } from '../../../core/replicated-map.ts';
import { partsOf } from '../../records.ts';
import { epochMsOf, rowsFrom } from './bulk.ts';
import type { Queries } from './connection.ts';
import type { CUSTOMER_TABLES } from './schema.ts';

const PAGE = 2000;

type Row = Record<string, unknown> & { name: string; version: number; sequence: number };

interface Table {
  readonly name: (typeof CUSTOMER_TABLES)[number];
  /** The kind of record. `removals` has none: it keeps whole ids, so that no old backup brings them back. */
  readonly kind: string | undefined;
  /** Each field of a record, and its column. */
  readonly columns: Readonly<Record<string, string>>;
}

const ANCHORS = { billingAnchor: 'billing_anchor_at', earlierAnchors: 'earlier_anchors' };
const CUSTOMER = {
  plan: 'plan',
  limits: 'limits',
  until: 'limits_until',
  ...ANCHORS,
  next: 'next_plan',
  metadata: 'metadata',
};

/** A record is read before those that name it. */
const TABLES: readonly Table[] = [
  { name: 'removals', kind: undefined, columns: {} },
  { name: 'tenants', kind: 'tenant', columns: CUSTOMER },
  { name: 'consumers', kind: 'consumer', columns: { tenant: 'tenant', ...CUSTOMER } },
  {
    name: 'api_keys',
    kind: 'key',
    columns: {
      consumer: 'consumer',
      createdAt: 'created_at',
      expiresAt: 'expires_at',
      paused: 'paused',
    },
  },
  {
    name: 'credit_grants',
    kind: 'grant',
    columns: {
      customer: 'customer',
      limit: 'limit_name',
      amount: 'amount',
      reason: 'reason',
      at: 'granted_at',
      by: 'actor',
    },
  },
  {
    name: 'idempotency_keys',
    kind: 'done',
    columns: { request: 'request', answer: 'answer', keepUntil: 'keep_until' },
  },
  { name: 'former_anchors', kind: 'former', columns: ANCHORS },
  { name: 'moves', kind: 'move', columns: { position: 'position' } },
];

const isTime = (column: string): boolean => /_(at|until)$/.test(column);

const [EARLIEST, LATEST] = [Date.parse('0001-01-01'), Date.parse('9999-12-31T23:59:59.999Z')];

/** PostgreSQL cannot read JSON's spelling of any other year. */
const storableTime = (epochMs: number): Date =>
  new Date(Math.min(Math.max(epochMs, EARLIEST), LATEST));

/** Its transaction must have a snapshot, or keep other changes out. */
export async function* readEntries(queries: Queries, after: number): AsyncGenerator<Entry[]> {
  for (const table of TABLES) {
    const columns = Object.entries(table.columns).map(([field, column]) =>
      (isTime(column) ? epochMsOf(column) : sql.ref(column)).as(field),
    );
    const pageAfter = (last?: Row): Promise<Row[]> =>
      queries
        .selectFrom(table.name)
        .select(['name', 'version', 'sequence', ...columns])
        .where(
          last
            ? sql<boolean>`(sequence, name) > (${last.sequence}, ${last.name})`
            : sql<boolean>`sequence > ${after}`,
        )
        .orderBy('sequence')
        .orderBy('name')
        .limit(PAGE)
        .execute() as Promise<Row[]>;
    for (let rows = await pageAfter(); rows.length > 0; ) {
      // The server reads the next page while this one is taken in.
      const next = rows.length < PAGE ? Promise.resolve([]) : pageAfter(rows.at(-1));
      next.catch(() => {});
      yield rows.map((row) => entryOf(table, row));
      rows = await next;
    }
  }
}

function entryOf({ kind, columns }: Table, row: Row): Entry {
  const { name, version, keepUntil = 0 } = row;
  if (kind === undefined) return { id: name, version, keepUntil: 0, text: '' };
  const record: Record<string, unknown> = {};
  for (const field in columns)
    if (row[field] !== null && field !== 'keepUntil') record[field] = row[field];
  return {
    id: `${kind}:${name}`,
    version,
    keepUntil: keepUntil as number,
    text: JSON.stringify(record),
  };
}

/** Each entry has one row: in the table of its kind, or in `removals`. */
export async function writeEntries(
  queries: Queries,
  schema: string,
  entries: readonly Entry[],
  sequence: number,
): Promise<void> {
  for (const table of TABLES) {
    const { name, kind } = table;
    const own = entries.filter(({ id }) => kind === undefined || partsOf(id)[0] === kind);
    if (own.length === 0) continue;
    const nameOf = ({ id }: Entry): string => (kind === undefined ? id : partsOf(id)[1]);
    await queries
      .deleteFrom(name)
      .where(sql<boolean>`name = any(${own.map(nameOf)})`)
      .execute();
    const rows = own
      .filter(({ text }) => (text === '') === (kind === undefined))
      .map((entry) => ({
        name: nameOf(entry),
        version: entry.version,
        sequence,
        ...columnsOf(table, entry),
      }));
    if (rows.length > 0)
      await queries
        .insertInto(name)
        .expression(rowsFrom(schema, name, rows))
        .execute();
  }
}

function columnsOf({ columns }: Table, { text, keepUntil }: Entry): object {
  const record = { ...JSON.parse(text || '{}'), keepUntil };
  return Object.fromEntries(
    Object.entries(columns).map(([field, column]) => {
      const value = record[field];
      return [column, isTime(column) && value !== undefined ? storableTime(value) : value];
    }),
  );
}
