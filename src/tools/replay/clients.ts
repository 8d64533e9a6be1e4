// How each client fared, in memory that follows the clients who are active or were hit.

import { hashOf } from '../../core/hash.ts';
import { copyOf } from '../../core/text.ts';
import { CountTable } from './count-table.ts';

// Past twice this many, clients that were never hit and have gone quiet are forgotten.
const GENERATION = 200_000;
const SKETCH_BITS = 2 ** 26;

export interface Client {
  readonly key: string;
  requests: number;
  refused: number;
  delayed: number;
}

/** Two hashes that together stand for a key. */
export const highHashOf = (key: string): number => hashOf(key, 1);
export const lowHashOf = (key: string): number => hashOf(key, 0x5bd1e995);

/** The requests of each active key, with a column for each tally of one simulation. */
export class Registry {
  /** Whether any keys have been forgotten. */
  hasForgotten = false;
  private readonly beforeForgetting: (() => void)[] = [];
  private recent = new CountTable(0);
  private earlier = new CountTable(0);
  // A request's tallies mostly share one key, which is then looked up once.
  private lastKey: string | undefined = undefined;
  private lastPlace = 0;

  /** Columns must be added before anything is counted. */
  addColumn(beforeForgetting: () => void): number {
    this.recent = new CountTable(this.beforeForgetting.push(beforeForgetting));
    return this.recent.columns - 1;
  }

  /** Gives the count that there was before. */
  add(key: string, column: number, amount: number): number {
    if (key !== this.lastKey) this.lastPlace = this.placeOf(key);
    this.lastKey = key;
    const { cells } = this.recent;
    const before = cells[this.lastPlace + column] as number;
    cells[this.lastPlace + column] = before + amount;
    return before;
  }

  /** 0 for a key that has been forgotten. */
  countOf(key: string, column: number): number {
    for (const table of [this.recent, this.earlier]) {
      const place = table.find(highHashOf(key), lowHashOf(key));
      if (place >= 0) return table.cells[place + column] as number;
    }
    return 0;
  }

  private placeOf(key: string): number {
    const high = highHashOf(key);
    const low = lowHashOf(key);
    const place = this.recent.find(high, low);
    return place >= 0 ? place : this.recall(high, low);
  }

  private recall(high: number, low: number): number {
    const { earlier } = this;
    const { columns } = this.recent;
    if (this.recent.size >= GENERATION) {
      this.hasForgotten ||= earlier.size > 0;
      for (const listener of this.beforeForgetting) listener();
      [this.earlier, this.recent] = [this.recent, new CountTable(columns)];
    }
    const [from, to] = [earlier.find(high, low), this.recent.add(high, low)];
    if (from >= 0) this.recent.cells.set(earlier.cells.subarray(from, from + columns), to);
    return to;
  }
}

/** The clients of one tally. */
export class Clients {
  /** Those that had a request refused or delayed. Their `requests` are brought up to date when needed. */
  private readonly hit = new Map<string, Client>();
  private readonly column: number;
  private created = 0;
  private readonly sketch = new Uint8Array(SKETCH_BITS / 8);
  private bitsSet = 0;

  constructor(private readonly registry: Registry) {
    this.column = registry.addColumn(() => this.updateRequests());
  }

  /** Whether `count` is an estimate, since a client may have been forgotten and met again. */
  get isEstimate(): boolean {
    return this.registry.hasForgotten;
  }

  /** By linear counting, once it is an estimate. */
  get count(): number {
    if (!this.isEstimate) return this.created;
    return Math.round(-SKETCH_BITS * Math.log(1 - this.bitsSet / SKETCH_BITS));
  }

  get hitCount(): number {
    return this.hit.size;
  }

  note(key: string, refused: boolean, delayed: boolean): void {
    if (this.registry.add(key, this.column, 1) === 0) this.meet(key);
    if (!refused && !delayed) return;
    const client = this.hit.get(key) ?? this.addHit(copyOf(key));
    if (refused) client.refused++;
    else client.delayed++;
  }

  /** Those that were hit, the hardest first. */
  list(): Client[] {
    this.updateRequests();
    return [...this.hit.values()].sort((a, b) => b.refused - a.refused || b.delayed - a.delayed);
  }

  private addHit(key: string): Client {
    const client = { key, requests: 0, refused: 0, delayed: 0 };
    this.hit.set(key, client);
    return client;
  }

  private updateRequests(): void {
    for (const client of this.hit.values())
      client.requests = this.registry.countOf(client.key, this.column) || client.requests;
  }

  /** Notes a client that is new, or that the registry had forgotten. */
  private meet(key: string): void {
    const hit = this.isEstimate ? this.hit.get(key) : undefined;
    if (hit) {
      this.registry.add(key, this.column, hit.requests);
      return;
    }
    const bit = highHashOf(key) & (SKETCH_BITS - 1);
    const [byte, mask] = [this.sketch[bit >> 3] as number, 1 << (bit & 7)];
    if ((byte & mask) === 0) this.bitsSet++;
    this.sketch[bit >> 3] = byte | mask;
    this.created++;
  }
}
