// The database of one machine, in the records of its state folder. One process owns that, so nothing is ever missed.
//
//   customers/KIND:NAME                an entry, as entry-file.ts keeps it
//   hours/DAY/TENANT␁CONSUMER␁HH       a row of usage. One that was imported has its origin at the end
//   limits-used/DAY/LIMIT              the name of a limit that charged tokens that day
//   audit/NUMBER                       a line of the audit log
//   writers/NAME                       the number of a process's last batch, and when that came
//   database-id                        what an export calls this database

import { randomUUID } from 'node:crypto';
import { OneAtATime } from '../../core/one-at-a-time.ts';
import { forEachPaced } from '../../core/pace.ts';
import { type AuditLine, DiskUnavailableError, type Entry } from '../../core/replicated-map.ts';
import { EntryFile, type StoredEntry } from '../../stores/disk/entry-file.ts';
import { type KeyValues, pagesOf } from '../../stores/disk/key-values.ts';
import {
  addTotals,
  DAY_MS,
  dayOf,
  daysBetween,
  noTotals,
  placeOf,
  type StoredRow,
  summed,
  type UsageRow,
} from '../usage/rows.ts';
import type { Batch, Database, Head, StoredAuditLine, UsageQuery, Write } from './database.ts';

const ID = 'database-id';
const AUDIT_COUNT = 'audit-count';

type Put = [key: string, value: unknown];

/** Records that are made only when there is something to keep. */
export interface LazyRecords {
  existing(): Promise<KeyValues | undefined>;
  made(): Promise<KeyValues>;
}

const auditKeyOf = (id: number): string => `audit/${`${id}`.padStart(16, '0')}`;

export class EmbeddedDatabase implements Database {
  private id: string = randomUUID();
  private sequence = 1;
  private readonly writes = new OneAtATime();
  private readonly customers = new EntryFile('customers');

  constructor(
    private readonly records: LazyRecords,
    private readonly onWriteFailed: (error: Error) => void,
    private readonly isOutdated: (entry: Entry) => boolean = () => false,
  ) {}

  async open(): Promise<void> {
    this.id = (await this.records.existing())?.get<string>(ID)?.value ?? this.id;
  }

  async head(known: number): Promise<Head> {
    return { id: this.id, sequence: this.sequence, follows: known > 0 };
  }

  async *entries(after: number): AsyncGenerator<Entry[]> {
    const records = await this.records.existing();
    if (records && after === 0) yield* this.customers.read(records);
  }

  commit(
    _: number,
    decide: (missed: readonly Entry[]) => Write | undefined,
  ): Promise<number | undefined> {
    return this.write(async (records) => {
      const change = decide([]);
      if (change === undefined) return undefined;
      const audit = appendAudit(records, change.audit ? [change.audit] : []);
      await this.customers.write(records, change.entries, [], audit);
      return ++this.sequence;
    });
  }

  addBatches(writer: string, batches: readonly Batch[]): Promise<void> {
    return this.write(async (records) => {
      const last = records.get<{ number: number }>(`writers/${writer}`)?.value.number ?? 0;
      const fresh = batches.filter(({ number }) => number > last);
      if (fresh.length === 0) return;
      const puts = new Map<string, unknown>(
        appendAudit(
          records,
          fresh.flatMap(({ audit }) => audit),
        ),
      );
      await forEachPaced(summed(fresh.flatMap(({ rows }) => rows)), (row) => {
        const sum = addTotals(row, storedAt(records, row, '') ?? noTotals());
        putRow(puts, { ...sum, origin: '', version: 0 });
      });
      puts.set(ID, this.id);
      puts.set(`writers/${writer}`, { number: fresh.at(-1)?.number, at: Date.now() });
      await records.put([...puts]);
    });
  }

  mergeUsage(rows: readonly StoredRow[]): Promise<number> {
    const rankOf = ({ origin, version, allowed, refused }: StoredRow): number =>
      origin === '' ? allowed + refused : version;
    return this.write(async (records) => {
      const puts = new Map<string, unknown>([[ID, this.id]]);
      let merged = 0;
      await forEachPaced(rows, (row) => {
        const stored = storedAt(records, row, row.origin);
        if (stored && rankOf(stored) >= rankOf(row)) return;
        putRow(puts, row);
        merged++;
      });
      await records.put([...puts]);
      return merged;
    });
  }

  async *usage({ from, to, tenant, consumer, startAt }: UsageQuery): AsyncGenerator<StoredRow[]> {
    for (const day of daysBetween(from, to)) {
      const [first, end] = tenant === undefined ? ['/', '0'] : [`/${tenant}\x01`, `/${tenant}\x02`];
      const start = day === from && startAt ? `/${startAt.join('\x01')}` : first;
      for await (const page of this.pages<StoredRow>(`hours/${day}${start}`, `hours/${day}${end}`))
        yield page
          .map(({ value }) => value)
          .filter(
            (row) =>
              (tenant ?? row.tenant) === row.tenant && (consumer ?? row.consumer) === row.consumer,
          );
    }
  }

  async limitsUsed(from: string, to: string): Promise<string[]> {
    const names = new Set<string>();
    for await (const page of this.pages<string>(`limits-used/${from}/`, `limits-used/${to}0`))
      for (const { value } of page) names.add(value);
    return [...names];
  }

  async audit(after: number, count: number): Promise<StoredAuditLine[]> {
    const found = (await this.records.existing())?.range<StoredAuditLine>(
      auditKeyOf(after + 1),
      'audit0',
      count,
    );
    return found?.map(({ value }) => value) ?? [];
  }

  async prune(beforeDay: string, now: number): Promise<void> {
    for (const kind of ['hours', 'limits-used'])
      await this.removeAll(`${kind}/`, `${kind}/${beforeDay}`, () => true);
    await this.removeAll<StoredEntry>(
      'customers/done:',
      'customers/done;',
      ([, , keepUntil]) => keepUntil <= now,
    );
    await this.removeAll<{ at: number }>('writers/', 'writers0', ({ at }) => at < now - DAY_MS);
    if (this.customers.needsPacking)
      await this.write((records) => this.customers.pack(records, this.isOutdated));
  }

  close(): Promise<void> {
    return this.writes.run(() => {});
  }

  private async removeAll<Value>(
    start: string,
    end: string,
    isOver: (value: Value) => boolean,
  ): Promise<void> {
    for await (const page of this.pages<Value>(start, end)) {
      const keys = page.filter(({ value }) => isOver(value)).map(({ key }) => key);
      if (keys.length > 0) await this.write((records) => records.put([], keys));
    }
  }

  private async *pages<Value>(
    start: string,
    end: string,
  ): AsyncGenerator<{ key: string; value: Value }[]> {
    const records = await this.records.existing();
    if (records) yield* pagesOf<Value>(records, start, end);
  }

  private write<Result>(work: (records: KeyValues) => Promise<Result>): Promise<Result> {
    return this.writes
      .run(async () => work(await this.records.made()))
      .catch((error: Error) => {
        this.onWriteFailed(error);
        throw new DiskUnavailableError(error.message);
      });
  }
}

const storedAt = (records: KeyValues, row: UsageRow, origin: string): StoredRow | undefined =>
  records.get<StoredRow>(`hours/${placeOf(row, origin)}`)?.value;

function putRow(puts: Map<string, unknown>, row: StoredRow): void {
  puts.set(`hours/${placeOf(row, row.origin)}`, row);
  for (const limit in row.tokens) puts.set(`limits-used/${dayOf(row.hour)}/${limit}`, limit);
}

function appendAudit(records: KeyValues, lines: readonly AuditLine[]): Put[] {
  if (lines.length === 0) return [];
  const count = records.get<number>(AUDIT_COUNT)?.value ?? 0;
  const puts = lines.map(
    (line, i): Put => [auditKeyOf(count + i + 1), { id: count + i + 1, ...line }],
  );
  return [...puts, [AUDIT_COUNT, count + lines.length]];
}
