// A server whose listen queue is full drops a new connection in silence, and TCP asks again only
// after 1, 3 and 7 s. Newer requests take each place that comes free and are quick, so a fair queue
// sees no overload and adds seats. Here the dropped ones go first, so all wait alike and the latency tells.

import type { Socket } from 'node:net';
import { performance } from 'node:perf_hooks';
import { Heap, type HeapItem } from '../../core/heap.ts';
import { Deadline } from '../deadline.ts';

const LEAST_STALL_MS = 50;
/** A connection has stalled once it has taken this many times the usual time. */
const STALL_IN_CONNECTS = 6;
/** A server that has taken no connection for this long is not full but away, and is left in peace. */
const ALIVE_MS = 3000;

/** A request that waits for a new connection. */
interface Dial {
  readonly since: number;
  /** Drops the connection and makes another. Gives false if the request no longer wants one. */
  redial(): boolean;
}

/** The connections to one server whose handshakes it seems to have dropped. */
export class Stalls {
  private readonly stalled = new Heap<Dial & HeapItem>((a, b) => a.since < b.since);
  private usualMs = Number.POSITIVE_INFINITY;
  private connectedAt = Number.NEGATIVE_INFINITY;

  /** The usual time falls at once, and rises by steps, so that a stall hardly moves it. */
  noteConnected(dialledAt: number): void {
    this.connectedAt = performance.now();
    this.usualMs = Math.min(this.connectedAt - dialledAt, 2 * this.usualMs);
  }

  watch(socket: Socket, { since, redial }: Dial): void {
    const dial = { since, redial, heapIndex: -1 };
    const deadline = new Deadline(() => this.stalled.update(dial));
    socket.on('connectionAttempt', () =>
      deadline.set(Math.max(LEAST_STALL_MS, STALL_IN_CONNECTS * this.usualMs)),
    );
    for (const event of ['connect', 'close'])
      socket.once(event, () => {
        deadline.close();
        this.stalled.delete(dial);
      });
  }

  /** For when the server may have room again. */
  redialOldest(): void {
    const { stalled } = this;
    while (stalled.first && performance.now() < this.connectedAt + ALIVE_MS) {
      const oldest = stalled.first;
      stalled.delete(oldest);
      if (oldest.redial()) return;
    }
  }
}
