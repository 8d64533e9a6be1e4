import { OneAtATime } from '../../core/one-at-a-time.ts';
import {
  type Copy,
  DiskUnavailableError,
  type Entry,
  type ReplicatedMap,
} from '../../core/replicated-map.ts';
import { EntryFile } from './entry-file.ts';
import type { Records } from './records.ts';
import type { SaveListener } from './saver.ts';

const INTERVAL_MS = 200;
const RETRY_MS = 5000;
const ENTRIES_PER_COMMIT = 300;
const BYTES_PER_COMMIT = 2 ** 18;

/** A database that is made only when there is something to keep. */
export interface Disk {
  /** Undefined if there is none yet. */
  existing(): Promise<Records | undefined>;
  made(): Promise<Records>;
  /** Visits each other copy in the folder that no process has open, if it has changed since the last call. */
  visitAbandoned?(visit: (records: Records) => Promise<void>): Promise<void>;
}

/** Keeps a map in the database. */
export class MapFile implements Copy {
  /** The changes by id. Undefined stands for an entry that is to be removed. */
  private readonly unsaved = new Map<string, Entry | undefined>();
  private backlog: Iterator<Entry> | undefined = undefined;
  /** Those that have been taken from the backlog, until they are saved. */
  private taken: Entry[] = [];
  private readonly writes = new OneAtATime();
  private timer: NodeJS.Timeout | undefined = undefined;
  private isFailing = false;
  /** Set until what was stored before the backlog has been removed. */
  private isStale = false;

  private constructor(
    private readonly map: ReplicatedMap,
    private readonly disk: Disk,
    private readonly entries: EntryFile,
    private readonly listener: SaveListener,
  ) {}

  /** Gives the map what was saved, and saves its changes from then on. */
  static async attach(
    map: ReplicatedMap,
    name: string,
    disk: Disk,
    listener: SaveListener,
  ): Promise<MapFile> {
    const file = new MapFile(map, disk, new EntryFile(name), listener);
    for (const entry of map.entries.values()) file.note(entry);
    map.copy = file;
    const records = await disk.existing();
    for await (const page of records ? file.entries.read(records) : []) {
      for (const entry of page) map.merge(entry, true);
      map.isLoaded = true;
    }
    return file;
  }

  note(entry: Entry): void {
    this.unsaved.set(entry.id, entry);
    this.saveIn(INTERVAL_MS);
  }

  noteLast(entry: Entry): void {
    this.unsaved.delete(entry.id);
    this.note(entry);
  }

  noteAll(entries: Iterator<Entry>): void {
    [this.backlog, this.taken, this.isStale] = [entries, [], true];
    this.unsaved.clear();
    this.saveIn(INTERVAL_MS);
  }

  forget(id: string): void {
    this.unsaved.set(id, undefined);
    this.saveIn(INTERVAL_MS);
  }

  save(entries: readonly Entry[] = []): Promise<void> {
    return this.writes.run(() => this.write(entries));
  }

  async close(): Promise<void> {
    await this.save().finally(() => clearTimeout(this.timer));
  }

  private saveIn(ms: number): void {
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      this.save().catch(() => {});
    }, ms).unref();
  }

  private async write(entries: readonly Entry[]): Promise<void> {
    try {
      while (this.backlog || this.unsaved.size > 0)
        await (this.backlog ? this.writeBacklog(this.backlog) : this.writeSome());
      if (entries.length > 0) await this.entries.write(await this.disk.made(), entries);
      if (this.entries.needsPacking)
        await this.entries.pack(await this.disk.made(), (entry) => this.map.isOutdated(entry));
    } catch (error) {
      this.listener.tryFailed?.();
      if (!this.isFailing) this.listener.failed(error as Error);
      this.isFailing = true;
      this.saveIn(RETRY_MS);
      throw new DiskUnavailableError((error as Error).message);
    }
    if (this.isFailing) this.listener.recovered();
    this.isFailing = false;
  }

  private async writeBacklog(backlog: Iterator<Entry>): Promise<void> {
    const records = await this.disk.made();
    while (this.isStale) {
      this.isStale = false;
      await this.entries.clear(records).catch((error) => {
        this.isStale = true;
        throw error;
      });
    }
    let isOver = false;
    while (!isOver && this.taken.length < ENTRIES_PER_COMMIT) {
      const { done, value } = backlog.next();
      if (done) isOver = true;
      else this.taken.push(value);
    }
    await this.entries.write(records, this.taken);
    this.taken = [];
    if (isOver && this.backlog === backlog) this.backlog = undefined;
  }

  private async writeSome(): Promise<void> {
    const some: [string, Entry | undefined][] = [];
    let bytes = 0;
    for (const change of this.unsaved) {
      bytes += change[1]?.text.length ?? 0;
      if (some.push(change) === ENTRIES_PER_COMMIT || bytes > BYTES_PER_COMMIT) break;
    }
    await this.entries.write(
      await this.disk.made(),
      some.flatMap(([, entry]) => entry ?? []),
      some.flatMap(([id, entry]) => (entry ? [] : id)),
    );
    for (const [id, entry] of some) if (this.unsaved.get(id) === entry) this.unsaved.delete(id);
  }
}
