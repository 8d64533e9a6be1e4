//   events/NUMBER                    an event
//   event-ids/ID                     when the event of that id happened
//   deliveries/WEBHOOK/DUE/NUMBER    an event that a webhook has yet to take

import type { CustomerEvent } from '../../../core/customer-event.ts';
import { type KeyValues, under } from '../../../stores/disk/key-values.ts';
import {
  type Delivery,
  type EventStore,
  firstDeliveries,
  type StoredEvent,
} from '../../events/event.ts';
import { type Folder, type Put, padded } from './folder.ts';

const COUNT = 'event-count';

const keyOf = ({ webhook, dueAt, event }: Delivery): string =>
  `deliveries/${webhook}/${padded(dueAt)}/${padded(event.position)}`;

const putOf = (delivery: Delivery): Put => [keyOf(delivery), delivery];

/** What stores those of these events that are new. */
export function addEvents(records: KeyValues, events: readonly CustomerEvent[] = []): Put[] {
  const puts = new Map<string, unknown>();
  let position = records.get<number>(COUNT)?.value ?? 0;
  for (const { to, ...rest } of events) {
    const idKey = `event-ids/${rest.id}`;
    if (puts.has(idKey) || records.get(idKey)) continue;
    const event = { ...rest, position: ++position };
    puts
      .set(idKey, event.at)
      .set(`events/${padded(position)}`, event)
      .set(COUNT, position);
    for (const delivery of firstDeliveries(event, to)) puts.set(...putOf(delivery));
  }
  return [...puts];
}

export class EmbeddedEvents implements EventStore {
  constructor(private readonly folder: Folder) {}

  async list(after: number, count: number): Promise<StoredEvent[]> {
    const found = (await this.folder.existing())?.range<StoredEvent>(
      `events/${padded(after + 1)}`,
      'events0',
      count,
    );
    return found?.map(({ value }) => value) ?? [];
  }

  async claim(webhook: string, now: number, until: number, count: number): Promise<Delivery[]> {
    const dueIn = (records: KeyValues | undefined): Delivery[] =>
      records
        ?.range<Delivery>(
          `deliveries/${webhook}/`,
          `deliveries/${webhook}/${padded(now + 1)}`,
          count,
        )
        .map(({ value }) => value) ?? [];
    if (dueIn(await this.folder.existing()).length === 0) return [];
    return this.folder.write(async (records) => {
      const due = dueIn(records);
      const claimed = due.map((delivery) => ({ ...delivery, dueAt: until }));
      await records.put(claimed.map(putOf), due.map(keyOf));
      return claimed;
    });
  }

  replace(removed: readonly Delivery[], added: readonly Delivery[]): Promise<void> {
    const kept = new Set(added.map(keyOf));
    const gone = removed.map(keyOf).filter((key) => !kept.has(key));
    return this.folder.write((records) => records.put(added.map(putOf), gone));
  }

  undelivered(): AsyncIterable<Delivery[]> {
    return this.folder.values(...under('deliveries/'));
  }

  async prune(before: number): Promise<void> {
    const { folder } = this;
    await folder.removeAll<Delivery>(...under('deliveries/'), ({ event }) => event.at < before);
    await folder.removeAll<number>(...under('event-ids/'), (at) => at < before);
    await folder.removeAll<StoredEvent>(...under('events/'), ({ at }) => at < before);
  }
}
