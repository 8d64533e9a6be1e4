// Keeps apart the fields of each top-level object of a JSON body, within fixed bounds.

import { type BatchEntry, FieldCollector } from '../../policy/body-fields.ts';

/** How many entries that differ in the wanted fields are told apart. */
const MOST_KINDS = 128;
const MOST_CHARACTERS = 2 ** 16;

export class BatchEntries {
  /** How many values it has been given. */
  valueCount = 0;
  private entryCount = 0;
  /** How often each kind of entry came. A kind is the JSON of its names and values. */
  private readonly kinds = new Map<string, number>();
  private room = MOST_CHARACTERS;
  private current = '';

  add(name: string, value: string | undefined): void {
    this.valueCount++;
    if (this.current.length <= MOST_CHARACTERS) this.current += `,${JSON.stringify([name, value])}`;
  }

  endEntry(): void {
    const { current, kinds } = this;
    const times = kinds.get(current);
    this.entryCount++;
    this.current = '';
    if (times !== undefined) {
      kinds.set(current, times + 1);
    } else if (kinds.size < MOST_KINDS && current.length <= this.room) {
      kinds.set(current, 1);
      this.room -= current.length;
    }
  }

  /** Undefined for fewer than two. An entry that was not kept may have any value of the `whole` body. */
  list(whole: FieldCollector): BatchEntry[] | undefined {
    if (this.entryCount < 2) return undefined;
    const entries = Array.from(this.kinds, ([kind, times]) => {
      const fields = new FieldCollector(whole.names);
      for (const [name, value] of JSON.parse(`[${kind.slice(1)}]`))
        fields.add(name, value ?? undefined);
      return { fields, times };
    });
    const others = entries.reduce((rest, { times }) => rest - times, this.entryCount);
    return others > 0 ? [...entries, { fields: whole, times: others }] : entries;
  }
}
