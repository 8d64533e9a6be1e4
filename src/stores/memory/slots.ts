import type { Usage } from '../../algorithms/algorithm.ts';
import { PAGE_BITS, Page } from './page.ts';

const SHARD_BITS = 6;

/**
 * Keys and their usage, in slots numbered from 0 without gaps. No step grows with the number of
 * keys: one Map of a million would stop the event loop for tens of milliseconds when it rehashes.
 */
export class Slots {
  size = 0;
  readonly #shards = new Array<Map<string, number> | undefined>(1 << SHARD_BITS).fill(undefined);
  readonly #pages: Page[] = [];

  find(key: string): number | undefined {
    return this.#shardOf(key).get(key);
  }

  read(slot: number, usage: Usage): void {
    this.#pageOf(slot).read(slot, usage);
  }

  write(slot: number, usage: Usage): void {
    this.#pageOf(slot).write(slot, usage);
  }

  add(key: string, usage: Usage): void {
    const slot = this.size++;
    if (slot >> PAGE_BITS === this.#pages.length) this.#pages.push(new Page());
    this.#place(slot, key, usage);
  }

  /** Fills the gap with the last slot, which passes through `scratch`. */
  remove(slot: number, scratch: Usage): void {
    const key = this.#pageOf(slot).keyAt(slot) as string;
    this.#shardOf(key).delete(key);
    const last = --this.size;
    const lastPage = this.#pageOf(last);
    if (slot !== last) {
      lastPage.read(last, scratch);
      this.#place(slot, lastPage.keyAt(last) as string, scratch);
    }
    lastPage.clear(last);
    // One spare page stays, in case the size wavers around a boundary.
    if (this.#pages.length > (last >> PAGE_BITS) + 2) this.#pages.pop();
  }

  #place(slot: number, key: string, usage: Usage): void {
    this.#shardOf(key).set(key, slot);
    this.#pageOf(slot).setKey(slot, key);
    this.write(slot, usage);
  }

  #pageOf(slot: number): Page {
    return this.#pages[slot >> PAGE_BITS] as Page;
  }

  #shardOf(key: string): Map<string, number> {
    let hash = 0;
    for (let i = 0; i < key.length; i++) hash = (Math.imul(hash, 31) + key.charCodeAt(i)) | 0;
    const index = Math.imul(hash, 0x9e3779b1) >>> (32 - SHARD_BITS);
    this.#shards[index] ??= new Map();
    return this.#shards[index];
  }
}
