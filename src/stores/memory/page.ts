import type { Log, Usage } from '../../algorithms/algorithm.ts';
import type { Limit } from '../../core/limit.ts';

export const PAGE_BITS = 9;
const SLOTS = 1 << PAGE_BITS;
const CELLS_PER_SLOT = 3;

/** The usage of 512 keys in flat arrays, which take a third of the memory that objects would. */
export class Page {
  readonly #keys = new Array<string | undefined>(SLOTS).fill(undefined);
  readonly #limits = new Array<Limit | undefined>(SLOTS).fill(undefined);
  readonly #cells = new Float64Array(SLOTS * CELLS_PER_SLOT);
  // Most pages never need these two.
  #excess: Float64Array | undefined;
  #logs: (Log | undefined)[] | undefined;

  keyAt(slot: number): string | undefined {
    return this.#keys[slot & (SLOTS - 1)];
  }

  setKey(slot: number, key: string): void {
    this.#keys[slot & (SLOTS - 1)] = key;
  }

  read(slot: number, usage: Usage): void {
    const index = slot & (SLOTS - 1);
    const cell = index * CELLS_PER_SLOT;
    usage.limit = this.#limits[index] as Limit;
    usage.at = this.#cells[cell] as number;
    usage.used = this.#cells[cell + 1] as number;
    usage.carry = this.#cells[cell + 2] as number;
    usage.excess = this.#excess?.[index] ?? 0;
    usage.log = this.#logs?.[index];
  }

  write(slot: number, usage: Usage): void {
    const index = slot & (SLOTS - 1);
    const cell = index * CELLS_PER_SLOT;
    this.#limits[index] = usage.limit;
    this.#cells[cell] = usage.at;
    this.#cells[cell + 1] = usage.used;
    this.#cells[cell + 2] = usage.carry;
    if (usage.excess > 0) this.#excess ??= new Float64Array(SLOTS);
    if (this.#excess) this.#excess[index] = usage.excess;
    if (usage.log) this.#logs ??= new Array<Log | undefined>(SLOTS);
    if (this.#logs) this.#logs[index] = usage.log;
  }

  /** Lets go of what the slot refers to. */
  clear(slot: number): void {
    const index = slot & (SLOTS - 1);
    this.#keys[index] = undefined;
    this.#limits[index] = undefined;
    if (this.#logs) this.#logs[index] = undefined;
  }
}
