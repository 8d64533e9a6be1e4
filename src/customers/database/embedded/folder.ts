import { OneAtATime } from '../../../core/one-at-a-time.ts';
import { DiskUnavailableError } from '../../../core/replicated-map.ts';
import { type KeyValues, pagesOf } from '../../../stores/disk/key-values.ts';

export type Put = [key: string, value: unknown];

/** Records that are made only when there is something to keep. */
export interface LazyRecords {
  existing(): Promise<KeyValues | undefined>;
  made(): Promise<KeyValues>;
}

/** A number in a key, so that keys sort by it. */
export const padded = (number: number): string => `${number}`.padStart(16, '0');

/** The state folder's records. Writes take turns, so each is a transaction. */
export class Folder {
  private readonly writes = new OneAtATime();

  constructor(
    private readonly records: LazyRecords,
    private readonly onWriteFailed: (error: Error) => void,
  ) {}

  existing(): Promise<KeyValues | undefined> {
    return this.records.existing();
  }

  private async *pages<Value>(
    start: string,
    end: string,
    size?: number,
  ): AsyncGenerator<{ key: string; value: Value }[]> {
    const records = await this.records.existing();
    if (records) yield* pagesOf<Value>(records, start, end, size);
  }

  async *values<Value>(start: string, end: string, size?: number): AsyncGenerator<Value[]> {
    for await (const page of this.pages<Value>(start, end, size))
      yield page.map(({ value }) => value);
  }

  write<Result>(work: (records: KeyValues) => Promise<Result>): Promise<Result> {
    return this.writes
      .run(async () => work(await this.records.made()))
      .catch((error: Error) => {
        this.onWriteFailed(error);
        throw new DiskUnavailableError(error.message);
      });
  }

  async removeAll<Value>(
    start: string,
    end: string,
    isOver: (value: Value) => boolean,
  ): Promise<void> {
    for await (const page of this.pages<Value>(start, end)) {
      const keys = page.filter(({ value }) => isOver(value)).map(({ key }) => key);
      if (keys.length > 0) await this.write((records) => records.put([], keys));
    }
  }

  close(): Promise<void> {
    return this.writes.run(() => {});
  }
}
