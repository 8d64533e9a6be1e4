// Broadcasts a slow limit's balance for a key when it halves or reaches zero, and records what other
// nodes broadcast. So in an outage no node thinks that a key has over twice its real balance, or that
// a spent key has anything left. It also broadcasts credits, for slow and periodic limits.

import type { Usage } from '../../../core/limit.ts';
import type { Account, Charge } from '../../../core/store.ts';
import type { MemoryStore } from '../../memory/memory-store.ts';
import type { Notice } from '../backend.ts';
import type { FleetContext } from '../context.ts';
import { cloneOf, memoryOn } from '../decide/last-seen.ts';
import type { CreditKind, HeardCredit } from '../operation.ts';
import { BalanceReader, writeBalance } from './balance-text.ts';

const NOTICES_PER_POST = 128;
const MAX_POSTS = 4;
const RETRY_MS = 200;

/** Tokens that this node gave back to a key. The charge's cost is negative, unless it is a reset or a lease. */
export interface Credit {
  readonly charge: Charge;
  readonly kind: CreditKind;
}

interface NoticeListener {
  /** The key has more than this node last saw. */
  balanceRose(account: Account): void;
  /** The key was given tokens back. */
  credited(credit: HeardCredit): void;
}

const balanceOf = (usage: Usage): number => Math.max(0, usage.limit.algorithm.available(usage));

export class Notices {
  /** The usage in each key's latest notice, whichever node sent it. */
  private lastBroadcast: MemoryStore;
  private readonly unsent = new Map<string, Notice>();
  private readonly reader: BalanceReader;
  private readonly quiet = new WeakSet<Account>();
  private posts = 0;
  private retry: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly fleet: FleetContext,
    private readonly listener: NoticeListener,
  ) {
    this.lastBroadcast = this.newMemory();
    this.reader = new BalanceReader(fleet.census);
  }

  saw(accounts: readonly Account[], usages: readonly Usage[]): void {
    for (let i = 0; i < usages.length; i++) {
      const usage = usages[i] as Usage;
      const { limit } = usage;
      if (!limit.isSlow || (usage.used + usage.carry === 0 && !usage.log)) continue;
      if (balanceOf(usage) * 2 > limit.capacity) continue;
      const account = accounts[i] as Account;
      if (this.quiet.has(account)) this.lastBroadcast.put(account.key, cloneOf(usage));
      else this.broadcastIfChanged(account, usage);
    }
    if (this.unsent.size > 0) this.post();
  }

  /** The fleet already knows these keys' balances, so the answers to these peeks are not broadcast. */
  keepQuietAbout(peeks: readonly Account[]): void {
    for (const peek of peeks) this.quiet.add(peek);
  }

  /** A reset or a top-up is always broadcast, since other nodes would otherwise put the usage back. */
  credited({ charge, kind }: Credit, withRefunds: boolean): void {
    const usage = this.fleet.seen.asSeen(charge) ?? this.fleet.seen.copyOf(charge);
    // Under `periodic`, other nodes refuse from their own copies of a key that was nearly spent.
    const revivesKey = charge.limit.sync === 'periodic' && balanceOf(usage) <= -2 * charge.cost;
    if (kind !== 'refund' || withRefunds || revivesKey) this.broadcast(charge, usage, kind);
    else if (charge.limit.isSlow && this.lastBroadcast.usageOf(charge))
      this.broadcastIfChanged(charge, usage);
    if (this.unsent.size > 0) this.post();
  }

  heard(notice: Notice): void {
    const { key = '', usage, credit } = this.reader.read(notice) ?? {};
    const { at } = notice;
    if (!usage || at <= (this.lastBroadcast.storedUsage(usage.limit.id, key)?.at ?? 0)) return;
    const account = { limit: usage.limit, key };
    this.lastBroadcast.put(key, cloneOf(usage));
    this.recordIfNewer(account, usage);
    if (credit) this.listener.credited({ ...account, at, kind: credit });
  }

  /** Forgets what was broadcast, so that each key is broadcast again when it is next seen. */
  forget(): void {
    this.lastBroadcast.close();
    this.lastBroadcast = this.newMemory();
  }

  close(): void {
    clearTimeout(this.retry);
    this.lastBroadcast.close();
  }

  private newMemory(): MemoryStore {
    return memoryOn(this.fleet.backend.expectedTime, this.fleet.seen.store.maxKeys);
  }

  private recordIfNewer(account: Account, usage: Usage): void {
    const { seen } = this.fleet;
    const before = seen.asSeen(account);
    if (before && before.at >= usage.at) return;
    seen.store.put(account.key, usage);
    before?.catchUp(usage.limit, usage.at);
    if (before && balanceOf(usage) > balanceOf(before)) this.listener.balanceRose(account);
  }

  private broadcastIfChanged(account: Account, usage: Usage): void {
    const last = this.lastBroadcast.usageOf(account);
    const [before, now] = [last ? balanceOf(last) : usage.limit.capacity, balanceOf(usage)];
    const hasHalved = before > 0 && now * 2 <= before;
    const hasDoubled = now > (before + 1) * 2;
    if (hasHalved || hasDoubled) this.broadcast(account, usage);
  }

  private broadcast({ key }: Account, usage: Usage, credit?: CreditKind): void {
    const notice = writeBalance(key, usage, credit);
    this.lastBroadcast.put(key, cloneOf(usage));
    if (this.unsent.size < this.lastBroadcast.maxKeys) this.unsent.set(notice.subject, notice);
  }

  private async post(): Promise<void> {
    if (this.posts >= MAX_POSTS || this.retry) return;
    this.posts++;
    while (this.unsent.size > 0 && this.retry === undefined) {
      const notices = this.takeUnsent();
      if (await this.fleet.backend.post(notices)) continue;
      for (const notice of notices) {
        if (!this.unsent.has(notice.subject)) this.unsent.set(notice.subject, notice);
      }
      this.retry ??= setTimeout(() => {
        this.retry = undefined;
        this.post();
      }, RETRY_MS).unref();
    }
    this.posts--;
  }

  private takeUnsent(): Notice[] {
    const notices: Notice[] = [];
    for (const notice of this.unsent.values()) {
      this.unsent.delete(notice.subject);
      if (notices.push(notice) === NOTICES_PER_POST) break;
    }
    return notices;
  }
}
