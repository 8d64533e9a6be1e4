// One attempt to run a batch as a script call. It builds the request, and deals with each way that the
// call can end. A batch is sent again only when Redis is known to have written nothing.

import type { Clock } from '../../core/clock.ts';
import type { Charge } from '../../core/store.ts';
import type { BackendListener } from '../fleet/backend.ts';
import type { Operation } from '../fleet/operation.ts';
import { Batch } from './batch.ts';
import type { ScriptCall } from './connection.ts';
import { UnreadableStateError } from './errors.ts';
import type { KeyNames } from './keys.ts';
import type { RedisClock } from './redis-clock.ts';
import type { ScriptRequest, Scripts } from './scripts.ts';
import type { Shard } from './shard.ts';
import type { Redirect, Topology } from './topology.ts';
import { encode, encodePlain, type Reply } from './wire.ts';

// What a call costs Redis besides its keys.
const CALL_WEIGHT = 4;

export interface DispatchHost {
  readonly topology: Topology;
  readonly names: KeyNames;
  readonly scripts: Scripts;
  readonly listener: BackendListener;
  readonly clock: RedisClock;
  readonly expectedTime: Clock;
  /** Whether Redis has ever answered. */
  readonly reached: boolean;
}

/** Where a call goes next. */
export interface BatchSender {
  send(batch: Batch, lane: number, attempt: number, redirect?: Redirect): void;
  /** Gives a batch's callers their answers. */
  finish(batch: Batch, reply: Reply): void;
}

interface Destination {
  readonly lane: number;
  readonly attempt: number;
  readonly asking: boolean;
}

export class BatchCall implements ScriptCall {
  readonly weight: number;
  patient = true;
  since = 0;
  dueAt = Number.POSITIVE_INFINITY;
  private hasExpired = false;

  constructor(
    private readonly host: DispatchHost,
    private readonly dispatcher: BatchSender,
    private batch: Batch,
    private readonly shard: Shard,
    private readonly route: Destination,
  ) {
    this.weight = batch.weight + CALL_WEIGHT;
    for (const { deadline, background } of batch.operations) {
      if (deadline < this.dueAt) this.dueAt = deadline;
      if (!background) this.patient = false;
    }
  }

  request(): ScriptRequest | undefined {
    if (this.hasExpired) this.batch = Batch.of(this.dropSettled(this.batch.operations));
    const { batch, host, route } = this;
    if (batch.operations.length === 0) return undefined;
    const [expectedTime, scriptTime] = [host.expectedTime(), host.clock.scriptTime()];
    const plain = route.attempt === 1 ? encodePlain(batch, expectedTime, scriptTime) : undefined;
    const { algorithm } = (batch.accounts[0] as Charge).limit;
    return {
      script: plain ? host.scripts.consumer(algorithm) : host.scripts.decider(batch.accounts),
      keys: batch.accounts.map((account) => host.names.of(account)),
      input: plain ?? encode(batch, expectedTime, scriptTime),
      asking: route.asking,
    };
  }

  expire(now: number): void {
    this.hasExpired = true;
    this.dueAt = Number.POSITIVE_INFINITY;
    for (const operation of this.batch.operations) {
      if (operation.settled || operation.background) continue;
      if (operation.deadline <= now) this.host.listener.overdue(operation);
      else this.dueAt = Math.min(this.dueAt, operation.deadline);
    }
  }

  onReply(reply: unknown, elapsedMs: number): void {
    const first = (reply as unknown[] | null)?.[0];
    this.host.listener.events.redisAnswered(elapsedMs);
    // consume.lua has left the batch to decide.lua.
    if (reply === null) this.resend(this.batch.operations);
    else if (Array.isArray(first)) this.failUnreadable(first.map(String));
    else this.dispatcher.finish(this.batch, reply as Reply);
  }

  /** Nothing was written, so its operations may be sent again or decided here. */
  onRefused(error: Error | undefined): void {
    const { listener, topology, clock } = this.host;
    const { operations } = this.batch;
    const message = error?.message ?? '';
    const redirect = error && topology.redirect(this.route.lane, error);
    const redisTime = /WEIRGATE_CLOCK (\d+)/.exec(message)?.[1];
    if (redisTime) clock.saw(Number(redisTime), true);

    if (redirect || redisTime) {
      this.resend(operations, redirect);
    } else if (!message.startsWith('TRYAGAIN')) {
      if (error) this.shard.trip(error);
      for (const operation of operations) listener.skipped(operation);
    } else if (operations.length > 1) {
      for (const operation of operations) this.resend([operation]);
    } else {
      for (const operation of this.dropSettled(operations)) listener.mustSplit(operation);
    }
  }

  onLost(): void {
    for (const operation of this.batch.operations) this.host.listener.lost(operation);
  }

  private failUnreadable(keys: string[]): void {
    const { names, listener } = this.host;
    listener.events.redisFailed('unreadable');
    const unreadable = new Set(keys);
    const others = this.batch.operations.filter((operation) => {
      const account = operation.charges.find((charge) => unreadable.has(names.of(charge)));
      if (account) listener.failed(operation, new UnreadableStateError(account));
      return account === undefined;
    });
    // Each round leaves fewer keys, so it is not counted as an attempt.
    this.resend(others, undefined, this.route.attempt);
  }

  private resend(
    operations: readonly Operation[],
    redirect?: Redirect,
    attempt = this.route.attempt + 1,
  ): void {
    const waiting = this.dropSettled(operations);
    if (waiting.length === 0) return;
    this.dispatcher.send(Batch.of(waiting), this.route.lane, attempt, redirect);
  }

  /** Those whose callers have been answered without Redis are not sent at all. */
  private dropSettled(operations: readonly Operation[]): Operation[] {
    const waiting = operations.filter(({ settled }) => !settled);
    for (const operation of operations) {
      if (operation.settled) this.host.listener.skipped(operation);
    }
    return waiting;
  }
}
