import type { Redis } from 'ioredis';
import type { KeyNames } from './keys.ts';
import { Shard, type ShardHost } from './shard.ts';

export interface Redirect {
  readonly shard: Shard;
  readonly asking: boolean;
}

/** Which Redis serves each hash tag. */
export interface Topology {
  /** Whether one script call can reach only the keys of one tag. */
  readonly sharded: boolean;
  /** Every connection, whether or not it serves a tag. */
  readonly shards: readonly Shard[];
  /** `starting`, `up`, or why some of the keys cannot be reached. */
  readonly status: 'starting' | 'up' | Error;
  shardOf(tag: number): Shard | undefined;
  /** Where to go next, if the error is a redirection. */
  redirect(tag: number, error: Error): Redirect | undefined;
  close(): void;
}

/** One primary, whether it is named outright or found through Sentinel. */
export class SinglePrimary implements Topology {
  readonly sharded = false;
  readonly shards: readonly [Shard];

  constructor(client: Redis, host: ShardHost, names: KeyNames) {
    // With two tags, a Cluster node that is taken for a lone Redis fails at the start.
    const ownKeys = (): string[] => [names.own(0, 'nodes'), names.own(1, 'probe')];
    this.shards = [new Shard(client, host, { ownKeys, handlesRedirect: () => false })];
  }

  get status(): 'starting' | 'up' | Error {
    const [{ state, fault }] = this.shards;
    return fault ?? (state === 'new' ? 'starting' : 'up');
  }

  shardOf(): Shard {
    return this.shards[0];
  }

  redirect(): undefined {
    return undefined;
  }

  close(): void {
    this.shards[0].close();
  }
}
