// The audit log: every change that was made through the admin API, the oldest first.

import { section, wholeNumber } from '../../config/fields.ts';
import type { Operation } from './call.ts';
import { databaseOf, timeText } from './change.ts';
import { parse } from './input.ts';

const auditQuery = section({
  after: wholeNumber(0).optional(),
  limit: wholeNumber(1, 1000).optional(),
});

export const listAudit: Operation = async (context, call) => {
  const { database, usage } = databaseOf(context);
  const { after = 0, limit = 100 } = parse(auditQuery, call.query);
  await usage.flush();
  const lines = await database.audit(after, limit + 1);
  const changes = lines
    .slice(0, limit)
    .map(({ id, at, by = null, peer = null, action, details }) => ({
      id: `${id}`,
      at: timeText(at),
      by,
      peer,
      action,
      details,
    }));
  return {
    status: 200,
    value: { changes, next: lines.length > limit ? changes.at(-1)?.id : null },
  };
};
