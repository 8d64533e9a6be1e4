// Broadcasts a slow limit's balance for a key when it halves or reaches zero, and records what other
// nodes broadcast. So in an outage no node thinks that a key has over twice its real balance, or that
// a spent key has anything left.

import { HOUR } from '../../../core/clock.ts';
import type { Limit, Log, Usage } from '../../../core/limit.ts';
import type { Account } from '../../../core/store.ts';
import type { MemoryStore } from '../../memory/memory-store.ts';
import { shortKey } from '../../short-key.ts';
import type { Notice } from '../backend.ts';
import type { FleetContext } from '../context.ts';
import { cloneOf, memoryOn } from '../decide/last-seen.ts';

const NOTICES_PER_POST = 128;
const MAX_POSTS = 4;
const RETRY_MS = 200;
// A node that was away must still find the notice of a reset, or it would put the usage back.
const KEPT_AT_LEAST = HOUR;

type Numbers = Pick<Limit, 'capacity' | 'refillTokens' | 'refillTime' | 'startsEmpty'>;

/** The text of a notice. Nodes of different versions exchange it, so fields are only ever added. */
interface Written extends Numbers, Pick<Usage, 'used' | 'carry' | 'excess'> {
  log?: Log | undefined;
}

const balanceOf = (usage: Usage): number => Math.max(0, usage.limit.algorithm.available(usage));

export class Notices {
  /** The usage in each key's latest notice, whichever node sent it. */
  private lastBroadcast: MemoryStore;
  private readonly unsent = new Map<string, Notice>();
  private readonly variants = new Map<string, Limit>();
  private posts = 0;
  private retry: NodeJS.Timeout | undefined = undefined;

  /** `onCredit` hears of each key that another node has reset or given tokens back to. */
  constructor(
    private readonly fleet: FleetContext,
    private readonly onCredit: (account: Account) => void,
  ) {
    this.lastBroadcast = this.newMemory();
  }

  saw(accounts: readonly Account[], usages: readonly Usage[]): void {
    for (let i = 0; i < usages.length; i++) {
      const usage = usages[i] as Usage;
      const { limit } = usage;
      if (!limit.isSlow || (usage.used + usage.carry === 0 && !usage.log)) continue;
      if (balanceOf(usage) * 2 <= limit.capacity)
        this.broadcastIfChanged(accounts[i] as Account, usage);
    }
    if (this.unsent.size > 0) this.post();
  }

  /** A reset or a top-up is always broadcast, since other nodes would otherwise put the usage back. */
  credited(account: Account, isDeliberate: boolean): void {
    if (!isDeliberate && this.lastBroadcast.usageOf(account) === undefined) return;
    const usage = this.fleet.seen.asSeen(account) ?? this.fleet.seen.copyOf(account);
    if (isDeliberate) this.broadcast(account, usage);
    else this.broadcastIfChanged(account, usage);
    this.post();
  }

  heard({ subject, text, at }: Notice): void {
    const { census, seen } = this.fleet;
    const [id, key] = JSON.parse(subject) as [string, string];
    const own = census.limitWith(id);
    if (own === undefined || at <= (this.lastBroadcast.storedUsage(id, key)?.at ?? 0)) return;
    const { used, carry, excess, log, ...numbers } = JSON.parse(text) as Written;
    const usage = { limit: this.variantOf(own, numbers), at, used, carry, excess, log };
    const account = { limit: usage.limit, key };
    this.lastBroadcast.put(key, cloneOf(usage));
    const before = seen.asSeen(account);
    if (before && before.at >= at) return;
    seen.store.put(key, usage);
    before?.catchUp(usage.limit, at);
    if (before && balanceOf(usage) > balanceOf(before)) this.onCredit(account);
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

  private broadcastIfChanged(account: Account, usage: Usage): void {
    const last = this.lastBroadcast.usageOf(account);
    const [before, now] = [last ? balanceOf(last) : usage.limit.capacity, balanceOf(usage)];
    const hasHalved = before > 0 && now * 2 <= before;
    const hasDoubled = now > (before + 1) * 2;
    if (hasHalved || hasDoubled) this.broadcast(account, usage);
  }

  private broadcast({ limit: { id }, key }: Account, usage: Usage): void {
    const { limit, at, used, carry, excess, log } = usage;
    const { capacity, refillTokens, refillTime, startsEmpty } = limit;
    const written: Written = {
      ...{ capacity, refillTokens, refillTime, startsEmpty },
      ...{ used, carry, excess, log },
    };
    const subject = JSON.stringify([id, shortKey(key)]);
    const copy = cloneOf(usage);
    const keepUntil = Math.max(copy.expiresAt(), at + KEPT_AT_LEAST);
    this.lastBroadcast.put(key, copy);
    if (this.unsent.size < this.lastBroadcast.maxKeys) {
      this.unsent.set(subject, { subject, text: JSON.stringify(written), at, keepUntil });
    }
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

  /** Gives one shared object for each set of numbers, since every stored key refers to its limit. */
  private variantOf(own: Limit, numbers: Numbers): Limit {
    const { capacity, refillTokens, refillTime, startsEmpty } = numbers;
    const signature = `${own.id} ${capacity} ${refillTokens} ${refillTime} ${startsEmpty}`;
    const variant = this.variants.get(signature) ?? {
      ...own,
      ...{ capacity, refillTokens, refillTime, startsEmpty },
    };
    this.variants.set(signature, variant);
    return variant;
  }
}
