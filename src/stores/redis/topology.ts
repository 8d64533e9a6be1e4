// Which Redis primary serves each hash tag. A single primary is here, and a Cluster is in cluster.ts.

import type { Redis } from 'ioredis';
import { TAG_COUNT } from './keys.ts';
import { Shard, type ShardHost } from './shard.ts';

export interface Redirect {
  readonly shard: Shard;
  readonly asking: boolean;
}

/** Which Redis serves each hash tag. */
export interface Topology {
  /** Whether one script call can reach only the keys of one tag. */
  readonly sharded: boolean;
  /** Whether it is one address, where nothing tells of a new primary. */
  readonly isFixed: boolean;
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
  /** An endpoint that hides a Cluster behind it still wants each call kept to one slot. */
  sharded = false;
  readonly isFixed: boolean;
  readonly shards: readonly [Shard];

  constructor(client: Redis, host: ShardHost) {
    this.isFixed = !client.options.sentinels;
    const shard = new Shard(client, host, {
      ownTag: () => 0,
      // A Cluster node that is taken for such an endpoint serves only some of the tags.
      tagsToTry: () => (this.sharded ? Array.from({ length: TAG_COUNT }, (_, i) => [i]) : [[0, 1]]),
      handle: ({ message }) => {
        if (this.sharded || !message.includes('CROSSSLOT')) return undefined;
        this.sharded = true;
        return 'retry';
      },
    });
    this.shards = [shard];
  }

  get status(): 'starting' | 'up' | Error {
    const [{ state, cause }] = this.shards;
    return cause ?? (state === 'new' ? 'starting' : 'up');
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
