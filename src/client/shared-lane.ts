import { Bans } from '../admission/bans.ts';
import type { Limit } from '../core/limit.ts';
import type { Account, Store } from '../core/store.ts';
import { declareLimits } from '../core/store-roles.ts';
import { limitOf, type Settings } from './options.ts';
import { SharedGate } from './shared-gate.ts';

// The refusals of one wave all end at about the same time, and one write serves them.
const SAME_WAIT_MS = 50;
/** Stands for every limit, to a process that has yet to see any of them. */
const UNSEEN = '*';

/** What all the lanes of a client with a store have in common. */
export interface Sharing {
  readonly store: Store;
  readonly bans: Bans | undefined;
  readonly limit: Limit;
  readonly rate: Limit | undefined;
  readonly slots: Limit | undefined;
  readonly maxWaitMs: number;
}

export function sharingOf(store: Store, { limit, name, schedule, concurrency }: Settings): Sharing {
  const slots = concurrency
    ? limitOf(`${name}-concurrency`, { algorithm: 'concurrency', max: concurrency })
    : undefined;
  for (const each of [limit, slots]) if (each) declareLimits(store, [each]);
  return {
    store,
    bans: Bans.of(store),
    // A wait is filed under a limit's name, even where no rate is kept.
    limit: limit ?? limitOf(name, { rate: '1/s' }),
    rate: limit,
    slots,
    maxWaitMs: schedule.maxMs,
  };
}

/** What a lane shares with its twins in other processes: their pace and slots, and the waits they were told. */
export class SharedLane {
  gate: SharedGate | undefined = undefined;
  /** Empty until it has been opened. */
  private key = '';

  constructor(
    private readonly sharing: Sharing,
    private readonly origin: string,
    private readonly callerKey: string | undefined,
  ) {}

  get isOpen(): boolean {
    return this.key !== '';
  }

  async open(onWake: () => void): Promise<undefined> {
    const { store, bans, rate, slots } = this.sharing;
    const { origin, callerKey } = this;
    // A key is often a credential, which the store must not see.
    const key = callerKey === undefined ? origin : `${origin} ${await fingerprint(callerKey)}`;
    await bans?.loading;
    if (rate || slots) this.gate = new SharedGate(store, rate, slots, key, onWake);
    this.key = key;
  }

  /** How much longer some process was told to keep the calls under this limit back. */
  waitMs(limitId: string): number {
    return Math.max(this.leftMs(''), this.leftMs(limitId || UNSEEN));
  }

  tell(limitId: string, waitMs: number): void {
    this.block(limitId, waitMs);
    // A long wait may be for another endpoint, which a new process would then never find out.
    if (limitId !== '' && waitMs <= this.sharing.maxWaitMs) this.block(UNSEEN, waitMs);
  }

  private block(limitId: string, waitMs: number): void {
    if (waitMs <= this.leftMs(limitId) + SAME_WAIT_MS) return;
    this.sharing.bans?.block(this.accountOf(limitId), Math.ceil(waitMs))?.catch(() => {});
  }

  private leftMs(limitId: string): number {
    const { bans } = this.sharing;
    if (!bans?.byLimit.size) return 0;
    return Math.max(0, (bans.inForce(this.accountOf(limitId))?.until ?? 0) - bans.now);
  }

  private accountOf(limitId: string): Account {
    return { limit: this.sharing.limit, key: limitId ? `${this.key} (${limitId})` : this.key };
  }
}

async function fingerprint(text: string): Promise<string> {
  const digest = await crypto.subtle.digest('SHA-256', new TextEncoder().encode(text));
  return btoa(String.fromCharCode(...new Uint8Array(digest, 0, 15)));
}
