// The queries on the audit log.

import { sql } from 'kysely';
import type { AuditLine } from '../../../core/replicated-map.ts';
import type { AuditQuery, StoredAuditLine } from '../database.ts';
import { epochMsOf } from './bulk.ts';
import type { Queries } from './connection.ts';

/** PostgreSQL cannot look into JSON that has a NUL or half a surrogate pair, as a key or a ban's reason may. */
const storable = (details: object): object =>
  JSON.parse(JSON.stringify(details), (_, value) =>
    typeof value === 'string' ? value.toWellFormed().replaceAll('\0', '\ufffd') : value,
  );

export async function appendAudit(
  transaction: Queries,
  lines: readonly AuditLine[],
): Promise<void> {
  if (lines.length === 0) return;
  const rows = lines.map(({ at, by, peer, action, details }) => ({
    at: new Date(at),
    actor: by,
    peer,
    action,
    details: storable(details),
  }));
  await transaction.insertInto('audit_log').values(rows).execute();
}

export async function readAudit(
  queries: Queries,
  { after, count, isNewestFirst, tenant, consumer }: AuditQuery,
): Promise<StoredAuditLine[]> {
  let query = queries
    .selectFrom('audit_log')
    .select(['id', epochMsOf('at').as('time'), 'actor', 'peer', 'action', 'details'])
    .orderBy('id', isNewestFirst ? 'desc' : 'asc')
    .limit(count);
  if (after !== undefined) query = query.where('id', isNewestFirst ? '<' : '>', after);
  if (tenant !== undefined) query = query.where(sql`details->>'tenant'`, '=', tenant);
  if (consumer !== undefined) query = query.where(sql`details->>'consumer'`, '=', consumer);
  return (await query.execute()).map(({ id, time, actor, peer, action, details }) => ({
    id,
    at: time,
    by: actor ?? undefined,
    peer: peer ?? undefined,
    action,
    details,
  }));
}
