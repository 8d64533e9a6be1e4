// The queries on the audit log.

import type { AuditLine } from '../../../core/replicated-map.ts';
import { storableName } from '../../usage/rows.ts';
import type { AuditQuery, StoredAuditLine } from '../database.ts';
import { epochMsOf } from './bulk.ts';
import type { Queries } from './connection.ts';

function namesIn({ tenant, consumer }: { tenant?: string; consumer?: string }): object {
  return { tenant: storableName(tenant) || null, consumer: storableName(consumer) || null };
}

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
    ...namesIn(details),
    details,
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
  if (tenant !== undefined) query = query.where('tenant', '=', tenant);
  if (consumer !== undefined) query = query.where('consumer', '=', consumer);
  return (await query.execute()).map(({ id, time, actor, peer, action, details }) => ({
    id,
    at: time,
    by: actor ?? undefined,
    peer: peer ?? undefined,
    action,
    details,
  }));
}
