import { performance } from 'node:perf_hooks';
import type { Usage } from '../../algorithms/algorithm.ts';
import type { Account } from '../../core/store.ts';
import type { StoreListener } from '../../core/store-events.ts';
import { Batch } from './batch.ts';
import type { Call } from './connection.ts';
import { type KeyNames, tagOf } from './keys.ts';
import type { Operation } from './operation.ts';
import { type ReplayListener, replay } from './replay.ts';
import type { Script } from './scripts.ts';
import type { Shard } from './shard.ts';
import type { Redirect, Topology } from './topology.ts';
import { Turns } from './turns.ts';
import { encode, encodePlain, type Reply } from './wire.ts';

const MAX_ATTEMPTS = 8;

export interface DispatchListener extends ReplayListener {
  readonly events: StoreListener;
  /** What the keys' usage is once a batch is done. */
  sawUsage(accounts: readonly Account[], usages: readonly (Usage | undefined)[]): void;
  /** A good moment for slow work: the callers have had their turn. */
  keepUsage(): void;
  /** Redis's time as far as it is known, in epoch microseconds. */
  expectedTime(): number;
  /** Stands in for Redis's clock, so that tests can hold the scripts to a timeline. */
  readonly fixedTime: (() => number) | undefined;
  /** Redis will not answer this in time. `sent` tells whether it may yet run there. */
  unanswered(operation: Operation, sent: boolean): void;
  /** Its keys are being moved, and for now no one call can reach them all. */
  mustSplit(operation: Operation): void;
}

/** Gathers the operations of one turn of the event loop into script calls, and sees them through. */
export class Dispatcher {
  readonly topology: Topology;
  readonly names: KeyNames;
  readonly listener: DispatchListener;
  readonly timeoutMs: number;
  /** The batches being filled, by tag. */
  private readonly filling = [] as (Batch | undefined)[];
  private readonly turns = new Turns(() => this.listener.keepUsage());
  /** How many operations have come since the last reply that left nothing to wait for. */
  private sinceIdle = 0;
  private expectsOne = false;
  private scheduled = false;
  private readonly flushLater = (): void => this.flush();

  constructor(topology: Topology, names: KeyNames, timeoutMs: number, listener: DispatchListener) {
    this.topology = topology;
    this.names = names;
    this.timeoutMs = timeoutMs;
    this.listener = listener;
  }

  /** Operations with one lane can share a call. */
  laneOf({ key }: Account): number {
    return this.topology.sharded ? tagOf(key) : 0;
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
      this.listener.sawUsage(batch.accounts, replay(batch, reply, this.listener));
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
    const shard = redirect?.shard ?? this.topology.shardOf(lane);
    if (shard?.available && attempt <= MAX_ATTEMPTS) {
      shard.send(new BatchCall(this, batch, lane, shard, attempt), redirect?.asking ?? false);
    } else {
      for (const operation of batch.operations) this.listener.unanswered(operation, false);
    }
  }
}

class BatchCall implements Call {
  readonly script: Script;
  readonly keys: string[];
  readonly input: Buffer;
  // The wait begins here, so a pause of this process before now takes nothing from it.
  readonly sentAt = performance.now();
  dueAt: number;
  private readonly dispatcher: Dispatcher;
  private readonly batch: Batch;
  private readonly lane: number;
  private readonly shard: Shard;
  private readonly attempt: number;

  constructor(dispatcher: Dispatcher, batch: Batch, lane: number, shard: Shard, attempt: number) {
    const { listener, names, timeoutMs } = dispatcher;
    const expectedTime = listener.expectedTime();
    const fixedTime = listener.fixedTime?.();
    const { script, input } =
      (attempt === 1 && encodePlain(batch, expectedTime, fixedTime)) ||
      encode(batch, expectedTime, fixedTime);
    this.script = script;
    this.keys = batch.accounts.map((account) => names.of(account));
    this.input = input;
    this.dispatcher = dispatcher;
    this.batch = batch;
    this.lane = lane;
    this.shard = shard;
    this.attempt = attempt;
    const timeoutAt = this.sentAt + timeoutMs;
    this.dueAt = timeoutAt;
    for (const operation of batch.operations) {
      if (operation.deadline < this.dueAt) this.dueAt = operation.deadline;
      else if (operation.deadline > timeoutAt) operation.deadline = timeoutAt;
    }
  }

  expire(now: number): void {
    this.dueAt = Number.POSITIVE_INFINITY;
    for (const operation of this.waiting()) {
      if (operation.deadline <= now) this.dispatcher.listener.unanswered(operation, true);
      else this.dueAt = Math.min(this.dueAt, operation.deadline);
    }
  }

  onReply(reply: unknown): void {
    const first = (reply as unknown[] | null)?.[0];
    // consume.lua has left the batch to decide.lua.
    if (reply === null) this.resend(this.waiting());
    else if (Array.isArray(first)) this.failUnreadable(first.map(String));
    else this.dispatcher.finish(this.batch, reply as Reply, this.shard);
  }

  /** The script wrote nothing, so its operations may be sent again or decided here. */
  onRefused(error: Error): void {
    const { listener, topology } = this.dispatcher;
    const waiting = this.waiting();
    const redirect = topology.redirect(this.lane, error);
    const redisTime = /WEIRGATE_CLOCK (\d+)/.exec(error.message)?.[1];
    if (redisTime) listener.sawTime(Number(redisTime), true);

    if (redirect || redisTime) {
      this.resend(waiting, redirect);
    } else if (!error.message.startsWith('TRYAGAIN')) {
      this.shard.trip(error);
      for (const operation of waiting) listener.unanswered(operation, false);
    } else if (this.batch.operations.length > 1) {
      for (const operation of waiting) this.resend([operation]);
    } else if (waiting[0]) {
      listener.mustSplit(waiting[0]);
    }
  }

  private failUnreadable(keys: string[]): void {
    const { names, listener } = this.dispatcher;
    listener.events.redisFailed('unreadable');
    const others = this.waiting().filter((operation) => {
      const account = operation.charges.find((charge) => keys.includes(names.of(charge)));
      if (account === undefined) return true;
      operation.settled = true;
      operation.reject(new UnreadableStateError(account));
      return false;
    });
    // Each round leaves fewer keys, so it is not counted as an attempt.
    this.resend(others, undefined, this.attempt);
  }

  private resend(operations: Operation[], redirect?: Redirect, attempt = this.attempt + 1): void {
    if (operations.length === 0) return;
    const batch = new Batch();
    for (const operation of operations) batch.tryAdd(operation);
    this.dispatcher.send(batch, this.lane, attempt, redirect);
  }

  private waiting(): Operation[] {
    return this.batch.operations.filter(({ settled }) => !settled);
  }
}

/** Redis holds something under a key that this version did not write. */
export class UnreadableStateError extends Error {
  override readonly name = 'UnreadableStateError';

  // A key may be a secret, so the message gives only the end of its Redis name.
  constructor({ limit, key }: Account) {
    const hint = key.length > 8 ? `…${key.slice(-4)}` : key;
    super(
      `Redis holds state that this version cannot read, for the key "${hint}" of the limit "${limit.name}": reset that key`,
    );
  }
}
