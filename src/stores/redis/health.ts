import { CONNECT_TIMEOUT_MS } from './clients.ts';
import type { StoreStatus } from './options.ts';
import type { Topology } from './topology.ts';

/** Errors that no amount of waiting will mend, and what would. */
const MISTAKES: [RegExp, string][] = [
  [/WRONGPASS|NOAUTH|invalid password/i, 'check the user name and password'],
  [/NOPERM|can't (run|access)/i, 'grant the rights that docs/fleet.md lists'],
  [/CROSSSLOT/, 'this is a Cluster node: list it under cluster'],
  [/cluster support disabled/i, 'this is not a Cluster: give it as url'],
  [/No such master/i, 'check sentinel.name'],
  [/DB index|SELECT is not allowed/i, 'check the database number'],
  [/certificate|ssl|alert/i, 'check the TLS settings'],
];

export class RedisSetupError extends Error {
  override readonly name = 'RedisSetupError';
}

/** Follows the store from its first connection on, and reports each outage once. */
export class Health {
  /** Resolves when the first connection is made or given up on. */
  readonly started: Promise<void>;
  starting = true;
  degraded = false;
  /** Set if Redis turned the store away at the start, until it has let it in. */
  mistake: RedisSetupError | undefined = undefined;
  private readonly onStatus: (status: StoreStatus) => void;
  private readonly timer: NodeJS.Timeout;
  private finishStart = (): void => {};

  constructor(onStatus: (status: StoreStatus) => void) {
    this.onStatus = onStatus;
    this.started = new Promise((resolve) => {
      this.finishStart = resolve;
    });
    const giveUp = (): void => {
      if (this.starting) this.update(new Error(`no connection within ${CONNECT_TIMEOUT_MS} ms`));
    };
    this.timer = setTimeout(() => setImmediate(giveUp), CONNECT_TIMEOUT_MS);
  }

  update(status: Topology['status']): void {
    if (status === 'starting') return;
    if (status === 'up') this.mistake = undefined;
    else if (this.starting) this.mistake = mistakeOf(status);
    this.endStart();
    if (this.mistake || this.degraded === (status !== 'up')) return;
    this.degraded = status !== 'up';
    const report =
      status === 'up' ? { degraded: false } : { degraded: true, cause: describe(status) };
    // A listener that throws must not leave the store half way through a change.
    queueMicrotask(() => this.onStatus(report));
  }

  endStart(): void {
    this.starting = false;
    clearTimeout(this.timer);
    this.finishStart();
  }
}

function mistakeOf(error: Error): RedisSetupError | undefined {
  const mend = MISTAKES.find(([pattern]) => pattern.test(error.message))?.[1];
  if (mend === undefined) return undefined;
  return new RedisSetupError(`Redis refused the connection: ${mend} (${describe(error)})`);
}

function describe({ message, code }: NodeJS.ErrnoException): string {
  // An unknown command is quoted back with its arguments, and that command may be AUTH.
  return (message || code || 'unknown error').replace(/,? with args beginning with.*/s, '').trim();
}

export function warnOfStatus({ degraded, cause }: StoreStatus): void {
  console.warn(degraded ? `weirgate: deciding without Redis: ${cause}` : 'weirgate: Redis is back');
}
