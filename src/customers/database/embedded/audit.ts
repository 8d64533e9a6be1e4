//   audit/NUMBER    a line of the audit log

import { pace } from '../../../core/pace.ts';
import type { AuditLine } from '../../../core/replicated-map.ts';
import type { KeyValues } from '../../../stores/disk/key-values.ts';
import type { AuditQuery, StoredAuditLine } from '../database.ts';
import { type Put, padded } from './folder.ts';

const COUNT = 'audit-count';

const keyOf = (id: number): string => `audit/${padded(id)}`;
const countIn = (records: KeyValues): number => records.get<number>(COUNT)?.value ?? 0;

export function appendAudit(records: KeyValues, lines: readonly AuditLine[]): Put[] {
  if (lines.length === 0) return [];
  const count = countIn(records);
  const puts = lines.map((line, i): Put => [keyOf(count + i + 1), { id: count + i + 1, ...line }]);
  return [...puts, [COUNT, count + lines.length]];
}

export async function readAudit(
  records: KeyValues,
  { after, count, isNewestFirst, ...names }: AuditQuery,
): Promise<StoredAuditLine[]> {
  const [last, step, pause] = [countIn(records), isNewestFirst ? -1 : 1, pace()];
  const wanted = Object.entries(names).filter(([, name]) => name !== undefined);
  const lines: StoredAuditLine[] = [];
  const first = isNewestFirst ? Math.min((after ?? last + 1) - 1, last) : (after ?? 0) + 1;
  for (let id = first; id >= 1 && id <= last && lines.length < count; id += step) {
    const line = records.get<StoredAuditLine>(keyOf(id))?.value;
    if (
      line &&
      wanted.every(([kind, name]) => (line.details as Record<string, unknown>)[kind] === name)
    )
      lines.push(line);
    await pause();
  }
  return lines;
}
