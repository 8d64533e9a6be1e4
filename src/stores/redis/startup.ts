// Follows the first connection, and tells a Redis that refuses our settings from one that is away.

import { CONNECT_TIMEOUT_MS } from './clients.ts';
import { faultOf, RedisSetupError } from './errors.ts';
import type { Topology } from './topology.ts';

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
    const giveUp = (): void => {
      if (this.starting) this.update(new Error(`no connection within ${CONNECT_TIMEOUT_MS} ms`));
    };
    this.timer = setTimeout(() => setImmediate(giveUp), CONNECT_TIMEOUT_MS);
  }

  update(status = this.topology.status): void {
    if (status === 'up') this.setupError = undefined;
    else if (status !== 'starting' && this.starting) this.setupError = this.setupErrorIn(status);
    if (status !== 'starting') {
      this.status = status;
      this.starting = false;
      clearTimeout(this.timer);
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
