// What customers have spent of their quotas, as an export carries it.
import { toMicroseconds } from '../../core/clock.ts';
import { namePart } from '../../core/key.ts';
import { hasSlots, type Limit, UNLIMITED } from '../../core/limit.ts';
import type { Account } from '../../core/store.ts';
import type { Identity } from '../../policy/directory.ts';
import { allowanceOf, type Rule } from '../../policy/rule.ts';
import type { Context } from '../api/call.ts';
import { ApiError } from '../api-error.ts';

export type Customer = [by: 'consumer' | 'tenant', name: string];

interface Spent {
  readonly limit: string;
  readonly by: Customer[0];
  readonly name: string;
  readonly tokens: number;
  /** In epoch milliseconds. */
  readonly until: number;
}

/** The limits that a customer's name alone is the key of, and that take over a minute to recover. */
function quotasOf({ policy }: Context, [by, name]: Customer): Account[] {
  const { directory } = policy;
  const plan = directory.planOf(name);
  const identity: Identity | undefined =
    by === 'consumer'
      ? directory.consumer(name)
      : { tenant: name, plan, own: directory.ownOf?.(name, plan) };
  return policy.rules
    .filter((rule) => rule.by.length === 1 && rule.by[0]?.kind === by)
    .flatMap((rule) => widestOf(rule, identity) ?? [])
    .filter((limit) => !hasSlots(limit) && limit.recoveryTime > 60_000_000)
    .map((limit) => ({ limit, key: namePart(name) }));
}

/** A window shows what was spent on a larger plan only when it is read under that plan. */
function widestOf(rule: Rule, identity: Identity | undefined): Limit | undefined {
  const own = allowanceOf(rule, identity);
  if (own === UNLIMITED) return undefined;
  return [...rule.plans.values()]
    .filter((each): each is Limit => each !== UNLIMITED && each.id === own.id)
    .reduce((a, b) => (b.capacity > a.capacity && !own.algorithm.refills ? b : a), own);
}

async function usageOf(
  { store }: Context,
  account: Account,
): Promise<{ tokens: number; at: number; resetMs: number }> {
  const { remaining, debt, resetMs, at, degraded } = await store.inspect(account);
  if (degraded) throw new ApiError('STORE_UNAVAILABLE', 'Redis is away.');
  return { tokens: account.limit.capacity - remaining + debt, at, resetMs };
}

export async function spentBy(context: Context, [by, name]: Customer): Promise<Spent[]> {
  const all = quotasOf(context, [by, name]).map(async (account) => {
    const { tokens, resetMs, at } = await usageOf(context, account);
    return { limit: account.limit.name, by, name, tokens, until: Math.ceil(at / 1000 + resetMs) };
  });
  return (await Promise.all(all)).filter(({ tokens }) => tokens > 0);
}

/** Usage is only ever raised to the file's, so a second import adds nothing. */
export async function raiseSpent(context: Context, spent: Spent): Promise<boolean> {
  const account = quotasOf(context, [spent.by, spent.name]).find(
    ({ limit }) => limit.name === spent.limit,
  );
  if (account === undefined) return false;
  const { tokens, at } = await usageOf(context, account);
  if (tokens >= spent.tokens || at >= toMicroseconds(spent.until - 1)) return false;
  await context.store.adjust([{ ...account, cost: spent.tokens - tokens }]);
  return true;
}
