// Every change of plan gives an event. A `next` plan is in force from its very time, because each reader
// of a record applies it. A node then writes that down, so that the event and the audit log have it.

import { randomUUID } from 'node:crypto';
import type { CustomerKind } from '../../core/limit.ts';
import type { Transaction } from '../../core/replicated-map.ts';
import { newEvent, type Webhook } from '../events/event.ts';
import type { LiveCustomers } from '../live-customers.ts';
import { asOf, idOf, partsOf, type Records, read } from '../records.ts';

export interface PlanChange {
  readonly from: string | undefined;
  readonly to: string | undefined;
  readonly at: number;
}

/** Does nothing if the plan stays. `metadata` is the customer's after the change. */
export function announcePlan(
  transaction: Transaction,
  webhooks: readonly Webhook[],
  subject: Partial<Record<CustomerKind, string>> & Pick<Records['tenant'], 'metadata'>,
  { from, to, at }: PlanChange,
): void {
  if (from === to) return;
  const { metadata = {}, ...names } = subject;
  const data = { ...names, plan: to ?? null, previousPlan: from ?? null, metadata };
  transaction.events = [
    ...(transaction.events ?? []),
    newEvent('plan.changed', [randomUUID()], at, data, webhooks),
  ];
}

/** Gives a customer's record, having first stored any change of plan that has come due. */
export function readSettled<Kind extends CustomerKind>(
  transaction: Transaction,
  webhooks: readonly Webhook[],
  [kind, name]: readonly [Kind, string],
  now: number,
): Records[Kind] | undefined {
  const stored = read(transaction, kind, name);
  if (stored?.next === undefined || stored.next.at > now) return stored;
  const settled = asOf(stored, now);
  transaction.set(idOf(kind, name), JSON.stringify(settled));
  announcePlan(
    transaction,
    webhooks,
    { [kind]: name, metadata: stored.metadata },
    { from: stored.plan, to: settled.plan, at: stored.next.at },
  );
  return settled;
}

/** Every node may try at once, since a change is stored only if nobody else has made it. */
export async function storeDuePlans(
  live: LiveCustomers,
  webhooks: readonly Webhook[],
  isStopping: () => boolean,
): Promise<void> {
  const { map } = live;
  for (const id of live.nextPlans.dueAt(map.now)) {
    if (isStopping()) return;
    const [kind, name] = partsOf(id) as [CustomerKind, string];
    await map.change((transaction) => {
      const at = Math.floor(map.now);
      const before = read(transaction, kind, name);
      const { plan } = readSettled(transaction, webhooks, [kind, name], at) ?? {};
      const details = { [kind]: name, plan, before };
      transaction.audit = {
        at,
        by: undefined,
        peer: undefined,
        action: `moved a ${kind} to its next plan`,
        details,
      };
    });
  }
}
