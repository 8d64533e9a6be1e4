// This folder tells a business what happens to its customers:
//
//   quota-watcher.ts, or a change of plan ─▶ the database, which keeps each id once ─▶ webhook-sender.ts ─▶ webhooks
//
// This file makes events, and is the contract of their storage.

import { hash } from 'node:crypto';
import type { CustomerEvent } from '../../core/customer-event.ts';

export interface Webhook {
  readonly url: string;
  /** Each signs every event. */
  readonly secrets: readonly Buffer[];
}

export interface StoredEvent extends Omit<CustomerEvent, 'to'> {
  /** Rises with each event that is stored. */
  readonly position: number;
}

/** An event that a webhook has yet to take. */
export interface Delivery {
  readonly event: StoredEvent;
  readonly webhook: string;
  /** When the next try may begin, in epoch milliseconds. */
  readonly dueAt: number;
  readonly attempts: number;
  /** Why the last try failed. */
  readonly error: string | undefined;
}

/** Events are added with the change or the batch that they belong to. Each gets a delivery for each of its `to`. */
export interface EventStore {
  /** The oldest first. */
  list(after: number, count: number): Promise<StoredEvent[]>;
  /** Gives some that are due at `now`, and puts them off until `until`, so that no other node takes them. */
  claim(webhook: string, now: number, until: number, count: number): Promise<Delivery[]>;
  /** Removes some and adds others, in one step. */
  replace(removed: readonly Delivery[], added: readonly Delivery[]): Promise<void>;
  /** In pages. */
  undelivered(): AsyncIterable<Delivery[]>;
}

const digestOf = (text: string, length: number): string => hash('sha256', text).slice(0, length);

/** The rest of a URL may be a secret, so only a hash of it is stored or shown. */
export const nameOfWebhook = ({ url }: Webhook): string =>
  `${new URL(url).host}#${digestOf(url, 8)}`;

/** `occasion` tells it from every other event of its type. */
export function newEvent(
  type: CustomerEvent['type'],
  occasion: readonly unknown[],
  at: number,
  data: object,
  webhooks: readonly Webhook[],
): CustomerEvent {
  const id = `evt_${digestOf(JSON.stringify([type, ...occasion]), 32)}`;
  return { id, type, at: Math.floor(at), data, to: webhooks.map(nameOfWebhook) };
}

/** An event as a webhook and the admin API give it. */
export function payloadOf({ id, type, at, data }: StoredEvent): {
  id: string;
  type: StoredEvent['type'];
  timestamp: string;
  data: Record<string, unknown>;
} {
  return { id, type, timestamp: new Date(at).toISOString(), data: { ...data } };
}

export const firstDeliveries = (event: StoredEvent, to: readonly string[]): Delivery[] =>
  to.map((webhook) => ({ event, webhook, dueAt: 0, attempts: 0, error: undefined }));
