// Keeps each key's usage as Redis last showed it, in a reply or in another node's notice. An outage
// starts from these balances, and usage that Redis loses is put back from them.

import { LRUCache } from 'lru-cache';
import { Meter } from '../../../algorithms/meter.ts';
import type { Clock } from '../../../core/clock.ts';
import { isPrepaid, type Usage } from '../../../core/limit.ts';
import type { Account } from '../../../core/store.ts';
import type { StoreEvents } from '../../../core/store-events.ts';
import { MemoryStore } from '../../memory/memory-store.ts';
import { isDigest, isLong, shortKey } from '../../short-key.ts';

const LONG_KEY_CHARACTERS = 2 ** 22;

export class LastSeen {
  private memory: MemoryStore;
  /** Recent long keys, by digest. One that has dropped out is repaired when a request next names it. */
  private readonly longKeys = new LRUCache<string, string>({
    maxSize: LONG_KEY_CHARACTERS,
    sizeCalculation: (key) => key.length,
  });
  /** The latest batch, which `note` has queued. */
  private accounts: readonly Account[] = [];
  private usages: readonly Usage[] | undefined = undefined;

  constructor(
    private readonly clock: Clock,
    maxKeys: number | undefined,
    events: StoreEvents,
  ) {
    this.memory = memoryOn(clock, maxKeys, events);
  }

  get store(): MemoryStore {
    this.catchUp();
    return this.memory;
  }

  get maxKeys(): number {
    return this.memory.maxKeys;
  }

  /** A key's usage as of `time`, which the caller may change. A key never seen is taken to be fresh. */
  copyOf(account: Account, time = this.clock()): Meter {
    const copy = this.asSeen(account);
    if (copy) copy.catchUp(account.limit, time);
    return copy ?? freshMeter(account, time);
  }

  /** A copy of a key's usage as of when it was seen, under the numbers that it had then. */
  asSeen({ limit, key }: Account): Meter | undefined {
    const usage = this.store.storedUsage(limit.id, key);
    return usage && cloneOf(usage);
  }

  /** Gives the short form of a key, and remembers for a while what that stands for. */
  shorten(key: string): string {
    const short = shortKey(key);
    if (isLong(key)) this.longKeys.set(short, key);
    return short;
  }

  wholeKey(short: string): string | undefined {
    return isDigest(short) ? this.longKeys.peek(short) : short;
  }

  /** Spent credits are kept, since they are money. Tells whether there were any. */
  forgetCounts(): boolean {
    const { store } = this;
    this.memory = memoryOn(this.clock, store.maxKeys, store.events);
    for (const [id, key] of store.entries(isPrepaid))
      this.memory.put(key, store.storedUsage(id, key) as Usage);
    store.close();
    return this.memory.size > 0;
  }

  /** Only queues the usage. Storing it is slow, so `catchUp` does that after the callers' turn. */
  note(accounts: readonly Account[], usages: readonly Usage[]): void {
    this.catchUp();
    this.accounts = accounts;
    this.usages = usages;
  }

  catchUp(): void {
    const { accounts, usages } = this;
    if (usages === undefined) return;
    this.usages = undefined;
    for (let i = 0; i < usages.length; i++) {
      const { limit, key } = accounts[i] as Account;
      this.memory.put(isLong(key) && limit.isSlow ? this.shorten(key) : key, usages[i] as Usage);
    }
  }
}

export function memoryOn(clock: Clock, maxKeys?: number, events?: StoreEvents): MemoryStore {
  const memory = new MemoryStore(maxKeys, events);
  memory.useClock(clock);
  return memory;
}

export function cloneOf({ limit, at, used, carry, excess, log }: Usage): Meter {
  const ownLog = log && { first: log.first, times: [...log.times], totals: [...log.totals] };
  return Object.assign(new Meter(limit), { at, used, carry, excess, log: ownLog });
}

function freshMeter({ limit }: Account, time: number): Meter {
  const meter = new Meter(limit);
  meter.start(limit, time);
  return meter;
}
