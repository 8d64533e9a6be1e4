// This folder is how customers pay: their credits, their billing periods, and changes of plan that come by
// themselves. This file is the record of the credits that each has spent. The usage history is pruned, so
// the database keeps these totals beside it, and adds to both in one transaction.

import { isOverageName, readUsageName, usageNameOf } from '../../algorithms/usage-names.ts';
import { idOf } from '../records.ts';
import { SEPARATOR, type UsageRow } from '../usage/rows.ts';

/** As in a row of usage, `origin` and `version` let an import replace what it brought before. */
export interface StoredSpend {
  /** The id of a tenant's or a consumer's record. */
  readonly customer: string;
  /** The quota's `usageName`. */
  readonly limit: string;
  readonly spent: number;
  readonly origin: string;
  readonly version: number;
}

export interface SpendStore {
  of(customers: readonly string[]): Promise<StoredSpend[]>;
  /** In pages. */
  all(): AsyncIterable<StoredSpend[]>;
  /** Stores those that are newer than the ones that it has, as for a `StoredRow`, and gives how many were. */
  merge(spends: readonly StoredSpend[]): Promise<number>;
}

export const placeOfSpend = ({ customer, limit, origin }: StoredSpend): string =>
  `${customer}${SEPARATOR}${limit}${SEPARATOR}${origin}`;

/** Keeps the last for each key, in an order that every node shares, so that their transactions cannot deadlock. */
export function inWritingOrder(spends: Iterable<StoredSpend>): StoredSpend[] {
  const byPlace = new Map(Array.from(spends, (spend) => [placeOfSpend(spend), spend]));
  return [...byPlace.keys()].sort().map((place) => byPlace.get(place) as StoredSpend);
}

/** What a customer has spent of one quota's credits, over all origins. */
export const totalSpent = (
  spends: readonly StoredSpend[],
  customer: string,
  limit: string,
): number =>
  spends.reduce(
    (sum, each) => sum + (each.customer === customer && each.limit === limit ? each.spent : 0),
    0,
  );

/** What new rows of usage add to the totals. */
export function spendsIn(rows: readonly UsageRow[]): StoredSpend[] {
  const sums = new Map<string, StoredSpend>();
  for (const row of rows) {
    for (const name in row.tokens) {
      if (!isOverageName(name)) continue;
      const { of: quota, by: creditsOf, currency } = readUsageName(name);
      if (creditsOf === undefined) continue;
      const spend = {
        customer: idOf(creditsOf, row[creditsOf]),
        limit: usageNameOf(quota, currency),
        spent: row.tokens[name] ?? 0,
        origin: '',
        version: 0,
      };
      const place = placeOfSpend(spend);
      sums.set(place, { ...spend, spent: spend.spent + (sums.get(place)?.spent ?? 0) });
    }
  }
  return inWritingOrder(sums.values());
}
