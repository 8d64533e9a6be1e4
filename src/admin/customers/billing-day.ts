// Moves a customer's billing day without giving back what it has spent in the running period.

import type { Anchors } from '../../core/billing-periods.ts';
import { DAY_MS } from '../../core/clock.ts';
import { inPages } from '../../core/pace.ts';
import type { Transaction } from '../../core/replicated-map.ts';
import {
  anchorsOf,
  billingCalendarOf,
  MAX_EARLIER_ANCHORS,
} from '../../customers/billing/periods.ts';
import { type CustomerName, quotasOf } from '../../customers/quotas.ts';
import { idOf, read } from '../../customers/records.ts';
import { dayOf, KEPT_DAYS } from '../../customers/usage/rows.ts';
import { customerKindOf } from '../../policy/rule.ts';
import type { Context } from '../api/call.ts';
import { badField } from '../api-error.ts';
import { databaseOf, write } from './change.ts';
import { storedConsumersOf } from './scan.ts';

/** How long a change takes to reach every node. Until then a node may write the old end of the period. */
const SPREAD_MS = 2000;
/** Two periods, each as long as a change of anchor can make one. */
const DAYS_PER_MONTH_LOOKED_AT = 4 * 31;
const TOUCHED_AT_ONCE = 64;

/** Gives a record's anchors after a change to `billingAnchor`. */
export type AnchorMover = (
  before: Anchors | undefined,
  billingAnchor: number | undefined,
) => Anchors;

/** Runs `change`, and keeps the customer's counts alive across it. Without `mayMove`, it must leave the periods as they are. */
export async function withBillingDay<Value>(
  context: Context,
  customer: CustomerName,
  mayMove: boolean,
  change: (moveAnchor: AnchorMover) => Promise<Value>,
): Promise<Value> {
  const isUsed = !mayMove || (await hasRecentUsage(context, customer));
  const moveAnchor: AnchorMover = (before = {}, billingAnchor) => {
    if (billingAnchor === before.billingAnchor)
      return { billingAnchor, earlierAnchors: before.earlierAnchors };
    // With no usage to keep or to bill, its periods may as well always have been the new ones.
    return {
      billingAnchor,
      earlierAnchors: isUsed ? withReplaced(before, Math.floor(context.live.map.now)) : undefined,
    };
  };
  if (!mayMove) return change(moveAnchor);
  await touchQuotas(context, customer);
  const value = await change(moveAnchor);
  await touchQuotas(context, customer);
  setTimeout(() => touchQuotas(context, customer).catch(() => {}), SPREAD_MS).unref();
  return value;
}

/** Keeps the anchors of a customer that is being removed, so that its past periods can still be reported. */
export function keepAnchors(
  transaction: Transaction,
  customer: CustomerName,
  record: Anchors,
): void {
  const id = idOf(...customer);
  if (anchorsOf(record) || read(transaction, 'former', id))
    write(transaction, 'former', id, anchorsOf(record));
}

function withReplaced(
  { billingAnchor, earlierAnchors = [] }: Anchors,
  now: number,
): Anchors['earlierAnchors'] {
  const all = [...earlierAnchors, [billingAnchor ?? null, now] as const];
  const dropped = all.splice(0, all.length - MAX_EARLIER_ANCHORS);
  if (dropped.some(([, until]) => until > now - KEPT_DAYS * DAY_MS))
    throw badField('billingAnchor', `may change ${MAX_EARLIER_ANCHORS} times in ${KEPT_DAYS} days`);
  return all;
}

async function hasRecentUsage(context: Context, [kind, name]: CustomerName): Promise<boolean> {
  const [{ database, usage }, { now }] = [databaseOf(context), context.live.map];
  const days = Math.min(
    KEPT_DAYS,
    billingCalendarOf(context.policy.rules).months * DAYS_PER_MONTH_LOOKED_AT,
  );
  const names = kind === 'tenant' ? { tenant: name } : { tenant: '', consumer: name };
  await usage.flush();
  for await (const page of database.usage({
    from: dayOf(now - days * DAY_MS),
    to: dayOf(now),
    pageSize: 1,
    ...names,
  }))
    if (page.length > 0) return true;
  return false;
}

/** A store expires a count at the end of the period in which it last changed. A charge of 0 moves that to the new end. */
async function touchQuotas(
  { policy, store, live }: Context,
  customer: CustomerName,
): Promise<void> {
  const [kind, name] = customer;
  const customers = [customer];
  const isByConsumer = policy.rules.some(
    ({ limit, by }) => limit.monthly && customerKindOf(by) === 'consumer',
  );
  if (kind === 'tenant' && isByConsumer)
    for (const consumer of await storedConsumersOf(live, name))
      customers.push(['consumer', consumer]);
  for await (const page of inPages(customers, TOUCHED_AT_ONCE)) {
    const accounts = page
      .flatMap((each) => quotasOf(policy, each))
      .filter(({ limit }) => limit.monthly);
    await store.adjust(accounts.map((account) => ({ ...account, cost: 0 })));
  }
}
