import {
  type Delivery,
  firstDeliveries,
  nameOfWebhook,
  payloadOf,
} from '../../customers/events/event.ts';
import type { Call, Context } from '../api/call.ts';
import type { DeliveriesQuery, LogQuery } from '../api/inputs.ts';
import type { Deliveries, Events, Retried } from '../api/record-answers.ts';
import { databaseOf, noteChange } from './change.ts';

export async function listEvents(context: Context, { query }: Call<LogQuery>): Promise<Events> {
  const [{ database, usage }, { after = 0, limit }] = [databaseOf(context), query];
  await usage.flush();
  const found = await database.events.list(after, limit + 1);
  const events = found
    .slice(0, limit)
    .map((event) => ({ ...payloadOf(event), position: `${event.position}` }));
  return { events, next: found.length > limit ? `${events.at(-1)?.position}` : null };
}

/** Leaves out those that only wait for their first try. */
export async function listDeliveries(
  context: Context,
  { query }: Call<DeliveriesQuery>,
): Promise<Deliveries> {
  const inPolicy = context.policy.webhooks.map(nameOfWebhook);
  let [oldest, total]: [Delivery[], number] = [[], 0];
  for await (const page of databaseOf(context).database.events.undelivered()) {
    const stuck = page.filter(
      ({ attempts, webhook }) => attempts > 0 || !inPolicy.includes(webhook),
    );
    total += stuck.length;
    oldest = [...oldest, ...stuck]
      .sort((a, b) => a.event.position - b.event.position)
      .slice(0, query.limit);
  }
  const deliveries = oldest.map(({ event, webhook, attempts, error = null, dueAt }) => ({
    event: payloadOf(event),
    webhook,
    isInPolicy: inPolicy.includes(webhook),
    attempts,
    error,
    nextTryAt: new Date(Math.max(dueAt, context.live.map.now)).toISOString(),
  }));
  return { deliveries, total };
}

/** What waits for a webhook that the policy no longer has goes to those that it has now. */
export async function retryDeliveries(context: Context, { actor }: Call): Promise<Retried> {
  const { events } = databaseOf(context).database;
  const inPolicy = context.policy.webhooks.map(nameOfWebhook);
  let retried = 0;
  for await (const page of events.undelivered()) {
    const waiting = page.filter(
      ({ dueAt, attempts, webhook }) => !inPolicy.includes(webhook) || (attempts > 0 && dueAt > 0),
    );
    const due = waiting.flatMap((delivery) =>
      inPolicy.includes(delivery.webhook)
        ? { ...delivery, dueAt: 0 }
        : firstDeliveries(delivery.event, inPolicy),
    );
    if (waiting.length > 0) await events.replace(waiting, due);
    retried += waiting.length;
  }
  await noteChange(context, actor, 'retried deliveries', { retried });
  return { retried };
}
