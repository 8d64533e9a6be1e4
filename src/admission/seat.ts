// One request's seat in a fair queue: the wait for it, and what its answer says about the upstream.

import type { Outcome } from '../core/decision.ts';
import { amongHttpStatuses, GrpcStatus, isGrpcType } from '../core/grpc-status.ts';
import type { FairQueueSettings, Limit } from '../core/limit.ts';
import type { WaitResult } from '../core/queue-events.ts';
import type { Charge } from '../core/store.ts';
import { LONGEST_WAIT_MS } from '../overload/fair-queue.ts';
import { type Ending, type Priority, Ticket } from '../overload/ticket.ts';
import type { SeatPool } from './seat-pool.ts';

export interface SeatRequest extends Charge {
  readonly upstream: string;
  readonly priority: Priority;
  /** Whether its answer may be an endless stream. An event stream that answers a POST, such as a language model's, keeps its seat. */
  readonly maySubscribe: boolean;
}

export const SWITCHING_PROTOCOLS = 101;
export const BAD_GATEWAY = 502;
export const GATEWAY_TIMEOUT = 504;

const OVERLOADED_CALLS = [
  GrpcStatus.RESOURCE_EXHAUSTED,
  GrpcStatus.UNAVAILABLE,
  GrpcStatus.DEADLINE_EXCEEDED,
];
const OVERLOADED_STATUSES = [429, 503, GATEWAY_TIMEOUT, ...OVERLOADED_CALLS.map(amongHttpStatuses)];

/** The longest that a request may wait for these. */
export const longestWaitFor = (requests: readonly SeatRequest[] = []): number =>
  Math.max(0, ...requests.map(({ limit }) => limit.fairQueue?.maxWaitMs ?? LONGEST_WAIT_MS));

export class Seat {
  readonly ticket: Ticket;
  /** Set while a request that is not under a shadow waits. It never rejects. */
  turn: Promise<void> | undefined = undefined;
  /** Set if it found no seat free, once that wait is over. */
  result: WaitResult | undefined = undefined;
  waitedMs = 0;
  /** For a caller that cannot await `turn`, as a replay cannot. It must not call the queue. */
  onWaitOver: (() => void) | undefined = undefined;
  /** What it found on arrival, if no seat was free. */
  found: { readonly seats: number; readonly waiting: number } | undefined = undefined;
  private ending: Ending = 'unknown';
  private endTurn: (() => void) | undefined = undefined;
  /** Under a shadow, how long the request really took. */
  private durationMs: number | undefined = undefined;

  constructor(
    readonly request: SeatRequest,
    private readonly pool: SeatPool,
    maxWaiting: number,
  ) {
    const { limit, key, priority } = request;
    const ticket = new Ticket(key, (limit.fairQueue as FairQueueSettings).weight, priority);
    this.ticket = ticket;
    pool.enter(ticket, limit, maxWaiting);
    if (ticket.state === 'seated') return;
    this.found = { seats: pool.queue.seats, waiting: pool.queue.waiting };
    if (ticket.state === 'shed') {
      this.endWait(ticket.cause as WaitResult);
      return;
    }
    ticket.onTurn = () => this.endWait(ticket.cause ?? 'seated');
    if (limit.shadow) return;
    this.turn = new Promise((resolve) => {
      this.endTurn = resolve;
    });
  }

  get isShed(): boolean {
    return this.ticket.cause !== undefined && !this.request.limit.shadow;
  }

  /** A queue has no quota, so only a refusal has figures. */
  get outcome(): Outcome {
    const allowed = this.ticket.cause === undefined;
    // The jitter keeps those who were turned away together from coming back together.
    const retryAfterMs = allowed
      ? 0
      : Math.ceil(Math.max(1000, this.pool.queue.latency.meanMs) * (0.5 + 2.5 * Math.random()));
    const remaining = allowed ? Number.POSITIVE_INFINITY : 0;
    return {
      limit: this.request.limit,
      cost: 1,
      allowed,
      remaining,
      retryAfterMs,
      resetMs: 0,
      delayMs: 0,
    };
  }

  /** The head of its answer has come. */
  onAnswer(status: number, headerOf: (name: string, limit: Limit) => unknown): void {
    const type = this.request.maySubscribe
      ? headerOf('content-type', this.request.limit)
      : undefined;
    // A gRPC head does not say whether a stream follows. A unary call's work is done by then, so both give up the seat.
    const isEndless =
      status === SWITCHING_PROTOCOLS ||
      isGrpcType(type) ||
      (typeof type === 'string' && /^text\/event-stream/i.test(type));
    if (OVERLOADED_STATUSES.includes(status)) this.ending = 'overloaded';
    else this.ending = status === BAD_GATEWAY ? 'unknown' : 'answered';
    if (isEndless) this.release();
  }

  /** Its work is over, or it no longer wants to wait. */
  release(): void {
    const { ticket, request, pool } = this;
    if (request.limit.shadow && pool.shadow && this.found) {
      this.durationMs ??= pool.clock.now() - ticket.arrivedAt;
      if (ticket.state === 'waiting' || ticket.state === 'seated') pool.endedShadows.add(ticket);
      this.playOut();
      return;
    }
    const wasWaiting = ticket.state === 'waiting';
    pool.leave(ticket, this.ending);
    if (wasWaiting) this.endWait('left');
  }

  private endWait(result: WaitResult): void {
    this.result = result;
    this.waitedMs = this.pool.clock.now() - this.ticket.arrivedAt;
    this.turn = undefined;
    if (result !== 'seated') this.pool.endedShadows.delete(this.ticket);
    this.endTurn?.();
    this.onWaitOver?.();
    this.pool.context.observer.queued?.(this.pool, result, this.waitedMs);
    this.playOut();
  }

  /** A shadow's request did not really wait. Its ticket takes its turn all the same, and sits for as long as the request took. */
  private playOut(): void {
    const { ticket, durationMs } = this;
    if (durationMs === undefined || ticket.state !== 'seated') return;
    const leftMs = ticket.seatedAt + durationMs - this.pool.clock.now();
    this.pool.clock.after(Math.max(0, leftMs), () => this.pool.leave(ticket, this.ending));
  }
}
