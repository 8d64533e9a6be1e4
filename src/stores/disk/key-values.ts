// What the code above LMDB needs of it. This file does not load LMDB itself.

import { pace } from '../../core/pace.ts';

const PAGE = 500;

export const DATABASE_FILE = 'state.mdb';
/** Goes up with any change that an earlier version would misread. */
export const FORMAT = 2;
/** This record must stay readable in every format. */
export const FORMAT_KEY = 'format';

/** JSON values under keys that are in the order of their bytes. */
export interface KeyValues {
  get<Value>(key: string): { value: Value } | undefined;
  /** Up to `count`, from `start` to just before `end`. */
  range<Value>(start: string, end: string, count: number): { key: string; value: Value }[];
  /** Makes all the changes or none. */
  put(
    values: readonly [key: string, value: unknown][],
    removals?: readonly string[],
  ): Promise<void>;
}

/** The range of the keys that start with `prefix`. */
export const under = (prefix: string): [start: string, end: string] => [
  prefix,
  prefix.slice(0, -1) + String.fromCharCode(prefix.charCodeAt(prefix.length - 1) + 1),
];

/** Lets traffic in between pages. */
export async function* pagesOf<Value>(
  records: KeyValues,
  start: string,
  end: string,
  size = PAGE,
): AsyncGenerator<{ key: string; value: Value }[]> {
  const pause = pace();
  for (let from = start; ; await pause()) {
    const page = records.range<Value>(from, end, size + 1);
    const next = page.length > size ? page.pop() : undefined;
    if (page.length > 0) yield page;
    if (next === undefined) return;
    from = next.key;
  }
}

export async function removeUnder(records: KeyValues, prefix: string): Promise<void> {
  for await (const page of pagesOf(records, ...under(prefix)))
    await records.put(
      [],
      page.map(({ key }) => key),
    );
}
