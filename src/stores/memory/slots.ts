import type { Log, Usage } from '../../algorithms/algorithm.ts';
import { hashOf } from '../../core/hash.ts';
import { Shard } from './shard.ts';

const SHARD_BITS = 7;
const SHARDS = 1 << SHARD_BITS;

/** Hears of every change to usage, other than the passing of time. */
export interface KeyWatcher {
  /** The key was added, reset or evicted. */
  replaced(key: string): void;
  updated(key: string, usage: Usage): void;
  /** Comes before a refund, the one change that reaches back into a log. */
  refunding(key: string, log: Log, tokens: number, chargedAt: number): void;
}

/**
 * Keys and their usage, split over shards so that growing never stops the event loop to move a
 * million keys. A slot names a shard and a bucket in it, and is good until `version` changes.
 */
export class Slots {
  size = 0;
  version = 0;
  watcher: KeyWatcher | undefined = undefined;
  private shards = new Array<Shard | undefined>(SHARDS).fill(undefined);
  private seed = (Math.random() * 2 ** 32) | 0;
  private readonly onEvict: (() => void) | undefined;
  private hand = 0;

  constructor(onEvict?: () => void) {
    this.onEvict = onEvict;
  }

  find(key: string): number | undefined {
    const hash = hashOf(key, this.seed);
    const shard = hash & (SHARDS - 1);
    const bucket = this.shards[shard]?.find(fractionOf(hash), key);
    return bucket === undefined ? undefined : (bucket << SHARD_BITS) | shard;
  }

  read(slot: number, usage: Usage): void {
    this.shardOf(slot).read(slot >> SHARD_BITS, usage);
  }

  write(slot: number, usage: Usage): void {
    this.shardOf(slot).write(slot >> SHARD_BITS, usage);
    this.watcher?.updated(this.keyAt(slot), usage);
  }

  add(key: string, usage: Usage, inPlaceOf?: string): void {
    if (inPlaceOf !== undefined) this.evict(inPlaceOf);
    const hash = hashOf(key, this.seed);
    this.shards[hash & (SHARDS - 1)] ??= new Shard();
    this.shardOf(hash).add(fractionOf(hash), key, usage);
    this.size++;
    this.version++;
    this.watcher?.replaced(key);
  }

  /** Makes room for about so many keys, a shard at each step. That is quicker than growing. */
  *reserve(keys: number): Generator<void> {
    for (let i = 0; keys > SHARDS && i < SHARDS; i++) {
      this.shards[i] ??= new Shard();
      yield this.shardOf(i).reserve(keys / SHARDS);
    }
  }

  /** Trades all keys with `other` at once. No watcher hears of it. */
  swap(other: Slots): void {
    [this.shards, other.shards] = [other.shards, this.shards];
    [this.seed, other.seed] = [other.seed, this.seed];
    [this.size, other.size] = [other.size, this.size];
    this.version++;
    other.version++;
  }

  keyAt(slot: number): string {
    return this.shardOf(slot).keyAt(slot >> SHARD_BITS);
  }

  delete(key: string): void {
    const slot = this.find(key);
    if (slot === undefined) return;
    this.remove(slot);
    this.watcher?.replaced(key);
  }

  /** Deletes a key to make room. */
  evict(key: string): void {
    const slot = this.find(key);
    if (slot === undefined) return;
    this.remove(slot);
    this.watcher?.replaced(key);
    this.onEvict?.();
  }

  remove(slot: number): void {
    this.shardOf(slot).remove(slot >> SHARD_BITS);
    this.size--;
    this.version++;
  }

  /** Keys may come and go while this runs. One that is there throughout is given once. */
  *keys(): Generator<string> {
    for (const shard of this.shards) if (shard) yield* shard.keys();
  }

  /** Goes round the keys, of which there must be one. */
  next(): number {
    for (;;) {
      const bucket = this.shards[this.hand]?.next();
      if (bucket !== undefined) return (bucket << SHARD_BITS) | this.hand;
      this.hand = (this.hand + 1) % SHARDS;
    }
  }

  private shardOf(slot: number): Shard {
    return this.shards[slot & (SHARDS - 1)] as Shard;
  }
}

function fractionOf(hash: number): number {
  return (hash >>> 0) * 2 ** -32;
}
