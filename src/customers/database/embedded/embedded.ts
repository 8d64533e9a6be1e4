// This folder is the database of one machine, in the records of its state folder. One process owns that, so nothing is ever missed.
//
//   customers/KIND:NAME                an entry, as entry-file.ts keeps it
//   hours/DAY/TENANT␁CONSUMER␁HH       a row of usage. One that was imported has its origin at the end
//   limits-used/DAY/LIMIT              the name of a limit that charged tokens that day
//   writers/NAME                       the number of a process's last batch, and when that came
//   database-id                        what an export calls this database

import { randomUUID } from 'node:crypto';
import { DAY_MS } from '../../../core/clock.ts';
import { forEachPaced } from '../../../core/pace.ts';
import type { Entry } from '../../../core/replicated-map.ts';
import { EntryFile, type StoredEntry } from '../../../stores/disk/entry-file.ts';
import { under } from '../../../stores/disk/key-values.ts';
import { spendsIn } from '../../billing/spends.ts';
import {
  addTotals,
  daysBetween,
  limitsUsedIn,
  placeOf,
  SEPARATOR,
  type StoredRow,
  summed,
} from '../../usage/rows.ts';
import type {
  AuditQuery,
  Batch,
  Database,
  Head,
  StoredAuditLine,
  UsageQuery,
  Write,
} from '../database.ts';
import { appendAudit, readAudit } from './audit.ts';
import { addEvents, EmbeddedEvents } from './events.ts';
import { Folder, type LazyRecords } from './folder.ts';
import { addSpends, EmbeddedSpends } from './spends.ts';

const ID = 'database-id';

export class EmbeddedDatabase implements Database {
  readonly spends: EmbeddedSpends;
  readonly events: EmbeddedEvents;
  private id: string = randomUUID();
  private sequence = 1;
  private readonly folder: Folder;
  private readonly customers = new EntryFile('customers');

  constructor(
    records: LazyRecords,
    onWriteFailed: (error: Error) => void,
    private readonly isOutdated: (entry: Entry) => boolean = () => false,
  ) {
    this.folder = new Folder(records, onWriteFailed);
    this.spends = new EmbeddedSpends(this.folder);
    this.events = new EmbeddedEvents(this.folder);
  }

  async open(): Promise<void> {
    this.id = (await this.folder.existing())?.get<string>(ID)?.value ?? this.id;
  }

  async head(known: number): Promise<Head> {
    return { id: this.id, sequence: this.sequence, follows: known > 0 };
  }

  async *entries(): AsyncGenerator<Entry[]> {
    const records = await this.folder.existing();
    if (records) yield* this.customers.read(records);
  }

  /** Only this process changes the folder, so after the first reading there is never more. */
  async readChanges(known: number, take: (page: Entry[]) => Promise<void>): Promise<number> {
    const { sequence } = this;
    if (known === 0) for await (const page of this.entries()) await take(page);
    return sequence;
  }

  commit(
    _: number,
    decide: (missed: readonly Entry[]) => Write | undefined,
  ): Promise<number | undefined> {
    return this.folder.write(async (records) => {
      const change = decide([]);
      if (change === undefined) return undefined;
      const audit = appendAudit(records, change.audit ? [change.audit] : []);
      await this.customers.write(
        records,
        change.entries,
        [],
        [...audit, ...addEvents(records, change.events)],
      );
      return ++this.sequence;
    });
  }

  addBatches(writer: string, batches: readonly Batch[]): Promise<void> {
    return this.folder.write(async (records) => {
      const last = records.get<{ number: number }>(`writers/${writer}`)?.value.number ?? 0;
      const fresh = batches.filter(({ number }) => number > last);
      if (fresh.length === 0) return;
      const rows = summed(fresh.flatMap((batch) => batch.rows));
      const puts = new Map<string, unknown>([
        ...appendAudit(
          records,
          fresh.flatMap(({ audit }) => audit),
        ),
        ...addEvents(
          records,
          fresh.flatMap(({ events = [] }) => events),
        ),
        ...addSpends(records, spendsIn(rows)),
        ...limitRecordsOf(rows),
      ]);
      await forEachPaced(rows, (row) => {
        const key = keyOf(row);
        const stored = records.get<StoredRow>(key)?.value;
        puts.set(key, stored ? addTotals(row, stored) : row);
      });
      puts.set(ID, this.id);
      puts.set(`writers/${writer}`, { number: fresh.at(-1)?.number, at: Date.now() });
      await records.put([...puts]);
    });
  }

  mergeUsage(rows: readonly StoredRow[]): Promise<number> {
    const rankOf = ({ origin, version, allowed, refused }: StoredRow): number =>
      origin === '' ? allowed + refused : version;
    return this.folder.write(async (records) => {
      const newer = new Map<string, StoredRow>();
      await forEachPaced(rows, (row) => {
        const key = keyOf(row);
        const stored = records.get<StoredRow>(key)?.value;
        if (stored === undefined || rankOf(stored) < rankOf(row)) newer.set(key, row);
      });
      await records.put([[ID, this.id], ...newer, ...limitRecordsOf([...newer.values()])]);
      return newer.size;
    });
  }

  async *usage(query: UsageQuery): AsyncGenerator<StoredRow[]> {
    const { from, to, tenant, consumer, startAt, pageSize } = query;
    for (const day of daysBetween(from, to)) {
      const names = tenant === undefined ? [] : [tenant, consumer ?? []].flat();
      const [first, end] = under(`/${names.map((name) => `${name}${SEPARATOR}`).join('')}`);
      const start = day === from && startAt ? `/${startAt.join(SEPARATOR)}` : first;
      for await (const page of this.folder.values<StoredRow>(
        `hours/${day}${start}`,
        `hours/${day}${end}`,
        pageSize,
      ))
        yield page.filter(
          (row) =>
            (tenant ?? row.tenant) === row.tenant && (consumer ?? row.consumer) === row.consumer,
        );
    }
  }

  async limitsUsed(from: string, to: string): Promise<string[]> {
    const names = new Set<string>();
    for await (const page of this.folder.values<string>(
      `limits-used/${from}/`,
      `limits-used/${to}0`,
    ))
      for (const name of page) names.add(name);
    return [...names];
  }

  async audit(query: AuditQuery): Promise<StoredAuditLine[]> {
    const records = await this.folder.existing();
    return records ? readAudit(records, query) : [];
  }

  async prune(beforeDay: string, now: number): Promise<void> {
    for (const kind of ['hours', 'limits-used'])
      await this.folder.removeAll(`${kind}/`, `${kind}/${beforeDay}`, () => true);
    await this.folder.removeAll<StoredEntry>(
      ...under('customers/done:'),
      ([, , keepUntil]) => keepUntil <= now,
    );
    await this.folder.removeAll<{ at: number }>(
      ...under('writers/'),
      ({ at }) => at < now - DAY_MS,
    );
    await this.events.prune(Date.parse(beforeDay));
    if (this.customers.needsPacking)
      await this.folder.write((records) => this.customers.pack(records, this.isOutdated));
  }

  close(): Promise<void> {
    return this.folder.close();
  }
}

const keyOf = (row: StoredRow): string => `hours/${placeOf(row, row.origin)}`;

const limitRecordsOf = (rows: readonly StoredRow[]): [key: string, name: string][] =>
  limitsUsedIn(rows).map(({ day, name }) => [`limits-used/${day}/${name}`, name]);
