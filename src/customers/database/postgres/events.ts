// The queries on events, and on their deliveries to webhooks.

import { sql } from 'kysely';
import type { CustomerEvent } from '../../../core/customer-event.ts';
import {
  type Delivery,
  type EventStore,
  firstDeliveries,
  type StoredEvent,
} from '../../events/event.ts';
import { epochMsOf, rowsFrom } from './bulk.ts';
import { asOutage, inTransaction, type Queries } from './connection.ts';

const PAGE = 1000;

const EVENT =
  sql<StoredEvent>`json_build_object('position', position, 'id', id, 'type', type, 'at', ${epochMsOf('at')}, 'data', data)`.as(
    'stored',
  );

interface DeliveryRow {
  readonly stored: StoredEvent;
  readonly webhook: string;
  readonly dueAt: number;
  readonly attempts: number;
  readonly error: string | null;
}

const DELIVERY = [EVENT, 'webhook', epochMsOf('due_at').as('dueAt'), 'attempts', 'error'] as const;

const deliveryOf = ({ stored, error, ...rest }: DeliveryRow): Delivery => ({
  event: stored,
  ...rest,
  error: error ?? undefined,
});

/** Stores those that are new. The caller holds the lock under which things are numbered. */
export async function addEvents(
  queries: Queries,
  schema: string,
  events: readonly CustomerEvent[] = [],
): Promise<void> {
  if (events.length === 0) return;
  const rows = events.map(({ id, type, at, data }) => ({ id, type, at: new Date(at), data }));
  const added = await queries
    .insertInto('events')
    .columns(['id', 'type', 'at', 'data'])
    .expression(sql`select id, type, at, data from (${rowsFrom(schema, 'events', rows)}) given`)
    .onConflict((conflict) => conflict.column('id').doNothing())
    .returning(['position', 'id'])
    .execute();
  const byId = new Map(events.map((event) => [event.id, event]));
  const deliveries = added.flatMap(({ position, id }) => {
    const { to, ...event } = byId.get(id) as CustomerEvent;
    return firstDeliveries({ ...event, position }, to);
  });
  await addDeliveries(queries, schema, deliveries);
}

const rowOf = ({ event, webhook, dueAt, attempts, error }: Delivery): object => ({
  event: event.position,
  webhook,
  due_at: new Date(dueAt),
  attempts,
  error,
});

async function addDeliveries(
  queries: Queries,
  schema: string,
  deliveries: readonly Delivery[],
): Promise<void> {
  if (deliveries.length === 0) return;
  await queries
    .insertInto('deliveries')
    .expression(rowsFrom(schema, 'deliveries', deliveries.map(rowOf)))
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

export class PostgresEvents implements EventStore {
  constructor(
    private readonly queries: Queries,
    private readonly schema: string,
  ) {}

  async list(after: number, count: number): Promise<StoredEvent[]> {
    const query = this.queries
      .selectFrom('events')
      .select(EVENT)
      .where('position', '>', after)
      .orderBy('position')
      .limit(count);
    return (await query.execute().catch(asOutage)).map(({ stored }) => stored);
  }

  async claim(webhook: string, now: number, until: number, count: number): Promise<Delivery[]> {
    const due = this.queries
      .selectFrom('deliveries')
      .select('event')
      .where('webhook', '=', webhook)
      .where('due_at', '<=', new Date(now))
      .orderBy('due_at')
      .orderBy('event')
      .limit(count)
      .forUpdate()
      .skipLocked();
    const query = this.queries
      .updateTable('deliveries')
      .from('events')
      .set({ due_at: new Date(until) })
      .whereRef('position', '=', 'event')
      .where('webhook', '=', webhook)
      .where(sql<boolean>`event = any(array${due})`)
      .returning(DELIVERY);
    return (await query.execute().catch(asOutage)).map(deliveryOf);
  }

  replace(removed: readonly Delivery[], added: readonly Delivery[]): Promise<void> {
    const { schema } = this;
    return inTransaction(this.queries, async (transaction) => {
      const given = rowsFrom(schema, 'deliveries', removed.map(rowOf));
      await transaction
        .deleteFrom('deliveries')
        .where(sql<boolean>`(event, webhook) in (select event, webhook from (${given}) given)`)
        .execute();
      await addDeliveries(transaction, schema, added);
    }).catch(asOutage);
  }

  async *undelivered(): AsyncGenerator<Delivery[]> {
    for (let after: [number, string] | undefined = [0, '']; after; ) {
      const rows: DeliveryRow[] = await this.queries
        .selectFrom('deliveries')
        .innerJoin('events', 'position', 'event')
        .select(DELIVERY)
        .where(sql<boolean>`(event, webhook) > (${sql.join(after)})`)
        .orderBy('event')
        .orderBy('webhook')
        .limit(PAGE)
        .execute()
        .catch(asOutage);
      yield rows.map(deliveryOf);
      const last = rows[PAGE - 1];
      after = last && [last.stored.position, last.webhook];
    }
  }
}
