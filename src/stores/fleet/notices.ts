import { HOUR } from '../../core/clock.ts';
import type { Limit, Log, Usage } from '../../core/limit.ts';
import type { Account } from '../../core/store.ts';
import type { MemoryStore } from '../memory/memory-store.ts';
import { shortKey } from '../short-key.ts';
import { isSlow, type Notice } from './backend.ts';
import type { FleetContext } from './context.ts';
import { cloneOf, memoryOn } from './last-seen.ts';

const NOTICES_PER_POST = 128;
const MAX_POSTS = 4;
const RETRY_MS = 200;
// Word of a reset must outlast the absence of a node that still remembers the usage.
const KEPT_AT_LEAST = HOUR;

type Numbers = Pick<Limit, 'capacity' | 'refillTokens' | 'refillTime' | 'startsEmpty'>;

/** The text of a notice. Nodes of different versions exchange it, so fields are only ever added. */
interface Written extends Numbers, Pick<Usage, 'used' | 'carry' | 'excess'> {
  log?: Log | undefined;
}

const balanceOf = (usage: Usage): number => Math.max(0, usage.limit.algorithm.available(usage));

/**
 * Keeps every node informed of the keys that are using up a slow limit. A key is told of each time
 * its balance halves, so that nobody believes in more than twice what it has, or in any of none.
 */
export class Notices {
  /** What the fleet was last told of each key. */
  private told: MemoryStore;
  private readonly unsent = new Map<string, Notice>();
  private readonly variants = new Map<string, Limit>();
  private posts = 0;
  private retry: NodeJS.Timeout | undefined = undefined;

  /** `onCredit` hears of each key that another node has reset or given tokens back to. */
  constructor(
    private readonly fleet: FleetContext,
    private readonly onCredit: (account: Account) => void,
  ) {
    this.told = this.newMemory();
  }

  saw(accounts: readonly Account[], usages: readonly Usage[]): void {
    for (let i = 0; i < usages.length; i++) {
      const usage = usages[i] as Usage;
      const { limit } = usage;
      if (!isSlow(limit) || (usage.used + usage.carry === 0 && !usage.log)) continue;
      if (balanceOf(usage) * 2 <= limit.capacity) this.tellIfNews(accounts[i] as Account, usage);
    }
    if (this.unsent.size > 0) this.post();
  }

  /** A reset or a top-up is always news, since other nodes would otherwise put the usage back. */
  credited(account: Account, isDeliberate: boolean): void {
    if (!isDeliberate && this.told.usageOf(account) === undefined) return;
    const usage = this.fleet.seen.asSeen(account) ?? this.fleet.seen.copyOf(account);
    if (isDeliberate) this.tell(account, usage);
    else this.tellIfNews(account, usage);
    this.post();
  }

  heard({ subject, text, at }: Notice): void {
    const { census, seen } = this.fleet;
    const [id, key] = JSON.parse(subject) as [string, string];
    const own = census.limitWith(id);
    if (own === undefined || at <= (this.told.storedUsage(id, key)?.at ?? 0)) return;
    const { used, carry, excess, log, ...numbers } = JSON.parse(text) as Written;
    const usage = { limit: this.variantOf(own, numbers), at, used, carry, excess, log };
    const account = { limit: usage.limit, key };
    this.told.put(key, cloneOf(usage));
    const before = seen.asSeen(account);
    if (before && before.at >= at) return;
    seen.store.put(key, usage);
    before?.catchUp(usage.limit, at);
    if (before && balanceOf(usage) > balanceOf(before)) this.onCredit(account);
  }

  /** Every key is news again. */
  forget(): void {
    this.told.close();
    this.told = this.newMemory();
  }

  close(): void {
    clearTimeout(this.retry);
    this.told.close();
  }

  private newMemory(): MemoryStore {
    return memoryOn(this.fleet.backend.expectedTime, this.fleet.seen.store.maxKeys);
  }

  private tellIfNews(account: Account, usage: Usage): void {
    const told = this.told.usageOf(account);
    const [before, now] = [told ? balanceOf(told) : usage.limit.capacity, balanceOf(usage)];
    if (now * 2 <= before ? before > 0 : now > (before + 1) * 2) this.tell(account, usage);
  }

  private tell({ limit: { id }, key }: Account, usage: Usage): void {
    const { limit, at, used, carry, excess, log } = usage;
    const { capacity, refillTokens, refillTime, startsEmpty } = limit;
    const written: Written = {
      ...{ capacity, refillTokens, refillTime, startsEmpty },
      ...{ used, carry, excess, log },
    };
    const subject = JSON.stringify([id, shortKey(key)]);
    const copy = cloneOf(usage);
    const keepUntil = Math.max(copy.expiresAt(), at + KEPT_AT_LEAST);
    this.told.put(key, copy);
    if (this.unsent.size < this.told.maxKeys) {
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

  /** The same numbers give the same object, as each stored key refers to its limit. */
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
