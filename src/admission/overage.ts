// Finds the limit that pays for what a quota's count cannot.

import { billedOverageOf, creditsLimit } from '../algorithms/billing.ts';
import { loneValueOf } from '../core/key.ts';
import { type CustomerKind, isPrepaid, type Limit } from '../core/limit.ts';
import { type Counted, numberOf } from '../core/money.ts';
import type { Account, Store } from '../core/store.ts';

export interface Grants {
  /** All the credits of one quota that a customer was ever given, less those taken away. `quota` is its `usageName`. */
  grantedTo(by: CustomerKind, name: string, quota: string): number;
}

export const hasOverage = ({ limit }: Account): boolean => limit.billing?.overage !== undefined;

/** The limit that takes what an account's count cannot. A caller who is known only by its address has none. */
export function overageOf({ limit, key }: Account, grants: Grants | undefined): Limit | undefined {
  const { billing, shadow } = limit;
  const name = loneValueOf(key);
  if (billing?.overage === undefined || name === undefined || shadow) return undefined;
  if (!isPrepaid(billing.overage)) return billedOverageOf(limit);
  const granted = grants?.grantedTo(billing.by, name, limit.usageName) ?? 0;
  // A customer with no credits gets a capacity of 0, which `hasNoCredits` looks for.
  return granted > 0
    ? creditsLimit(billing.overage.name, granted)
    : { ...billing.overage, capacity: 0 };
}

export const hasNoCredits = (limit: Limit): boolean => limit.capacity === 0 && isPrepaid(limit);

/** `overageOf` for a cost that is owed in any case. A limit of 0 keeps no usage, so a customer with no credits owes it under the quota's own. */
export function debtLimitOf(quota: Account, grants: Grants | undefined): Limit | undefined {
  const overage = overageOf(quota, grants);
  return overage && hasNoCredits(overage) ? quota.limit.billing?.overage : overage;
}

/** What a customer has beyond a quota's count. */
export interface Extras {
  /** The tokens that went beyond it in this period. Only Redis knows that, so an outage leaves it out. */
  readonly overage?: number | undefined;
  readonly credits?: number | undefined;
  /** How many more tokens may go beyond it. */
  readonly room: number;
}

/** The figures as JSON has them. */
export const shownExtras = (
  limit: Counted,
  { overage, credits }: Extras,
): Omit<Extras, 'room'> => ({
  overage: overage && numberOf(limit, overage),
  credits: credits && numberOf(limit, credits),
});

export async function extrasOf(
  store: Store,
  quota: Account,
  grants: Grants | undefined,
): Promise<Extras> {
  const limit = overageOf(quota, grants);
  if (limit === undefined) return { room: 0 };
  if (hasNoCredits(limit)) return { credits: 0, room: 0 };
  const { remaining, debt, degraded } = await store.inspect({ limit, key: quota.key });
  if (isPrepaid(limit)) return { credits: remaining - debt, room: remaining };
  return { overage: degraded ? undefined : limit.capacity - remaining + debt, room: remaining };
}

/** What an account has left in its count and beyond it, which is negative in debt. */
export async function balanceOf(
  store: Store,
  quota: Account,
  grants: Grants | undefined,
): Promise<number> {
  const limit = debtLimitOf(quota, grants);
  const states = await Promise.all(
    [quota, ...(limit ? [{ limit, key: quota.key }] : [])].map((account) => store.inspect(account)),
  );
  return states.reduce((sum, { remaining, debt }) => sum + remaining - debt, 0);
}
