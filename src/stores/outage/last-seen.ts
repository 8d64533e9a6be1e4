import type { Usage } from '../../algorithms/algorithm.ts';
import type { Clock } from '../../core/clock.ts';
import type { Account } from '../../core/store.ts';
import type { StoreEvents } from '../../core/store-events.ts';
import { MemoryStore } from '../memory/memory-store.ts';

/** Each key's usage as Redis last showed it, with what has been spent without Redis since. */
export class LastSeen {
  private readonly memory: MemoryStore;
  private accounts: readonly Account[] = [];
  private usages: readonly (Usage | undefined)[] | undefined = undefined;

  constructor(clock: Clock, maxKeys: number | undefined, events: StoreEvents) {
    this.memory = new MemoryStore(maxKeys, events);
    this.memory.useClock(clock);
  }

  get store(): MemoryStore {
    this.catchUp();
    return this.memory;
  }

  /** Storing is the slowest step of reading a reply, so it can wait until Redis is busy again. */
  note(accounts: readonly Account[], usages: readonly (Usage | undefined)[]): void {
    this.catchUp();
    this.accounts = accounts;
    this.usages = usages;
  }

  catchUp(): void {
    const { accounts, usages } = this;
    if (usages === undefined) return;
    this.usages = undefined;
    for (let i = 0; i < usages.length; i++) {
      const usage = usages[i];
      if (usage) this.memory.put((accounts[i] as Account).key, usage);
    }
  }
}
