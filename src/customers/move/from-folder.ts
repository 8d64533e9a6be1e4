// This folder moves records to where a node now keeps them: from a state folder, or from the Redis of
// version 0.1. Every step is a merge, and the source is changed last, so a move can be cut short and run again.

import { FOLLOWED_MAPS, type ReplicatedMap } from '../../core/replicated-map.ts';
import type { Store } from '../../core/store.ts';
import { replicatedMapOf } from '../../core/store-roles.ts';
import { EntryFile, entryOf, type StoredEntry } from '../../stores/disk/entry-file.ts';
import {
  FORMAT,
  FORMAT_KEY,
  type KeyValues,
  pagesOf,
  removeUnder,
  under,
} from '../../stores/disk/key-values.ts';
import type { Database } from '../database/database.ts';
import { EmbeddedDatabase } from '../database/embedded/embedded.ts';
import type { LiveCustomers } from '../live-customers.ts';
import {
  eventsToMerge,
  isOfCustomer,
  mergeEntries,
  mergeEvents,
  mergeRows,
  mergeSpends,
  rowsOfPage,
  rowsToMerge,
  spendsToMerge,
} from '../merge.ts';

const CUSTOMERS = ['tenant', 'consumer', 'key', 'grant'].map((kind) => `customers/${kind}:`);
const OLD_BANS = 'customers/ban:';
/** A page of format 1 is `usage.DAY/ID`. */
const OLD_USAGE = 'usage.';
const OLD_PAGES_AT_ONCE = 16;
const AUDIT_LINES_AT_ONCE = 500;

const hasAny = (records: KeyValues, prefix: string): boolean =>
  records.range(...under(prefix), 1).length > 0;

export const hasCustomersOrUsage = (records: KeyValues): boolean =>
  [...CUSTOMERS, 'pages.customers/', OLD_USAGE, 'hours/'].some((prefix) => hasAny(records, prefix));

const embeddedIn = (records: KeyValues): EmbeddedDatabase =>
  new EmbeddedDatabase({ existing: async () => records, made: async () => records }, () => {});

/** Whether any of a folder's customers is in this map too, from the very same change. */
export async function sharesACustomer(records: KeyValues, map: ReplicatedMap): Promise<boolean> {
  for await (const page of embeddedIn(records).entries())
    if (
      page.some(
        (entry) => isOfCustomer(entry) && map.entries.get(entry.id)?.version === entry.version,
      )
    )
      return true;
  return false;
}

/** Brings one machine's folder from format 1 to this one, in place. */
export async function upgradeFolder(records: KeyValues, bans: ReplicatedMap): Promise<void> {
  // First, so that an earlier version refuses a folder that is half done.
  if (records.get(FORMAT_KEY)?.value !== FORMAT) await records.put([[FORMAT_KEY, FORMAT]]);
  for await (const page of pagesOf<StoredEntry>(records, ...under(OLD_BANS)))
    await bans.absorb(page.map(({ value }) => entryOf(value)));
  const database = embeddedIn(records);
  await database.open();
  await mergeOldUsage(records, database);
  for (const prefix of [OLD_BANS, OLD_USAGE, 'usage-days/']) await removeUnder(records, prefix);
}

/** Copies a folder of any format into a fleet's database, and leaves it as it is. */
export async function copyFolder(
  records: KeyValues,
  live: LiveCustomers,
  database: Database,
): Promise<void> {
  const source = embeddedIn(records);
  await source.open();
  for await (const entries of source.entries()) await mergeEntries(live, entries);
  await mergeOldUsage(records, database);
  for await (const rows of rowsToMerge(source, live.map.now)) await mergeRows(database, rows);
  for await (const spends of spendsToMerge(source, live.map.now))
    await mergeSpends(database, spends);
  for await (const events of eventsToMerge(source)) await mergeEvents(database, events);
  const writer = `moved ${(await source.head(0)).id}`;
  for (let after = 0; ; ) {
    const lines = await source.audit({ after, count: AUDIT_LINES_AT_ONCE });
    if (lines.length === 0) return;
    await database.addBatches(
      writer,
      lines.map(({ id, ...line }) => ({ number: id, rows: [], audit: [line] })),
    );
    after = lines.at(-1)?.id as number;
  }
}

export async function carryBans(records: KeyValues, store: Store): Promise<void> {
  for (const name of FOLLOWED_MAPS) {
    for await (const page of new EntryFile(name).read(records))
      await replicatedMapOf(store, name).absorb(page);
  }
}

/** A copy that stayed would go out of date, and bring revoked keys back if it were ever used. */
export async function removeMoved(records: KeyValues): Promise<void> {
  const others = [
    'audit/',
    'deliveries/',
    'event-ids/',
    'events/',
    'spends/',
    'limits-used/',
    'usage-days/',
    'writers/',
  ];
  for (const prefix of [...others, 'hours/', OLD_USAGE]) await removeUnder(records, prefix);
  await new EntryFile('customers').clear(records);
  await records.put([], ['audit-count', 'event-count', 'database-id']);
}

async function mergeOldUsage(records: KeyValues, database: Database): Promise<void> {
  for await (const pages of pagesOf<StoredEntry>(records, ...under(OLD_USAGE), OLD_PAGES_AT_ONCE)) {
    const rows = pages.flatMap(({ key, value: [id, version, , text] }) =>
      rowsOfPage(key.slice(OLD_USAGE.length, key.indexOf('/')), id, version, JSON.parse(text)),
    );
    await mergeRows(database, rows);
  }
}
