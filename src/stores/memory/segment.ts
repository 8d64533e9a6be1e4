import type { Limit, Log, Usage } from '../../core/limit.ts';

// Smaller ones would grow and shrink with every few keys that come and go.
const MIN_BUCKETS = 33;
const MAX_LOAD = 0.8;
const MIN_LOAD = 0.25;
// Small steps, because empty buckets are as large as full ones.
const GROWTH = 1.2;

const BLOCK_BITS = 3;
const GOLDEN_RATIO = 0.618;

const NUMBERS = 4;
const REFERENCES = 2;

/** Stands in for the limit of a key that has more to keep than three numbers. */
class Extras {
  readonly limit: Limit;
  readonly excess: number;
  readonly log: Log | undefined;

  constructor({ limit, excess, log }: Usage) {
    this.limit = limit;
    this.excess = excess;
    this.log = log;
  }
}

/**
 * A hash table with linear probing that holds usage in its buckets. A lookup costs mostly its
 * cache misses, and this has one where a Map of objects has four. Hashes are fractions in [0, 1).
 */
export class Segment {
  private size = 0;
  private buckets = MIN_BUCKETS;
  private steps = 0;
  /** For each bucket: hash, at, used, carry. */
  private numbers = new Float64Array(MIN_BUCKETS * NUMBERS);
  /** For each bucket: key, limit. */
  private references = emptyReferences(MIN_BUCKETS);

  find(hash: number, key: string): number | undefined {
    const { numbers, references } = this;
    for (let bucket = this.home(hash); ; bucket = this.after(bucket)) {
      // Read together, the two arrays cost one wait for memory.
      const storedHash = numbers[bucket * NUMBERS];
      const storedKey = references[bucket * REFERENCES];
      if (storedKey === undefined) return undefined;
      if (storedHash === hash && storedKey === key) return bucket;
    }
  }

  /**
   * The next key of a round, or undefined at its end. A round jumps from block to block: keys
   * removed in the order of their hashes would leave the rest to crowd into one long run.
   */
  next(): number | undefined {
    const blocks = 1 << (32 - Math.clz32((this.buckets - 1) >> BLOCK_BITS));
    const stride = (blocks * GOLDEN_RATIO) | 1;
    while (this.size > 0 && this.steps < blocks << BLOCK_BITS) {
      const step = this.steps++;
      const block = Math.imul(step >> BLOCK_BITS, stride) & (blocks - 1);
      // Downwards within a block, because a removal shifts keys down.
      const bucket = (block << BLOCK_BITS) | (~step & ((1 << BLOCK_BITS) - 1));
      if (bucket < this.buckets && this.isTaken(bucket)) return bucket;
    }
    this.steps = 0;
    return undefined;
  }

  keys(): string[] {
    return this.references.filter((reference) => typeof reference === 'string');
  }

  keyAt(bucket: number): string {
    return this.references[bucket * REFERENCES] as string;
  }

  read(bucket: number, usage: Usage): void {
    const { numbers } = this;
    usage.at = numbers[bucket * NUMBERS + 1] as number;
    usage.used = numbers[bucket * NUMBERS + 2] as number;
    usage.carry = numbers[bucket * NUMBERS + 3] as number;
    const rest = this.references[bucket * REFERENCES + 1] as Limit | Extras;
    const extras = rest instanceof Extras ? rest : undefined;
    usage.limit = extras ? extras.limit : (rest as Limit);
    usage.excess = extras ? extras.excess : 0;
    usage.log = extras?.log;
  }

  write(bucket: number, usage: Usage): void {
    const { numbers } = this;
    numbers[bucket * NUMBERS + 1] = usage.at;
    numbers[bucket * NUMBERS + 2] = usage.used;
    numbers[bucket * NUMBERS + 3] = usage.carry;
    const plain = usage.excess === 0 && usage.log === undefined;
    const rest = plain ? usage.limit : new Extras(usage);
    // Storing a reference costs more than comparing one.
    if (this.references[bucket * REFERENCES + 1] !== rest)
      this.references[bucket * REFERENCES + 1] = rest;
  }

  add(hash: number, key: string, usage: Usage): void {
    if (++this.size > this.buckets * MAX_LOAD) this.resize(Math.ceil(this.buckets * GROWTH));
    const bucket = this.freeBucket(hash);
    this.numbers[bucket * NUMBERS] = hash;
    this.references[bucket * REFERENCES] = key;
    this.write(bucket, usage);
  }

  /** Makes room for about so many keys in one step. */
  reserve(keys: number): void {
    const buckets = Math.ceil((keys * Math.sqrt(GROWTH)) / MAX_LOAD);
    if (buckets > this.buckets) this.resize(buckets);
  }

  remove(bucket: number): void {
    const { numbers, references } = this;
    let gap = bucket;
    // The rest of the run shifts back, except those that would come before their home.
    for (let next = this.after(gap); this.isTaken(next); next = this.after(next)) {
      const home = this.home(numbers[next * NUMBERS] as number);
      if (this.distance(home, next) < this.distance(gap, next)) continue;
      this.copy(numbers, references, next, gap);
      gap = next;
    }
    references[gap * REFERENCES] = undefined;
    references[gap * REFERENCES + 1] = undefined;
    if (--this.size < this.buckets * MIN_LOAD && this.buckets > MIN_BUCKETS) {
      this.resize(Math.max(MIN_BUCKETS, this.size * 2));
    }
  }

  private resize(buckets: number): void {
    const { numbers, references, buckets: before } = this;
    this.buckets = buckets;
    this.numbers = new Float64Array(buckets * NUMBERS);
    this.references = emptyReferences(buckets);
    for (let from = 0; from < before; from++) {
      if (references[from * REFERENCES] === undefined) continue;
      this.copy(numbers, references, from, this.freeBucket(numbers[from * NUMBERS] as number));
    }
  }

  private copy(numbers: Float64Array, references: Reference[], from: number, to: number): void {
    for (let i = 0; i < NUMBERS; i++) {
      this.numbers[to * NUMBERS + i] = numbers[from * NUMBERS + i] as number;
    }
    for (let i = 0; i < REFERENCES; i++) {
      this.references[to * REFERENCES + i] = references[from * REFERENCES + i];
    }
  }

  private isTaken(bucket: number): boolean {
    return this.references[bucket * REFERENCES] !== undefined;
  }

  private freeBucket(hash: number): number {
    let bucket = this.home(hash);
    while (this.isTaken(bucket)) bucket = this.after(bucket);
    return bucket;
  }

  private home(hash: number): number {
    return (hash * this.buckets) | 0;
  }

  private after(bucket: number): number {
    return bucket + 1 === this.buckets ? 0 : bucket + 1;
  }

  private distance(from: number, to: number): number {
    return to >= from ? to - from : to + this.buckets - from;
  }
}

type Reference = string | Limit | Extras | undefined;

function emptyReferences(buckets: number): Reference[] {
  return new Array<Reference>(buckets * REFERENCES).fill(undefined);
}
