import { LRUCache } from 'lru-cache';
import type { Records } from '../../core/shared-records.ts';

const MAX_BYTES = 32 * 2 ** 20;
/** What the cache spends on an entry, beside its two texts. */
const ENTRY_BYTES = 120;

/** Records in this process. When they fill their budget, the oldest are dropped. */
export class MemoryRecords implements Records {
  private readonly texts: LRUCache<string, string>;

  /** `onFull` is called for each record that is dropped before its time. */
  constructor(onFull: () => void) {
    this.texts = new LRUCache<string, string>({
      maxSize: MAX_BYTES,
      sizeCalculation: (text, name) => ENTRY_BYTES + name.length + text.length,
      dispose: (_, name, reason) => {
        if (reason === 'evict' && this.texts.getRemainingTTL(name) > 0) onFull();
      },
    });
  }

  has(name: string): boolean {
    return this.texts.has(name);
  }

  set(name: string, text: string | undefined, keepMs: number): void {
    this.texts.set(name, text, { ttl: keepMs });
  }

  async get(name: string): Promise<string | undefined> {
    return this.texts.peek(name);
  }

  async swap(
    name: string,
    expected: string | undefined,
    next: string | undefined,
    keepMs: number,
  ): Promise<string | undefined> {
    const found = this.texts.peek(name);
    if (found === expected) this.set(name, next, keepMs);
    return found;
  }
}
