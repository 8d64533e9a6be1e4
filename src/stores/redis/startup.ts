// Follows the first connection, and tells a Redis that refuses our settings from one that is away.

import { CONNECT_TIMEOUT_MS } from './clients.ts';
import { faultOf, RedisSetupError } from './errors.ts';
import type { Topology } from './topology.ts';

// The wait is counted in ticks, so that a process which is busy loading its code loses only one.
const TICK_MS = 200;

export class Startup {
  /** Resolves when the first connection is made or given up on. */
  readonly started: Promise<void>;
  starting = true;
  /** Set if Redis turned the store away at the start, until it has let it in. */
  setupError: RedisSetupError | undefined = undefined;
  /** The topology's, except that it is `starting` only at first. */
  status: Topology['status'] = 'starting';
  private readonly timer: NodeJS.Timeout;
  private finish = (): void => {};

  constructor(
    private readonly topology: Topology,
    private readonly onChange: () => void,
  ) {
    this.started = new Promise((resolve) => {
      this.finish = resolve;
    });
    let waitedMs = 0;
    this.timer = setInterval(() => {
      waitedMs += TICK_MS;
      if (waitedMs >= CONNECT_TIMEOUT_MS)
        this.update(new Error(`no connection within ${CONNECT_TIMEOUT_MS} ms`));
    }, TICK_MS);
  }

  update(status = this.topology.status): void {
    // The socket's own timer counts this process's pauses too, and the client dials again by itself.
    if (this.starting && (status as NodeJS.ErrnoException).code === 'ETIMEDOUT') return;
    if (status === 'up') this.setupError = undefined;
    else if (status !== 'starting' && this.starting) this.setupError = this.setupErrorIn(status);
    if (status !== 'starting') {
      this.status = status;
      this.starting = false;
      clearInterval(this.timer);
      this.finish();
    }
    this.onChange();
  }

  private setupErrorIn(error: Error): RedisSetupError | undefined {
    const fault = faultOf(error);
    const { cause } = fault;
    // Sentinel or a Cluster will name another primary, but nothing will change an address.
    const isReplica = /\bREADONLY\b/.test(cause) && this.topology.isFixed;
    const advice = isReplica ? "this is a replica: give the primary's address" : fault.advice;
    return advice
      ? new RedisSetupError(`Redis refused the connection: ${advice} (${cause})`)
      : undefined;
  }
}
