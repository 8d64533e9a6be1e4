import { readUsageName } from '../../../algorithms/usage-names.ts';
import type { LimitStatus } from '../api-types.ts';
import { sum } from '../history.ts';
import type { UsageRow } from '../record-types.ts';

const DAY_MS = 86_400_000;
const KEPT_DAYS = 400;

export interface Total {
  readonly name: string;
  allowed: number;
  refused: number;
  readonly tokens: Map<string, number>;
  readonly spend: Map<string, number>;
  readonly overage: Map<string, number>;
  /** By model. */
  readonly cost: Map<string, number>;
}

export const dayOf = (epochMs: number): string => new Date(epochMs).toISOString().slice(0, 10);

export const costOf = ({ cost }: Total): number => sum([...cost.values()]);

/** That of the money in a report, if it has any. */
export const currencyOfRows = (rows: readonly UsageRow[] = []): string | undefined =>
  rows.find(({ currency }) => currency)?.currency;

/** A report names the currency beside a limit that no longer counts in it. Undefined for tokens. */
export const currencyOfLimit = (
  label: string,
  limits: readonly LimitStatus[],
): string | undefined =>
  readUsageName(label).currency ?? limits.find(({ name }) => name === label)?.currency;

/** Adds up the rows that `nameOf` gives the same name. */
export function totalsBy(
  rows: readonly UsageRow[],
  nameOf: (row: UsageRow) => string,
): Map<string, Total> {
  const totals = new Map<string, Total>();
  for (const row of rows) {
    const name = nameOf(row);
    const total = totals.get(name) ?? {
      name,
      allowed: 0,
      refused: 0,
      tokens: new Map(),
      spend: new Map(),
      overage: new Map(),
      cost: new Map(),
    };
    totals.set(name, total);
    total.allowed += row.allowed;
    total.refused += row.refused;
    for (const part of ['tokens', 'spend', 'overage', 'cost'] as const)
      for (const [limit, count] of Object.entries(row[part] ?? {}))
        total[part].set(limit, (total[part].get(limit) ?? 0) + count);
  }
  return totals;
}

/** The days of a range for which usage can have been kept. */
export function daysOf(from: string, to: string, now: number): string[] {
  const today = Date.parse(dayOf(now));
  const first = Math.max(Date.parse(from), today - KEPT_DAYS * DAY_MS);
  const length = (Math.min(Date.parse(to), today) - first) / DAY_MS + 1;
  return Array.from({ length }, (_, i) => dayOf(first + i * DAY_MS));
}
