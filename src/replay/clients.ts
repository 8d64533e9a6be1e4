import { hashOf } from '../core/hash.ts';

// Past twice this many, clients that were never hit and have gone quiet are forgotten.
const GENERATION = 200_000;
const SKETCH_BITS = 2 ** 26;

export interface Client {
  readonly key: string;
  requests: number;
  refused: number;
  delayed: number;
}

/** How each client fared. Memory follows those that are active, and those that were hit. */
export class Clients {
  /** Those that had a request refused or delayed. */
  readonly hit = new Map<string, Client>();
  /** Whether any were forgotten, so that `count` is an estimate. */
  isEstimate = false;
  private recent = new Map<string, Client>();
  private earlier = new Map<string, Client>();
  private created = 0;
  private readonly sketch = new Uint8Array(SKETCH_BITS / 8);
  private bitsSet = 0;

  /** By linear counting, once it is an estimate. */
  get count(): number {
    if (!this.isEstimate) return this.created;
    return Math.round(-SKETCH_BITS * Math.log(1 - this.bitsSet / SKETCH_BITS));
  }

  note(key: string, refused: boolean, delayed: boolean): void {
    const client = this.recent.get(key) ?? this.recall(key);
    client.requests++;
    if (!refused && !delayed) return;
    if (client.refused + client.delayed === 0) this.hit.set(client.key, client);
    if (refused) client.refused++;
    else client.delayed++;
  }

  hardestHit(count: number): Client[] {
    return [...this.hit.values()]
      .sort((a, b) => b.refused - a.refused || b.delayed - a.delayed)
      .slice(0, count);
  }

  private recall(key: string): Client {
    const client = this.earlier.get(key) ?? this.hit.get(key) ?? this.create(key);
    if (this.recent.size >= GENERATION) {
      this.isEstimate ||= this.earlier.size > 0;
      [this.earlier, this.recent] = [this.recent, new Map()];
    }
    this.recent.set(client.key, client);
    return client;
  }

  private create(key: string): Client {
    const bit = hashOf(key, 1) & (SKETCH_BITS - 1);
    const [byte, mask] = [this.sketch[bit >> 3] as number, 1 << (bit & 7)];
    if ((byte & mask) === 0) this.bitsSet++;
    this.sketch[bit >> 3] = byte | mask;
    this.created++;
    return { key, requests: 0, refused: 0, delayed: 0 };
  }
}
