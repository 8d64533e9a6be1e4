// Weirgate's tables in PostgreSQL, and the steps that make and upgrade them.

import { randomUUID } from 'node:crypto';
import { type Generated, type Kysely, sql } from 'kysely';
import { SetupError } from '../../../core/setup-error.ts';

/** Each table of customers has these, beside its own columns. */
interface Versioned {
  name: string;
  version: number;
  sequence: number;
}

export interface Tables {
  meta: { id: string; schema_version: number };
  changes: { sequence: number };
  tenants: Versioned;
  consumers: Versioned;
  api_keys: Versioned;
  removals: Versioned;
  idempotency_keys: Versioned & { keep_until: Date };
  moves: Versioned;
  former_anchors: Versioned;
  credit_grants: Versioned;
  credit_spends: {
    customer: string;
    limit_name: string;
    origin: string;
    spent: number;
    version: number;
  };
  events: { position: Generated<number>; id: string; type: string; at: Date; data: object };
  deliveries: {
    event: number;
    webhook: string;
    due_at: Date;
    attempts: number;
    error: string | null;
  };
  balances: { subject: string; at: number; keep_until: number; usage: string };
  usage: {
    day: string;
    tenant: string;
    consumer: string;
    hour: Date;
    origin: string;
    version: number;
    allowed: number;
    refused: number;
    tokens: Record<string, number>;
  };
  limits_used: { day: string; name: string };
  writers: { name: string; last_batch: number; seen_at: Date };
  audit_log: {
    id: Generated<number>;
    at: Date;
    actor: string | null;
    peer: string | null;
    action: string;
    tenant: string | null;
    consumer: string | null;
    details: object;
  };
}

const VERSIONED = 'version bigint not null, sequence bigint not null';
export const CUSTOMER_TABLES = [
  'tenants',
  'consumers',
  'api_keys',
  'removals',
  'idempotency_keys',
  'moves',
  'credit_grants',
  'former_anchors',
] as const;
const CUSTOMER = `plan text, limits json, limits_until timestamptz, billing_anchor_at timestamptz, earlier_anchors json,
  next_plan json, metadata json, ${VERSIONED}`;

/** Step N makes version N. A step that has been released never changes. */
const STEPS: readonly ((schema: string) => string[])[] = [
  (s) => [
    `create table ${s}.meta (id text primary key, schema_version integer not null)`,
    `create table ${s}.changes (sequence bigint primary key)`,
    `create table ${s}.tenants (name text collate "C" primary key, ${CUSTOMER})`,
    `create table ${s}.consumers (name text collate "C" primary key, tenant text collate "C", ${CUSTOMER})`,
    `create table ${s}.api_keys (name text collate "C" primary key, consumer text collate "C" not null,
      created_at timestamptz not null, expires_at timestamptz, paused boolean, ${VERSIONED})`,
    `create table ${s}.removals (name text collate "C" primary key, ${VERSIONED})`,
    `create table ${s}.idempotency_keys (name text collate "C" primary key, request text not null, answer json,
      keep_until timestamptz not null, ${VERSIONED})`,
    `create table ${s}.moves (name text collate "C" primary key, position text not null, ${VERSIONED})`,
    `create table ${s}.former_anchors (name text collate "C" primary key, billing_anchor_at timestamptz, earlier_anchors json, ${VERSIONED})`,
    `create table ${s}.credit_grants (name text collate "C" primary key, customer text collate "C" not null, limit_name text collate "C" not null,
      amount bigint not null, reason text, granted_at timestamptz not null, actor text, ${VERSIONED})`,
    `create table ${s}.credit_spends (customer text collate "C", limit_name text collate "C", origin text collate "C", spent bigint not null,
      version bigint not null, primary key (customer, limit_name, origin)) with (fillfactor = 80)`,
    `create table ${s}.events (position bigint generated always as identity primary key, id text not null unique, type text not null,
      at timestamptz not null, data json not null)`,
    `create table ${s}.deliveries (event bigint references ${s}.events on delete cascade, webhook text, due_at timestamptz not null,
      attempts integer not null, error text, primary key (event, webhook))`,
    `create index on ${s}.deliveries (webhook, due_at)`,
    ...CUSTOMER_TABLES.map((table) => `create index on ${s}.${table} (sequence, name)`),
    `create table ${s}.usage (day date not null, tenant text collate "C" not null, consumer text collate "C" not null,
      hour timestamptz not null, allowed bigint not null, refused bigint not null, tokens jsonb not null,
      origin text collate "C" not null, version bigint not null,
      primary key (day, tenant, consumer, hour, origin)) with (fillfactor = 80)`,
    `create index on ${s}.usage (consumer, day)`,
    `create table ${s}.limits_used (day date, name text, primary key (day, name))`,
    `create table ${s}.balances (subject text collate "C" primary key, at bigint not null, keep_until bigint not null,
      usage text not null) with (fillfactor = 80)`,
    `create table ${s}.writers (name text primary key, last_batch bigint not null, seen_at timestamptz not null)`,
    `create table ${s}.audit_log (id bigint generated always as identity primary key, at timestamptz not null,
      actor text, peer text, action text not null, tenant text, consumer text, details json not null)`,
    ...['tenant', 'consumer'].map((kind) => `create index on ${s}.audit_log (${kind}, id)`),
    `insert into ${s}.changes values (1)`,
  ],
];

/** A restore fills the tables one by one, and gives them their primary keys only afterwards. */
export async function checkRestored(queries: Kysely<Tables>, schema: string): Promise<void> {
  const { rows } = await sql`
    select from pg_index i join pg_class c on c.oid = i.indrelid join pg_namespace n on n.oid = c.relnamespace
    where i.indisprimary and n.nspname = ${schema} and c.relname = any(${CUSTOMER_TABLES})`.execute(
    queries,
  );
  if (rows.length < CUSTOMER_TABLES.length)
    throw new Error('its tables lack their primary keys, as during a restore');
}

/** Must run in a transaction. `schema` has been checked to be a plain name. */
export async function migrate(queries: Kysely<Tables>, schema: string): Promise<void> {
  // Nodes that start together take turns.
  await sql`select pg_advisory_xact_lock(hashtext(${`weirgate ${schema}`}))`.execute(queries);
  const { rows: found } = await sql<{ table: string | null; isAllowed: boolean | null }>`
    select c.relname as table, has_schema_privilege(n.oid, 'usage') and (
      select bool_and(has_table_privilege(c.oid, verb)) from unnest(array['select', 'insert', 'update', 'delete']) verb
    ) as "isAllowed"
    from pg_namespace n left join pg_class c on c.relnamespace = n.oid and c.relkind = 'r' where n.nspname = ${schema}`.execute(
    queries,
  );
  const isMade = found.some(({ table }) => table === 'meta');
  const denied = isMade
    ? found.filter(({ isAllowed }) => !isAllowed).map(({ table }) => `${schema}.${table}`)
    : [];
  if (denied.length > 0)
    throw new SetupError([
      `database: permission denied for ${denied.join(', ')}: grant this user usage of the schema, and select, insert, update and delete on its tables`,
    ]);

  const version = isMade
    ? (await queries.selectFrom('meta').selectAll().executeTakeFirstOrThrow()).schema_version
    : 0;
  if (version > STEPS.length)
    throw new SetupError([
      `database: its schema has version ${version}, from a later version of Weirgate: run that version`,
    ]);
  if (version === STEPS.length) return;
  // Asking only if it is missing spares a user who owns the schema the right to make one.
  if (found.length === 0) await queries.schema.createSchema(schema).execute();
  for (const statement of STEPS.slice(version).flatMap((step) => step(`"${schema}"`)))
    await sql.raw(statement).execute(queries);
  if (isMade) await queries.updateTable('meta').set({ schema_version: STEPS.length }).execute();
  else
    await queries
      .insertInto('meta')
      .values({ id: randomUUID(), schema_version: STEPS.length })
      .execute();
}
