// Takes operations to Redis. Those of one turn of the event loop are gathered into a batch for each
// lane, and each batch becomes one script call.

import type { Account } from '../../core/store.ts';
import type { Lanes, Reach } from '../fleet/backend.ts';
import type { Operation } from '../fleet/operation.ts';
import { applyReply } from './apply-reply.ts';
import { Batch } from './batch.ts';
import { BatchCall, type BatchSender, type DispatchHost } from './batch-call.ts';
import { TAG_COUNT, tagOf } from './keys.ts';
import type { Redirect } from './topology.ts';
import { type Reply, ReplyReader } from './wire.ts';

const MAX_ATTEMPTS = 8;

export class Dispatcher implements Lanes, BatchSender {
  readonly count = TAG_COUNT;
  /** The batches being filled, by tag. */
  private readonly filling = [] as (Batch | undefined)[];
  private scheduled = false;
  private readonly flushLater = (): void => this.flush();
  private readonly idle = (): void => this.host.listener.idle();

  constructor(private readonly host: DispatchHost) {}

  laneOf({ key }: Account): number {
    return this.host.topology.sharded ? tagOf(key) : 0;
  }

  reachOf(lane: number): Reach {
    const shard = this.host.topology.shardOf(lane);
    // Calls wait for a new shard, but not for one that the start has given up on.
    return shard === undefined || (shard.state === 'new' && !this.host.reached)
      ? 'down'
      : shard.reach;
  }

  submit(operation: Operation, lane: number): void {
    let batch = this.filling[lane];
    if (!batch?.tryAdd(operation)) {
      this.sendFilling(lane);
      batch = new Batch();
      batch.tryAdd(operation);
      this.filling[lane] = batch;
    }
    if (batch.isFull) {
      this.sendFilling(lane);
    } else if (!this.scheduled) {
      this.scheduled = true;
      // While Redis is at work, a batch may as well fill for a whole turn of the event loop.
      if (this.host.topology.shardOf(lane)?.busy) setImmediate(this.flushLater);
      else process.nextTick(this.flushLater);
    }
  }

  flush(): void {
    this.scheduled = false;
    for (let lane = 0; lane < this.filling.length; lane++) this.sendFilling(lane);
  }

  finish(batch: Batch, reply: Reply): void {
    const reader = new ReplyReader(reply);
    this.host.clock.saw(reader.now, false);
    applyReply(batch, reader, this.host.listener);
    setImmediate(this.idle);
  }

  private sendFilling(lane: number): void {
    const batch = this.filling[lane];
    this.filling[lane] = undefined;
    if (batch) this.send(batch, lane, 1);
  }

  send(batch: Batch, lane: number, attempt: number, redirect?: Redirect): void {
    const shard = redirect?.shard ?? this.host.topology.shardOf(lane);
    const route = { lane, attempt, asking: redirect?.asking ?? false };
    const call = shard && new BatchCall(this.host, this, batch, shard, route);
    const canSend = shard?.reach === 'up' || (shard?.reach === 'slow' && call?.patient);
    if (call && canSend && attempt <= MAX_ATTEMPTS) shard.send(call);
    else for (const operation of batch.operations) this.host.listener.skipped(operation);
  }
}
