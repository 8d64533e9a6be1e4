// The database of one machine, in the records of its state folder. One process owns that, so nothing is ever missed.
//
//   customers/KIND:NAME                an entry, as [id, version, keepUntil, text]
//   hours/DAY/TENANT␁CONSUMER␁HH       a row of usage
//   limits-used/DAY/LIMIT              the name of a limit that charged tokens that day
//   audit/NUMBER                       a line of the audit log
//   writers/NAME                       the number of a process's last batch, and when that came

import { OneAtATime } from '../../core/one-at-a-time.ts';
import { pace } from '../../core/pace.ts';
import type { AuditLine, Entry } from '../../core/replicated-map.ts';
import type { KeyValues } from '../../stores/disk/records.ts';
import {
  addTotals,
  DAY_MS,
  dayOf,
  daysBetween,
  noTotals,
  placeOf,
  summed,
  type UsageRow,
} from '../usage/rows.ts';
import {
  type Batch,
  type Database,
  DatabaseUnavailableError,
  type Head,
  type StoredAuditLine,
  type UsageQuery,
  type Write,
} from './database.ts';

const PAGE = 500;
const AUDIT_COUNT = 'audit-count';

type StoredEntry = [id: string, version: number, keepUntil: number, text: string];
type Put = [key: string, value: unknown];
type Found<Value> = { key: string; value: Value }[];

/** Records that are made only when there is something to keep. */
export interface LazyRecords {
  existing(): Promise<KeyValues | undefined>;
  made(): Promise<KeyValues>;
}

const auditKeyOf = (id: number): string => `audit/${`${id}`.padStart(16, '0')}`;

export class EmbeddedDatabase implements Database {
  private sequence = 1;
  private readonly writes = new OneAtATime();

  constructor(
    private readonly records: LazyRecords,
    private readonly onWriteFailed: (error: Error) => void,
  ) {}

  async open(): Promise<void> {}

  async head(known: number): Promise<Head> {
    return { id: 'embedded', sequence: this.sequence, follows: known > 0 };
  }

  async *entries(after: number): AsyncGenerator<Entry[]> {
    if (after > 0) return;
    for await (const page of this.pages<StoredEntry>('customers/', 'customers0'))
      yield page.map(({ value: [id, version, keepUntil, text] }) => ({
        id,
        version,
        keepUntil,
        text,
      }));
  }

  commit(
    _: number,
    decide: (missed: readonly Entry[]) => Write | undefined,
  ): Promise<number | undefined> {
    return this.write(async (records) => {
      const change = decide([]);
      if (change === undefined) return undefined;
      const entries = change.entries.map(
        ({ id, version, keepUntil, text }): Put => [
          `customers/${id}`,
          [id, version, keepUntil, text],
        ],
      );
      await records.put([...entries, ...appendAudit(records, change.audit ? [change.audit] : [])]);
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
      const pause = pace();
      for (const row of summed(fresh.flatMap(({ rows }) => rows))) {
        const key = `hours/${placeOf(row)}`;
        puts.set(key, addTotals(row, records.get<UsageRow>(key)?.value ?? noTotals()));
        for (const limit in row.tokens) puts.set(`limits-used/${dayOf(row.hour)}/${limit}`, limit);
        await pause();
      }
      puts.set(`writers/${writer}`, { number: fresh.at(-1)?.number, at: Date.now() });
      await records.put([...puts]);
    });
  }

  async *usage({ from, to, tenant, consumer, startAt }: UsageQuery): AsyncGenerator<UsageRow[]> {
    for (const day of daysBetween(from, to)) {
      const [first, end] = tenant === undefined ? ['/', '0'] : [`/${tenant}\x01`, `/${tenant}\x02`];
      const start = day === from && startAt ? `/${startAt.join('\x01')}` : first;
      for await (const page of this.pages<UsageRow>(`hours/${day}${start}`, `hours/${day}${end}`))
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

  /** Lets traffic in between pages. */
  private async *pages<Value>(start: string, end: string): AsyncGenerator<Found<Value>> {
    const records = await this.records.existing();
    const pause = pace();
    for (let from = start; records; await pause()) {
      const page = records.range<Value>(from, end, PAGE + 1);
      const next = page.length > PAGE ? page.pop() : undefined;
      if (page.length > 0) yield page;
      if (next === undefined) return;
      from = next.key;
    }
  }

  private write<Result>(work: (records: KeyValues) => Promise<Result>): Promise<Result> {
    return this.writes
      .run(async () => work(await this.records.made()))
      .catch((error: Error) => {
        this.onWriteFailed(error);
        throw new DatabaseUnavailableError(`the state folder cannot be written: ${error.message}`);
      });
  }
}

function appendAudit(records: KeyValues, lines: readonly AuditLine[]): Put[] {
  if (lines.length === 0) return [];
  const count = records.get<number>(AUDIT_COUNT)?.value ?? 0;
  const puts = lines.map(
    (line, i): Put => [auditKeyOf(count + i + 1), { id: count + i + 1, ...line }],
  );
  return [...puts, [AUDIT_COUNT, count + lines.length]];
}
