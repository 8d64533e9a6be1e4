// What customers have spent of their quotas, as an export carries it.
import { MINUTE, toMicroseconds } from '../../core/clock.ts';
import { hasSlots } from '../../core/limit.ts';
import type { Account } from '../../core/store.ts';
import { type CustomerName, quotasOf } from '../../customers/quotas.ts';
import type { Context } from '../api/call.ts';
import { ApiError } from '../api-error.ts';

interface Spent {
  /** Its `usageName`. */
  readonly limit: string;
  readonly by: CustomerName[0];
  readonly name: string;
  readonly tokens: number;
  /** In epoch milliseconds. */
  readonly until: number;
}

/** Those that take over a minute to recover. */
const slowQuotasOf = ({ policy }: Context, customer: CustomerName): Account[] =>
  quotasOf(policy, customer).filter(({ limit }) => !hasSlots(limit) && limit.recoveryTime > MINUTE);

async function usageOf(
  { store }: Context,
  account: Account,
): Promise<{ tokens: number; at: number; resetMs: number }> {
  const { remaining, debt, resetMs, at, degraded } = await store.inspect(account);
  if (degraded) throw new ApiError('STORE_UNAVAILABLE', 'Redis is away.');
  return { tokens: account.limit.capacity - remaining + debt, at, resetMs };
}

export async function spentBy(context: Context, [by, name]: CustomerName): Promise<Spent[]> {
  const all = slowQuotasOf(context, [by, name]).map(async (account) => {
    const { tokens, resetMs, at } = await usageOf(context, account);
    return {
      limit: account.limit.usageName,
      by,
      name,
      tokens,
      until: Math.ceil(at / 1000 + resetMs),
    };
  });
  return (await Promise.all(all)).filter(({ tokens }) => tokens > 0);
}

/** Usage is only ever raised to the file's, so a second import adds nothing. */
export async function raiseSpent(context: Context, spent: Spent): Promise<boolean> {
  const account = slowQuotasOf(context, [spent.by, spent.name]).find(
    ({ limit }) => limit.usageName === spent.limit,
  );
  if (account === undefined) return false;
  const { tokens, at } = await usageOf(context, account);
  if (tokens >= spent.tokens || at >= toMicroseconds(spent.until - 1)) return false;
  await context.store.adjust([{ ...account, cost: spent.tokens - tokens }]);
  return true;
}
