// The audit log: every change that was made through the admin API.

import type { Call, Context } from '../api/call.ts';
import type { AuditQuery } from '../api/inputs.ts';
import type { Audit } from '../api/record-answers.ts';
import { databaseOf } from './change.ts';

export async function listAudit(context: Context, { query }: Call<AuditQuery>): Promise<Audit> {
  const { database, usage } = databaseOf(context);
  const { limit, order, ...filter } = query;
  await usage.flush();
  const lines = await database.audit({
    ...filter,
    count: limit + 1,
    isNewestFirst: order === 'newest',
  });
  const changes = lines
    .slice(0, limit)
    .map(({ id, at, by = null, peer = null, action, details }) => ({
      id: `${id}`,
      at: new Date(at).toISOString(),
      by,
      peer,
      action,
      details: { ...details },
    }));
  return { changes, next: lines.length > limit ? `${changes.at(-1)?.id}` : null };
}
