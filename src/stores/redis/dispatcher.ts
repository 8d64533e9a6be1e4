import type { Clock } from '../../core/clock.ts';
import type { BackendListener } from '../fleet/backend.ts';
import type { Operation } from '../fleet/operation.ts';
import { applyReply } from './apply-reply.ts';
import { Batch } from './batch.ts';
import { BatchCall } from './batch-call.ts';
import type { KeyNames } from './keys.ts';
import type { RedisClock } from './redis-clock.ts';
import type { Scripts } from './scripts.ts';
import type { Shard } from './shard.ts';
import type { Redirect, Topology } from './topology.ts';
import { Turns } from './turns.ts';
import { type Reply, ReplyReader } from './wire.ts';

const MAX_ATTEMPTS = 8;

export interface DispatchHost {
  readonly topology: Topology;
  readonly names: KeyNames;
  readonly scripts: Scripts;
  readonly listener: BackendListener;
  readonly clock: RedisClock;
  readonly expectedTime: Clock;
  readonly fixedTime: Clock | undefined;
}

/** Gathers the operations of one turn of the event loop into script calls, and sees them through. */
export class Dispatcher {
  private readonly host: DispatchHost;
  /** The batches being filled, by tag. */
  private readonly filling = [] as (Batch | undefined)[];
  private readonly turns = new Turns(() => this.host.listener.idle());
  /** How many operations have come since the last reply that left nothing to wait for. */
  private sinceIdle = 0;
  private expectsOne = false;
  private scheduled = false;
  private readonly flushLater = (): void => this.flush();

  constructor(host: DispatchHost) {
    this.host = host;
  }

  submit(operation: Operation, lane: number): void {
    this.sinceIdle++;
    let batch = this.filling[lane];
    if (!batch?.tryAdd(operation)) {
      this.sendFilling(lane);
      batch = new Batch();
      batch.tryAdd(operation);
      this.filling[lane] = batch;
    }
    if (batch.isFull || this.expectsOne) {
      this.expectsOne = false;
      this.sendFilling(lane);
    } else if (!this.scheduled) {
      this.scheduled = true;
      setImmediate(this.flushLater);
    }
  }

  flush(): void {
    this.scheduled = false;
    for (let lane = 0; lane < this.filling.length; lane++) this.sendFilling(lane);
  }

  /** Gives a batch's callers their answers. */
  finish(batch: Batch, reply: Reply, shard: Shard): void {
    this.turns.add(() => {
      const reader = new ReplyReader(reply);
      this.host.clock.saw(reader.now, false);
      applyReply(batch, reader, this.host.listener);
      // A caller who takes turns with Redis alone gains nothing by waiting for company.
      if (shard.busy || this.scheduled) return;
      this.expectsOne = this.sinceIdle === 1;
      this.sinceIdle = 0;
    });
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
