import { hashOf } from '../../core/hash.ts';

// Past twice this many, clients that were never hit and have gone quiet are forgotten.
const GENERATION = 200_000;
const SKETCH_BITS = 2 ** 26;

export interface Client {
  readonly key: string;
  requests: number;
  refused: number;
  delayed: number;
}

/** A key's requests in each tally. As plain numbers, they cost one wait for memory. */
type Counts = number[];

interface HitClient {
  counts: Counts;
  refused: number;
  delayed: number;
}

/** The keys of one simulation, of which it remembers those that are active. */
export class Registry {
  /** Whether any keys have been forgotten. */
  hasForgotten = false;
  private columns = 0;
  private recent = new Map<string, Counts>();
  private earlier = new Map<string, Counts>();
  // A request's tallies mostly share one key, and a look-up is most of what they cost.
  private lastKey: string | undefined = undefined;
  private last: Counts = [];

  addColumn(): number {
    return this.columns++;
  }

  countsOf(key: string): Counts {
    if (key !== this.lastKey) this.last = this.recent.get(key) ?? this.recall(key);
    this.lastKey = key;
    return this.last;
  }

  private recall(key: string): Counts {
    const counts = this.earlier.get(key) ?? new Array<number>(this.columns).fill(0);
    if (this.recent.size >= GENERATION) {
      this.hasForgotten ||= this.earlier.size > 0;
      [this.earlier, this.recent] = [this.recent, new Map()];
    }
    this.recent.set(key, counts);
    return counts;
  }
}

/** How each client fared. Memory follows those that are active, and those that were hit. */
export class Clients {
  /** Those that had a request refused or delayed. */
  private readonly hit = new Map<string, HitClient>();
  private readonly column: number;
  private created = 0;
  private readonly sketch = new Uint8Array(SKETCH_BITS / 8);
  private bitsSet = 0;

  constructor(private readonly registry: Registry) {
    this.column = registry.addColumn();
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
    const counts = this.registry.countsOf(key);
    counts[this.column] = (counts[this.column] || this.meet(key, counts)) + 1;
    if (!refused && !delayed) return;
    const hit = this.hit.get(key) ?? { counts, refused: 0, delayed: 0 };
    if (hit.refused + hit.delayed === 0) this.hit.set(key, hit);
    if (refused) hit.refused++;
    else hit.delayed++;
  }

  /** Those that were hit, the hardest first. */
  list(): Client[] {
    const clients = Array.from(this.hit, ([key, { counts, refused, delayed }]) => {
      return { key, requests: counts[this.column] as number, refused, delayed };
    });
    return clients.sort((a, b) => b.refused - a.refused || b.delayed - a.delayed);
  }

  /** Gives the requests so far of a client that is new, or that the registry had forgotten. */
  private meet(key: string, counts: Counts): number {
    const hit = this.hit.get(key);
    if (hit) {
      const requests = hit.counts[this.column] as number;
      hit.counts = counts;
      return requests;
    }
    const bit = hashOf(key, 1) & (SKETCH_BITS - 1);
    const [byte, mask] = [this.sketch[bit >> 3] as number, 1 << (bit & 7)];
    if ((byte & mask) === 0) this.bitsSet++;
    this.sketch[bit >> 3] = byte | mask;
    this.created++;
    return 0;
  }
}
