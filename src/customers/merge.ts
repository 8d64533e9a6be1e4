// Takes in records from elsewhere: an export file, or what an earlier version stored. Of two versions
// of a record the later stands, so doing it again changes nothing.

import { randomUUID } from 'node:crypto';
import { DAY_MS } from '../core/clock.ts';
import type { CustomerEvent } from '../core/customer-event.ts';
import type { Entry } from '../core/replicated-map.ts';
import { inWritingOrder, type StoredSpend } from './billing/spends.ts';
import type { Database } from './database/database.ts';
import type { LiveCustomers } from './live-customers.ts';
import {
  addTotals,
  dayOf,
  KEPT_DAYS,
  noTotals,
  placeOf,
  type StoredRow,
  storableName,
} from './usage/rows.ts';

const EVENTS_AT_ONCE = 500;

/** One process's running totals for a day, as version 0.1 kept them. Each list has an entry for each caller. */
export interface UsagePage {
  readonly callers: readonly (readonly [consumer: string | null, tenant: string | null])[];
  readonly allowed: readonly number[];
  readonly refused: readonly number[];
  readonly tokens: Readonly<Record<string, readonly number[]>>;
}

export const isBan = ({ id }: Entry): boolean => id.startsWith('ban:');

/** Whether it is of a customer, as opposed to a ban or a note of a change. */
export const isOfCustomer = ({ id }: Entry): boolean =>
  /^(tenant|consumer|key|grant|former):/.test(id);

/** A page knows no hours, so all of it goes into the first of its day. */
export function rowsOfPage(day: string, id: string, version: number, page: UsagePage): StoredRow[] {
  const rows = new Map<string, StoredRow>();
  const [hour, origin] = [Date.parse(day), storableName(id)];
  page.callers.forEach((caller, i) => {
    const [consumer, tenant] = caller.map(storableName) as [string, string];
    const names = `${tenant}\n${consumer}`;
    const row = rows.get(names) ?? { hour, tenant, consumer, origin, version, ...noTotals() };
    const charged = Object.entries(page.tokens).filter(([, counts]) => counts[i]);
    const tokens = Object.fromEntries(charged.map(([limit, counts]) => [limit, counts[i] ?? 0]));
    const counted = { allowed: page.allowed[i] ?? 0, refused: page.refused[i] ?? 0, tokens };
    rows.set(names, addTotals(row, counted));
  });
  return [...rows.values()];
}

/** Gives how many were news. */
export async function mergeEntries(
  live: LiveCustomers,
  entries: readonly Entry[],
): Promise<number> {
  const [bans, others] = [entries.filter(isBan), entries.filter((entry) => !isBan(entry))];
  return (await live.banMap.absorb(bans)) + (await live.map.absorb(others));
}

type Counted = Pick<StoredRow, 'origin' | 'version'>;

/** What began in this database is its own again when it comes back. */
const asOwn = <Each extends Counted>(each: Each, id: string): Each =>
  each.origin === id ? { ...each, origin: '', version: 0 } : each;

/** A database's own count leaves it under its id, with the time as its version. */
const asForeign = <Each extends Counted>(each: Each, id: string, now: number): Each =>
  each.origin === '' ? { ...each, origin: id, version: Math.floor(now * 1000) } : each;

/** Gives how many were news. */
export async function mergeRows(database: Database, rows: readonly StoredRow[]): Promise<number> {
  if (rows.length === 0) return 0;
  const { id } = await database.head(0);
  const byPlace = new Map<string, StoredRow>();
  for (const given of rows.toSorted((a, b) => a.version - b.version)) {
    const row = asOwn(given, id);
    byPlace.set(placeOf(row, row.origin), row);
  }
  // Every node writes in one order, so that their locks cannot cross.
  return database.mergeUsage([...byPlace.keys()].sort().map((at) => byPlace.get(at) as StoredRow));
}

/** In pages, all of a database's usage, with its own rows under its id. */
export async function* rowsToMerge(database: Database, now: number): AsyncGenerator<StoredRow[]> {
  const { id } = await database.head(0);
  const [from, to] = [dayOf(now - KEPT_DAYS * DAY_MS), dayOf(now + KEPT_DAYS * DAY_MS)];
  for await (const page of database.usage({ from, to }))
    yield page.map((row) => asForeign(row, id, now));
}

/** Gives how many were news. */
export async function mergeSpends(
  database: Database,
  spends: readonly StoredSpend[],
): Promise<number> {
  if (spends.length === 0) return 0;
  const { id } = await database.head(0);
  const own = spends.map((each) => asOwn(each, id));
  return database.spends.merge(inWritingOrder(own.toSorted((a, b) => a.version - b.version)));
}

/** In pages, all that was spent of credits, with this database's own count under its id. */
export async function* spendsToMerge(
  database: Database,
  now: number,
): AsyncGenerator<StoredSpend[]> {
  const { id } = await database.head(0);
  for await (const page of database.spends.all())
    yield page.map((each) => asForeign(each, id, now));
}

export async function mergeEvents(
  database: Database,
  events: readonly CustomerEvent[],
): Promise<void> {
  if (events.length > 0)
    await database.addBatches(`merge ${randomUUID()}`, [
      { number: 1, rows: [], audit: [], events },
    ]);
}

/** In pages, every event, addressed to the webhooks that have yet to take it. */
export async function* eventsToMerge({ events }: Database): AsyncGenerator<CustomerEvent[]> {
  const waiting = new Map<string, string[]>();
  for await (const page of events.undelivered())
    for (const { event, webhook } of page)
      waiting.set(event.id, [...(waiting.get(event.id) ?? []), webhook]);
  for (let page = await events.list(0, EVENTS_AT_ONCE); page.length > 0; ) {
    yield page.map(({ position, ...event }) => ({ ...event, to: waiting.get(event.id) ?? [] }));
    page = await events.list(page.at(-1)?.position as number, EVENTS_AT_ONCE);
  }
}
