import type { Registry } from 'prom-client';
import { Publisher } from './publisher.ts';

/** How a node's database stands. */
export interface DatabaseState {
  readonly kind: 'postgres' | 'state';
  readonly isAway: boolean;
  /** The requests that were served, and whose usage has yet to reach it after a try. */
  readonly unsaved: number;
}

export function publishDatabase(
  registry: Registry,
  customers: { readonly isWhole: boolean },
  database: DatabaseState | undefined,
  deliveries: Readonly<Record<'taken' | 'failed', number>> = { taken: 0, failed: 0 },
): void {
  const publish = new Publisher(registry);
  publish.gauge('customers_known', '0 until this node has read every customer', 'min', () =>
    Number(customers.isWhole),
  );
  publish.counter('webhook_deliveries_total', 'Tries to send an event to a webhook', () =>
    Object.entries(deliveries).map(([outcome, count]) => [{ outcome }, count]),
  );
  publish.gauge('database_away', '1 while the database does not answer', 'max', () =>
    Number(database?.isAway ?? false),
  );
  publish.gauge(
    'unsaved_requests',
    'Requests whose usage the database does not have yet',
    'sum',
    () => database?.unsaved ?? 0,
  );
}
