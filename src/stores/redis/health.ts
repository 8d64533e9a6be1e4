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

const UNREACHABLE = /ENOTFOUND|EAI_AGAIN|ECONN|ENOENT|ETIMEDOUT|UNREACH/;

// A Redis that is full or overloaded comes and goes, so it is called back only once it has stayed.
const WAVERING = /\b(OOM|SLOW)\b/;
const STEADY_MS = 3000;

export class RedisSetupError extends Error {
  override readonly name = 'RedisSetupError';
}

/** Follows the store from its first connection on, and reports each outage once. */
export class Health {
  /** Resolves when the first connection is made or given up on. */
  readonly started: Promise<void>;
  starting = true;
  /** Set if Redis turned the store away at the start, until it has let it in. */
  mistake: RedisSetupError | undefined = undefined;
  private readonly onStatus: (status: StoreStatus) => void;
  private readonly timer: NodeJS.Timeout;
  private outage: { wavers: boolean; mend: string | undefined } | undefined = undefined;
  private recovery: NodeJS.Timeout | undefined = undefined;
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

  get degraded(): boolean {
    return this.outage !== undefined || this.mistake !== undefined;
  }

  update(status: Topology['status']): void {
    if (status === 'starting') return;
    const mend = status === 'up' ? undefined : mendFor(status);
    if (status === 'up') this.mistake = undefined;
    else if (this.starting && mend) {
      this.mistake = new RedisSetupError(
        `Redis refused the connection: ${mend} (${describe(status)})`,
      );
    }
    this.endStart();
    if (this.mistake) return;
    if (status === 'up') this.recover();
    else this.fail(status, mend);
  }

  private endStart(): void {
    this.starting = false;
    clearTimeout(this.timer);
    this.finishStart();
  }

  /** An outage is reported again only if it turns out to need someone's hand. */
  private fail(cause: Error, mend: string | undefined): void {
    clearTimeout(this.recovery);
    this.recovery = undefined;
    const known = this.outage;
    this.outage = { wavers: WAVERING.test(cause.message), mend: mend ?? known?.mend };
    if (known && known.mend === this.outage.mend) return;
    this.report({ degraded: true, cause: mend ? `${describe(cause)} (${mend})` : describe(cause) });
  }

  private recover(): void {
    const end = (): void => {
      this.outage = undefined;
      this.report({ degraded: false });
    };
    if (this.outage?.wavers) this.recovery ??= setTimeout(end, STEADY_MS).unref();
    else if (this.outage) end();
  }

  /** A listener that throws must not leave the store half way through a change. */
  private report(status: StoreStatus): void {
    queueMicrotask(() => this.onStatus(status));
  }
}

export function mendFor({ message }: Error): string | undefined {
  // Such a message holds a host name, which may be anything.
  if (UNREACHABLE.test(message)) return undefined;
  return MISTAKES.find(([pattern]) => pattern.test(message))?.[1];
}

function describe({ message, code }: NodeJS.ErrnoException): string {
  // An unknown command is quoted back with its arguments, and that command may be AUTH.
  return (message || code || 'unknown error').replace(/,? with args beginning with.*/s, '').trim();
}

export function warnOfStatus({ degraded, cause }: StoreStatus): void {
  console.warn(degraded ? `weirgate: deciding without Redis: ${cause}` : 'weirgate: Redis is back');
}
